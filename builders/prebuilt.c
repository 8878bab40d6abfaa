#include "builders/prebuilt.h"

#include <string.h>

#include "cache/scheme.h"
#include "cache/source.h"
#include "cache/url.h"

const char *sn_build_location(sn_arena *arena, const sn_build *build, const char *text)
{
    return sn_url_is_remote(text) || !build->manifest
               ? text
               : sn_manifest_path(arena, build->manifest, text);
}

sn_digest sn_prebuilt_digest(sn_arena *arena, const cJSON *command)
{
    const char *text = command ? sn_json_print(arena, command, false) : "";

    return sn_digest_of(text, strlen(text));
}

sn_status sn_prebuilt_url(const char **out, const sn_task *task, sn_error *err)
{
    const cJSON *prebuilt = sn_task_get(task, "prebuilt"),
                *digest = sn_json_get(prebuilt, "digest");
    sn_digest actual;

    if (!prebuilt)
        return sn_fail(err, SN_ERR_NOT_FOUND, "it has no \"prebuilt\" URL");
    actual = sn_prebuilt_digest(task->arena, sn_task_get(task, "command"));
    if (digest && strcasecmp(digest->valuestring, actual.hex) != 0)
        return sn_fail(err, SN_ERR_NOT_FOUND,
                       "its prebuilt files stand for another command; the digest of this one is %s",
                       actual.hex);
    *out = sn_template_fill(task->arena, &task->scope,
                            cJSON_IsObject(prebuilt) ? sn_json_get(prebuilt, "url") : prebuilt);
    *out = sn_build_location(task->arena, task->build, *out);
    return SN_OK;
}

static sn_status from_remotes(sn_object *out, const sn_task *task, sn_error *err)
{
    const sn_build *build = task->build;
    const sn_object *pin = task->item->pin;
    sn_record record = {0};

    if (!pin || build->options.dry_run)
        SN_TRY(sn_remotes_find(&record, task->arena, &build->remotes, &task->item->recipe, err));
    *out = pin ? *pin : record.object;
    return build->options.dry_run ? SN_OK : sn_remotes_fetch(&build->remotes, out, err);
}

static sn_status from_url(sn_object *out, const sn_task *task, const char *url, sn_error *err)
{
    sn_build *build = task->build;
    const sn_object *pin = task->item->pin;
    sn_source source = {url, build->version, .size = -1};
    sn_address address;
    sn_status st;

    if (pin)
        source.sha256 = pin->sha256, source.size = pin->size;
    SN_TRY(sn_locate(&address, task->arena, url, err));
    st = build->options.dry_run ? sn_address_size(&out->size, task->arena, build->net, address, err)
                                : sn_source_get(out, build->store, build->net, &source, err);
    if (!st && pin)
        *out = *pin;
    if (st && st != SN_ERR_NOT_FOUND && !pin && build->options.mode == SN_MODE_BUILD &&
        sn_net_report(
            build->net,
            sn_arena_printf(task->arena, "prebuilt %d %s", st, sn_url_origin(task->arena, url)),
            ""))
        sn_build_note(build, "prebuilt files cannot be had: %s", err->message);
    return st;
}

sn_status sn_prebuilt_fetch(sn_object *out, const sn_task *task, sn_error *err)
{
    const char *url = task->item->pinned_url;
    sn_status st = from_remotes(out, task, err), next = SN_OK;
    sn_error why;

    if (!st || (!url && !sn_task_get(task, "prebuilt")))
        return st;
    if (sn_task_get(task, "prebuilt"))
        next = sn_prebuilt_url(&url, task, &why);
    if (!next && !(next = from_url(out, task, url, &why)))
        return SN_OK;
    if (!task->build->remotes.urls.count)
        return sn_fail(err, next, "%s", why.message);
    sn_error_append(err, "; %s", why.message);
    return st == SN_ERR_NOT_FOUND ? next : st;
}
