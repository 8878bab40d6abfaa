#include "manifests/schema.h"

#include <limits.h>
#include <string.h>

#include "manifests/template.h"
#include "runtime/base/suggest.h"

static sn_status check_any(const sn_json *doc, const cJSON *node, sn_error *err)
{
    return cJSON_IsNull(node) ? sn_json_fail(err, doc, node, "must not be null") : SN_OK;
}

static sn_status check_jobs(const sn_json *doc, const cJSON *node, sn_error *err)
{
    int64_t value;

    SN_TRY(sn_json_int(&value, doc, node, NULL, err));
    return value < 1 || value > INT_MAX ? sn_json_fail(err, doc, node, "must be 1 or more") : SN_OK;
}

static sn_status check_prebuilt(const sn_json *doc, const cJSON *node, sn_error *err)
{
    return sn_check_pair(doc, node, (const char *[]){"url", "digest", NULL}, sn_check_hash, err);
}

static const sn_field common[] = {
    {"matrix", check_any},
    {"exclude", check_any},
    {"description", sn_check_text},
    {"group", sn_check_texts},
    {"file", sn_check_text, SN_FILLED},
    {"extension", sn_check_text, SN_FILLED},
    {"prebuilt", check_prebuilt, SN_FILLED},
    {"jobs", check_jobs},
    {0},
};

static const sn_field *find_in(const sn_field *fields, const char *key)
{
    while (fields->key && strcmp(fields->key, key) != 0)
        fields++;
    return fields->key ? fields : NULL;
}

static const sn_field *find_field(const sn_model_kind *kind, const char *key)
{
    const sn_field *field = find_in(common, key);

    return field ? field : find_in(kind->fields, key);
}

/* The first that takes the key, or NULL. */
static const sn_model_kind *taker_of(const sn_model_kind *const *kinds, const char *key)
{
    while (*kinds && !find_field(*kinds, key))
        kinds++;
    return *kinds;
}

static void add_keys(sn_words *known, sn_arena *arena, const sn_field *fields)
{
    for (; fields->key; fields++)
        if (!sn_words_has(*known, fields->key))
            sn_words_add(known, arena, fields->key);
}

/* The model's kind may not be known. */
static sn_status refuse_key(sn_arena *arena, const sn_manifest *manifest, const sn_model *model,
                            const cJSON *node, sn_error *err)
{
    const sn_model_kind *other = taker_of(manifest->kinds, node->string);
    sn_words known = {0};
    sn_status st;

    if (other && model->kind)
        return sn_json_fail(err, manifest->doc, node,
                            "a %s model does not take this key; a %s model does", model->kind->name,
                            other->name);
    add_keys(&known, arena, common);
    for (const sn_model_kind *const *kind = manifest->kinds; *kind; kind++)
        if (!model->kind || model->kind == *kind)
            add_keys(&known, arena, (*kind)->fields);
    st = sn_json_fail(err, manifest->doc, node, "unknown key");
    sn_error_suggest(err, node->string, known.items);
    return st;
}

static sn_status find_kind(sn_model *model, sn_arena *arena, const sn_manifest *manifest,
                           sn_error *err)
{
    const sn_model_kind *const *kinds = manifest->kinds;
    sn_status st;

    for (size_t i = 0; kinds[i]; i++) {
        const cJSON *node = sn_json_get(model->entry, kinds[i]->name);

        if (node && model->kind)
            return sn_json_fail(err, manifest->doc, node,
                                "a model has one builder, and this has \"%s\" too",
                                model->kind->name);
        model->kind = node ? kinds[i] : model->kind;
    }
    if (model->kind)
        return SN_OK;
    for (const cJSON *node = model->entry->child; node; node = node->next)
        if (!taker_of(kinds, node->string))
            return refuse_key(arena, manifest, model, node, err);
    st = sn_json_fail(err, manifest->doc, model->entry, "needs one of");
    for (size_t i = 0; kinds[i]; i++)
        sn_error_append(err, "%s \"%s\"", !i ? "" : kinds[i + 1] ? "," : " and", kinds[i]->name);
    return st;
}

sn_status sn_schema_strings(sn_words *out, sn_arena *arena, const sn_json *doc, const cJSON *node,
                            sn_error *err)
{
    if (!node)
        return SN_OK;
    SN_TRY(sn_check_texts(doc, node, err));
    if (cJSON_IsString(node))
        sn_words_add(out, arena, node->valuestring);
    for (const cJSON *child = node->child; child; child = child->next)
        sn_words_add(out, arena, child->valuestring);
    return SN_OK;
}

sn_status sn_schema_read(sn_model *out, sn_arena *arena, const sn_manifest *manifest,
                         const cJSON *entry, sn_error *err)
{
    const sn_json *doc = manifest->doc;
    const cJSON *jobs = sn_json_get(entry, "jobs");

    *out = (sn_model){.name = entry->string, .gpu = cJSON_IsTrue(sn_json_get(entry, "gpu"))};
    if (!sn_is_word(out->name))
        return sn_json_fail(err, doc, entry,
                            "a model's name may hold only letters, digits and _-+.");
    SN_TRY(sn_json_object(&out->entry, doc, entry, NULL, err));
    SN_TRY(find_kind(out, arena, manifest, err));
    for (const cJSON *node = entry->child; node; node = node->next) {
        const sn_field *field = find_field(out->kind, node->string);

        SN_TRY(field ? field->check(doc, node, err) : refuse_key(arena, manifest, out, node, err));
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
        const sn_field *field = find_field(model->kind, node->string);

        if (field->filling == SN_FILLED_IF_TEXT ? cJSON_IsString(node)
                                                : field->filling != SN_UNFILLED)
            SN_TRY(check_strings(field->filling == SN_FILLED_TO_RUN ? needs : NULL, arena, &scope,
                                 node, err));
    }
    return SN_OK;
}
