#include "manifests/template.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/suggest.h"

#define ARTIFACT "artifact:"

enum { LONGEST_NAME = 255 };

/* One step through a template: text to copy, or a placeholder with its braces. */
typedef struct cursor {
    const char *at, *start;
    size_t length;
    int doubled;                 /* how many {{ are open */
    char name[LONGEST_NAME + 1]; /* of the placeholder; else empty */
} cursor;

/* Braces around anything but a name are plain text, so JSON and scripts need no escapes. */
static size_t name_length(const char *brace)
{
    size_t length = 0;

    if (!isalpha((unsigned char)brace[1]) && brace[1] != '_')
        return 0;
    while (isalnum((unsigned char)brace[length + 1]) ||
           (brace[length + 1] && strchr("_-+.:", brace[length + 1])))
        length++;
    return brace[length + 1] == '}' && length <= LONGEST_NAME ? length : 0;
}

static void start(cursor *c, const char *text)
{
    c->at = text;
    c->doubled = 0;
}

static bool advance(cursor *c)
{
    const char *at = c->start = c->at;
    size_t length;

    *c->name = '\0';
    if (!*at)
        return false;
    if ((*at == '{' || (*at == '}' && c->doubled)) && at[1] == *at) {
        c->doubled += *at == '{' ? 1 : -1;
        c->length = 1;
        c->at += 2;
        return true;
    }
    if (*at == '{' && (length = name_length(at))) {
        *(char *)mempcpy(c->name, at + 1, length) = '\0';
        c->length = length + 2;
    } else {
        c->length = 1 + strcspn(at + 1, "{}");
    }
    c->at += c->length;
    return true;
}

static bool add_text(sn_buf *out, const char *text)
{
    if (text)
        sn_buf_add(out, text, strlen(text));
    return text != NULL;
}

static bool add_number(sn_buf *out, const cJSON *node)
{
    if (cJSON_IsNumber(node))
        sn_buf_printf(out, "%.15g", node->valuedouble);
    return cJSON_IsNumber(node);
}

/* {height} and {width}, {AXIS.min} and {AXIS.max}, and {AXIS.0} of a tuple. */
static bool add_part(sn_buf *out, const sn_artifact *artifact, const char *name)
{
    const sn_coordinate *dims = sn_artifact_axis(artifact, "dims");
    const char *part = strrchr(name, '.');

    if (dims && (!strcmp(name, "height") || !strcmp(name, "width")))
        return cJSON_IsArray(dims->json) &&
               add_number(out, cJSON_GetArrayItem(dims->json, *name == 'w'));
    for (size_t i = 0; part && i < artifact->axis_count; i++) {
        const sn_coordinate *value = artifact->axes[i];

        if (strlen(value->axis) != (size_t)(part - name) ||
            strncmp(value->axis, name, (size_t)(part - name)) != 0)
            continue;
        if (!strcmp(part, ".min") || !strcmp(part, ".max"))
            return add_number(out, cJSON_IsObject(value->json) ? sn_json_get(value->json, part + 1)
                                                               : value->json);
        return cJSON_IsArray(value->json) && isdigit((unsigned char)part[1]) && !part[2] &&
               add_number(out, cJSON_GetArrayItem(value->json, part[1] - '0'));
    }
    return false;
}

static bool add_value(sn_buf *out, const sn_scope *scope, const char *name)
{
    const sn_artifact *artifact = scope->artifact;
    const sn_coordinate *value = sn_artifact_axis(artifact, name);

    if (value)
        return add_text(out, value->text);
    if (!strcmp(name, "output"))
        return add_text(out, scope->output);
    if (!strcmp(name, "stem"))
        return add_text(out, artifact->stem);
    if (!strcmp(name, "file"))
        return add_text(out, artifact->file);
    if (!strcmp(name, "model"))
        return add_text(out, artifact->model->name);
    if (!strcmp(name, "name"))
        return add_text(out, scope->manifest->name);
    if (!strcmp(name, "version"))
        return add_text(out, scope->manifest->version);
    if (scope->needs && !strncmp(name, ARTIFACT, strlen(ARTIFACT)))
        for (size_t i = 0; i < artifact->need_count; i++)
            if (!strcmp(artifact->needs[i]->model->name, name + strlen(ARTIFACT)))
                return add_text(out, scope->needs[i]);
    return add_part(out, artifact, name);
}

