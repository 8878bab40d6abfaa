#include "manifests/schema.h"

#include <limits.h>
#include <string.h>

#include "manifests/template.h"
#include "runtime/base/suggest.h"

const char *const sn_model_kinds[] = {"graph", "source", "command", "url", NULL};

enum {
    GRAPH = 1 << SN_MODEL_GRAPH,
    SOURCE = 1 << SN_MODEL_SOURCE,
    COMMAND = 1 << SN_MODEL_COMMAND,
    URL = 1 << SN_MODEL_URL,
    ALL = GRAPH | SOURCE | COMMAND | URL,
};

/* Whether a key's strings have placeholders; those of RUN may name {output} and {artifact:}. */
typedef enum filling { PLAIN, FILLED, RUN } filling;

typedef sn_status checker(const sn_json *doc, const cJSON *node, sn_error *err);

static sn_status check_any(const sn_json *doc, const cJSON *node, sn_error *err)
{
    return cJSON_IsNull(node) ? sn_json_fail(err, doc, node, "must not be null") : SN_OK;
}

static sn_status check_text(const sn_json *doc, const cJSON *node, sn_error *err)
{
    const char *text;

    SN_TRY(sn_json_string(&text, doc, node, NULL, err));
    return *text ? SN_OK : sn_json_fail(err, doc, node, "must not be empty");
}

static sn_status check_each(checker *check, const sn_json *doc, const cJSON *node, sn_error *err)
{
    for (const cJSON *child = node->child; child; child = child->next)
        SN_TRY(check(doc, child, err));
    return SN_OK;
}

static sn_status check_texts(const sn_json *doc, const cJSON *node, sn_error *err)
{
    if (cJSON_IsString(node))
        return check_text(doc, node, err);
    SN_TRY(sn_json_array(&node, doc, node, NULL, err));
    return check_each(check_text, doc, node, err);
}

static sn_status check_scalar(const sn_json *doc, const cJSON *node, sn_error *err)
{
    if (cJSON_IsString(node) || cJSON_IsNumber(node) || cJSON_IsBool(node))
        return sn_check_exact(doc, node, err);
    return sn_json_fail(err, doc, node, "must be a string or a number");
}

static sn_status check_scale(const sn_json *doc, const cJSON *node, sn_error *err)
{
    int64_t scale;

    SN_TRY(sn_json_int(&scale, doc, node, NULL, err));
    return scale > 0 && !(scale & (scale - 1))
               ? SN_OK
               : sn_json_fail(err, doc, node, "must be a power of two");
}

static sn_status check_scales(const sn_json *doc, const cJSON *node, sn_error *err)
{
    SN_TRY(sn_json_object(&node, doc, node, NULL, err));
    return check_each(check_scale, doc, node, err);
}

static sn_status check_arguments(const sn_json *doc, const cJSON *node, sn_error *err)
{
    if (!cJSON_IsArray(node))
        return sn_json_fail(err, doc, node,
                            "must be a list with one argument in each string; no shell splits it");
    return check_each(check_scalar, doc, node, err);
}

static sn_status check_command(const sn_json *doc, const cJSON *node, sn_error *err)
{
    SN_TRY(check_arguments(doc, node, err));
    return node->child ? check_text(doc, node->child, err)
                       : sn_json_fail(err, doc, node, "needs a program to run");
}

static sn_status check_variables(const sn_json *doc, const cJSON *node, sn_error *err)
{
    SN_TRY(sn_json_object(&node, doc, node, NULL, err));
    for (const cJSON *child = node->child; child; child = child->next)
        if (!*child->string || strchr(child->string, '='))
            return sn_json_fail(err, doc, child, "a name must not be empty or hold \"=\"");
    return check_each(check_scalar, doc, node, err);
}

static sn_status check_flag(const sn_json *doc, const cJSON *node, sn_error *err)
{
    bool value;

    return sn_json_bool(&value, doc, node, NULL, err);
}

static sn_status check_size(const sn_json *doc, const cJSON *node, sn_error *err)
{
    int64_t value;

    SN_TRY(sn_json_int(&value, doc, node, NULL, err));
    return value < 0 ? sn_json_fail(err, doc, node, "must not be negative") : SN_OK;
}

static sn_status check_jobs(const sn_json *doc, const cJSON *node, sn_error *err)
{
    int64_t value;

    SN_TRY(sn_json_int(&value, doc, node, NULL, err));
    return value < 1 || value > INT_MAX ? sn_json_fail(err, doc, node, "must be 1 or more") : SN_OK;
}

