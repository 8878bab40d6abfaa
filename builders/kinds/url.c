/* `url` models: a download, which may be an archive to unpack. */
#include "cache/url.h"
#include "builders/prebuilt.h"
#include "cache/extract.h"
#include "cache/scheme.h"
#include "cache/source.h"
#include "cache/tree.h"
#include "runtime/base/path.h"

static sn_status key_url(sn_key *key, const sn_task *task, sn_error *err)
{
    const char *url = sn_template_get(task->arena, &task->scope, "url");
    sn_address address;

    sn_task_key_url(key, task, "url", url);
    sn_task_key(key, task, "size");
    sn_task_key(key, task, "sha256");
    sn_task_key(key, task, "extract");
    return sn_task_blame(task, "url", sn_locate(&address, task->arena, url, err), err);
}

static const char *source_of(const sn_task *task)
{
    return sn_build_location(task->arena, task->build,
                             sn_template_get(task->arena, &task->scope, "url"));
}

static sn_status make(sn_object *out, const sn_task *task, sn_error *err)
{
    const cJSON *size = sn_task_get(task, "size"), *sha256 = sn_task_get(task, "sha256");
    const sn_object *pin = task->item->pin;
    sn_build *build = task->build;
    sn_source source = {source_of(task), build->version,
                        .size = size ? (int64_t)size->valuedouble : -1};
    bool archive = cJSON_IsTrue(sn_task_get(task, "extract"));
    const char *folder;
    sn_status st;

    if (sha256)
        sn_digest_parse(&source.sha256, sha256->valuestring);
    else if (pin && !archive)
        source.sha256 = pin->sha256;
    SN_TRY(sn_source_get(out, build->store, build->net, &source, err));
    if (!archive)
        return SN_OK;
    SN_TRY(sn_store_scratch(&folder, task->arena, build->store, err));
    if (!(st = sn_extract(folder, sn_store_path(task->arena, build->store, &out->sha256), err)))
        st = sn_tree_take(out, build->store, folder, err);
    sn_path_remove(folder);
    if (!st && pin && !sn_object_equal(out, pin))
        st = sn_fail(err, SN_ERR_CORRUPT, "it unpacks to %s, and the lock file pins %s",
                     out->sha256.hex, pin->sha256.hex);
    if (st)
        sn_error_prefix(err, "%s", sn_url_redact(task->arena, source.url));
    return st;
}

static const char *location(const sn_task *task)
{
    return cJSON_IsTrue(sn_task_get(task, "extract")) ? NULL : source_of(task);
}

static sn_status check_size(const sn_json *doc, const cJSON *node, sn_error *err)
{
    int64_t value;

    SN_TRY(sn_json_int(&value, doc, node, NULL, err));
    return value < 0 ? sn_json_fail(err, doc, node, "must not be negative") : SN_OK;
}

static const sn_field fields[] = {
    {"url", sn_check_text, SN_FILLED},
    {"size", check_size},
    {"sha256", sn_check_hash},
    {"extract", sn_check_flag},
    {0},
};

const sn_builder sn_builder_url = {
    {"url", fields}, key_url, make, .downloads = true, .location = location};