void sn_template_add(sn_buf *out, const sn_scope *scope, const char *text)
{
    cursor c;

    for (start(&c, text); advance(&c);)
        if (!*c.name || !add_value(out, scope, c.name))
            sn_buf_add(out, c.start, c.length);
}

const char *sn_template_fill(sn_arena *arena, const sn_scope *scope, const cJSON *node)
{
    sn_buf text = {0};
    const char *filled;

    if (cJSON_IsNumber(node))
        return sn_number_text(arena, node->valuedouble);
    if (cJSON_IsBool(node))
        return cJSON_IsTrue(node) ? "true" : "false";
    if (!cJSON_IsString(node))
        return NULL;
    if (!strchr(node->valuestring, '{'))
        return node->valuestring;
    sn_template_add(&text, scope, node->valuestring);
    filled = sn_arena_strdup(arena, sn_buf_text(&text));
    sn_buf_free(&text);
    return filled;
}

const char *sn_template_get(sn_arena *arena, const sn_scope *scope, const char *key)
{
    return sn_template_fill(arena, scope, sn_json_get(scope->artifact->model->entry, key));
}

sn_words sn_template_list(sn_arena *arena, const sn_scope *scope, const cJSON *node)
{
    sn_words words = {0};

    if (cJSON_IsString(node))
        sn_words_add(&words, arena, sn_template_fill(arena, scope, node));
    for (const cJSON *child = node ? node->child : NULL; child; child = child->next)
        sn_words_add(&words, arena, sn_template_fill(arena, scope, child));
    return words;
}

const char *sn_template_quote(sn_arena *arena, const char *text)
{
    char *quoted = SN_NEW(arena, char, 2 * strlen(text) + 1), *to = quoted;

    for (int open = 0; *text; *to++ = *text++)
        if (*text == '{' || (*text == '}' && open)) {
            open += *text == '{' ? 1 : -1;
            *to++ = *text;
        }
    return quoted;
}

static sn_status refuse_name(sn_arena *arena, const sn_artifact *artifact, const char *name,
                             sn_error *err)
{
    static const char *const always[] = {"name", "model", "version", "stem", "file", "output"};
    sn_words known = {0};

    for (size_t i = 0; i < artifact->axis_count; i++)
        sn_words_add(&known, arena, artifact->axes[i]->axis);
    if (sn_words_has(known, "dims")) {
        sn_words_add(&known, arena, "height");
        sn_words_add(&known, arena, "width");
    }
    for (size_t i = 0; i < SN_COUNT(always); i++)
        sn_words_add(&known, arena, always[i]);
    sn_error_set(err, SN_ERR_INVALID, "%s has no value for {%s} (write {{%s}} for that text)",
                 artifact->stem, name, name);
    sn_error_suggest(err, name, known.items);
    return SN_ERR_INVALID;
}

/* A part, unlike an axis, may exist for one of a model's artifacts and not for the next. */
static sn_status check_value(sn_arena *arena, const sn_scope *scope, const char *name,
                             sn_error *err)
{
    const sn_artifact *end =
        scope->artifact + (strchr(name, '.') ? scope->artifact->model->artifact_count : 1);
    sn_scope each = *scope;
    sn_buf ignored = {0};

    while (each.artifact < end && add_value(&ignored, &each, name))
        each.artifact++;
    sn_buf_free(&ignored);
    return each.artifact < end ? refuse_name(arena, each.artifact, name, err) : SN_OK;
}

sn_status sn_template_check(sn_words *needs, sn_arena *arena, const sn_scope *scope,
                            const char *text, sn_error *err)
{
    cursor c;

    for (start(&c, text); advance(&c);) {
        bool is_need = !strncmp(c.name, ARTIFACT, strlen(ARTIFACT));

        if (!needs && (is_need || !strcmp(c.name, "output")))
            return sn_fail(err, SN_ERR_INVALID, "{%s} belongs in a command, its inputs or its env",
                           c.name);
        if (is_need && !sn_words_has(*needs, c.name + strlen(ARTIFACT)))
            sn_words_add(needs, arena, sn_arena_strdup(arena, c.name + strlen(ARTIFACT)));
        /* ${NAME} is a shell's, unless the name is one of ours. */
        if (*c.name && !is_need && strcmp(c.name, "output") != 0 &&
            !(c.start > text && c.start[-1] == '$'))
            SN_TRY(check_value(arena, scope, c.name, err));
    }
    return SN_OK;
}