static sn_status check_hash(const sn_json *doc, const cJSON *node, sn_error *err)
{
    const char *text;

    SN_TRY(sn_json_string(&text, doc, node, NULL, err));
    if (strlen(text) != 64 || text[strspn(text, "0123456789abcdefABCDEF")])
        return sn_json_fail(err, doc, node, "must be 64 hex digits");
    return SN_OK;
}

static sn_status check_config(const sn_json *doc, const cJSON *node, sn_error *err)
{
    if (cJSON_IsObject(node) || (cJSON_IsString(node) && *node->valuestring))
        return SN_OK;
    return sn_json_fail(err, doc, node, "must be a path, a URL or the config itself, an object");
}

static sn_status check_pins(const sn_json *doc, const cJSON *node, sn_error *err)
{
    SN_TRY(sn_json_object(&node, doc, node, NULL, err));
    for (const cJSON *pin = node->child; pin; pin = pin->next)
        SN_TRY(cJSON_IsObject(pin) ? check_each(check_text, doc, pin, err)
                                   : check_text(doc, pin, err));
    return SN_OK;
}

static sn_status check_tiles(const sn_json *doc, const cJSON *node, sn_error *err)
{
    SN_TRY(sn_json_object(&node, doc, node, NULL, err));
    return check_each(check_pins, doc, node, err);
}

static sn_status check_compiler(const sn_json *doc, const cJSON *node, sn_error *err)
{
    SN_TRY(check_text(doc, node, err));
    if (strcmp(node->valuestring, "nvrtc") != 0 && strcmp(node->valuestring, "nvcc") != 0)
        return sn_json_fail(err, doc, node, "must be \"nvrtc\" or \"nvcc\"");
    return SN_OK;
}

/* A string, or an object whose first key is a string that must be there. */
static sn_status check_pair(const sn_json *doc, const cJSON *node, const char *const *keys,
                            checker *check_second, sn_error *err)
{
    const cJSON *second = sn_json_get(node, keys[1]);
    const char *text;

    if (!cJSON_IsObject(node))
        return check_text(doc, node, err);
    SN_TRY(sn_json_check_keys(doc, node, keys, err));
    SN_TRY(sn_json_string(&text, doc, node, keys[0], err));
    return second ? check_second(doc, second, err) : SN_OK;
}

static sn_status check_prebuilt(const sn_json *doc, const cJSON *node, sn_error *err)
{
    return check_pair(doc, node, (const char *[]){"url", "digest", NULL}, check_hash, err);
}

static sn_status check_toolchain(const sn_json *doc, const cJSON *node, sn_error *err)
{
    return check_pair(doc, node, (const char *[]){"version", "probe", NULL}, check_command, err);
}

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the members are in reading order */
static const struct field {
    const char *key;
    int kinds;
    checker *check;
    filling filling;
} fields[] = {
    {"matrix", ALL, check_any},
    {"exclude", ALL, check_any},
    {"description", ALL, check_text},
    {"group", ALL, check_texts},
    {"file", ALL, check_text, FILLED},
    {"extension", ALL, check_text, FILLED},
    {"prebuilt", ALL, check_prebuilt, FILLED},
    {"jobs", ALL, check_jobs},

    {"graph", GRAPH, check_text, FILLED},
    {"config", GRAPH, check_config, FILLED},
    {"weights", GRAPH, check_text, FILLED},
    {"functions", GRAPH, check_texts},
    {"outputs", GRAPH, check_texts},
    {"fp8_attention", GRAPH, check_flag},
    {"quantized", GRAPH, check_flag},
    {"scales", GRAPH, check_scales},
    {"tiles", GRAPH, check_tiles},
    {"cublaslt", GRAPH, check_flag},

    {"source", SOURCE, check_text, FILLED},
    {"compiler", SOURCE, check_compiler},
    {"defines", SOURCE, check_variables, FILLED},
    {"include_dirs", SOURCE, check_texts, FILLED},
    {"flags", SOURCE, check_arguments, FILLED},
    {"inputs", SOURCE, check_texts, FILLED},

    {"command", COMMAND, check_command, RUN},
    {"inputs", COMMAND, check_texts, RUN},
    {"env", COMMAND, check_variables, RUN},
    {"toolchain", COMMAND, check_toolchain, FILLED},
    {"gpu", COMMAND, check_flag},

    {"url", URL, check_text, FILLED},
    {"size", URL, check_size},
    {"sha256", URL, check_hash},
    {"extract", URL, check_flag},
};

static const struct field *find_field(const char *key, int kinds)
{
    for (size_t i = 0; i < SN_COUNT(fields); i++)
        if ((fields[i].kinds & kinds) && *fields[i].key == *key && !strcmp(fields[i].key, key))
            return &fields[i];
    return NULL;
}

static sn_status refuse_key(sn_arena *arena, const sn_json *doc, const cJSON *node, int kinds,
                            sn_error *err)
{
    const struct field *other = find_field(node->string, ALL);
    sn_words known = {0};
    sn_status st;

    if (other)
        return sn_json_fail(err, doc, node, "a %s model does not take this key; a %s model does",
                            sn_model_kinds[__builtin_ctz((unsigned)kinds)],
                            sn_model_kinds[__builtin_ctz((unsigned)other->kinds)]);
    for (size_t i = 0; i < SN_COUNT(fields); i++)
        if ((fields[i].kinds & kinds) && !sn_words_has(known, fields[i].key))
            sn_words_add(&known, arena, fields[i].key);
    st = sn_json_fail(err, doc, node, "unknown key");
    sn_error_suggest(err, node->string, known.items);
    return st;
}

static sn_status find_kind(sn_model *model, sn_arena *arena, const sn_json *doc, sn_error *err)
{
    const char *found = NULL;

    for (int kind = 0; sn_model_kinds[kind]; kind++) {
        const cJSON *node = sn_json_get(model->entry, sn_model_kinds[kind]);

        if (node && found)
            return sn_json_fail(err, doc, node, "a model has one builder, and this has \"%s\" too",
                                found);
        if (node) {
            found = node->string;
            model->kind = (sn_model_kind)kind;
        }
    }
    if (found)
        return SN_OK;
    for (const cJSON *node = model->entry->child; node; node = node->next)
        if (!find_field(node->string, ALL))
            return refuse_key(arena, doc, node, ALL, err);
    return sn_json_fail(err, doc, model->entry,
                        "needs one of \"graph\", \"source\", \"command\" and \"url\"");
}

sn_status sn_schema_strings(sn_words *out, sn_arena *arena, const sn_json *doc, const cJSON *node,
                            sn_error *err)
{
    if (!node)
        return SN_OK;
    SN_TRY(check_texts(doc, node, err));
    if (cJSON_IsString(node))
        sn_words_add(out, arena, node->valuestring);
    for (const cJSON *child = node->child; child; child = child->next)
        sn_words_add(out, arena, child->valuestring);
    return SN_OK;
}

sn_status sn_schema_read(sn_model *out, sn_arena *arena, const sn_json *doc, const cJSON *entry,
                         sn_error *err)
{
    const cJSON *jobs = sn_json_get(entry, "jobs");

    *out = (sn_model){.name = entry->string, .gpu = cJSON_IsTrue(sn_json_get(entry, "gpu"))};
    if (!sn_is_word(out->name))
        return sn_json_fail(err, doc, entry,
                            "a model's name may hold only letters, digits and _-+.");
    SN_TRY(sn_json_object(&out->entry, doc, entry, NULL, err));
    SN_TRY(find_kind(out, arena, doc, err));
    for (const cJSON *node = entry->child; node; node = node->next) {
        const struct field *field = find_field(node->string, 1 << out->kind);

        SN_TRY(field ? field->check(doc, node, err)
                     : refuse_key(arena, doc, node, 1 << out->kind, err));
    }
    out->jobs = jobs ? jobs->valueint : 0;
    return sn_schema_strings(&out->groups, arena, doc, sn_json_get(entry, "group"), err);
}

static sn_status check_strings(sn_words *needs, sn_arena *arena, const sn_scope *scope,
                               const cJSON *node, sn_error *err)
{
    if (cJSON_IsString(node) && sn_template_check(needs, arena, scope, node->valuestring, err)) {
        sn_json_blame(err, scope->manifest->doc, node);
        return SN_ERR_INVALID;
    }
    for (const cJSON *child = node->child; child; child = child->next)
        SN_TRY(check_strings(needs, arena, scope, child, err));
    return SN_OK;
}

sn_status sn_schema_check_templates(sn_words *needs, sn_arena *arena, const sn_manifest *manifest,
                                    const sn_model *model, sn_error *err)
{
    sn_scope scope = {manifest, model->artifacts};

    for (const cJSON *node = model->entry->child; node; node = node->next) {
        const struct field *field = find_field(node->string, 1 << model->kind);

        if (field->filling != PLAIN && !(field->check == check_config && cJSON_IsObject(node)))
            SN_TRY(check_strings(field->filling == RUN ? needs : NULL, arena, &scope, node, err));
    }
    return SN_OK;
}
