#include "cache/source.h"

#include <string.h>

#include "cache/download.h"
#include "cache/key.h"
#include "cache/memo.h"
#include "cache/record.h"
#include "cache/scheme.h"
#include "cache/url.h"

typedef struct getting {
    sn_arena *arena;
    sn_store *store;
    sn_net *net;
    const sn_source *source;
    sn_download download;
    sn_error *err;
} getting;

/* With no version, the key of what the URL gave last under any. */
static sn_digest key_of(const char *url, const char *version)
{
    sn_key key;

    sn_key_start(&key, NULL);
    sn_key_add(&key, "source", url);
    if (version)
        sn_key_add(&key, "version", version);
    return sn_key_finish(&key);
}

sn_status sn_source_recall(sn_object *out, sn_arena *arena, sn_store *store,
                           const sn_source *source, sn_error *err)
{
    const sn_scheme *scheme = sn_scheme_of(source->url);
    bool fixed = scheme && scheme->is_fixed && scheme->is_fixed(arena, source->url);
    sn_digest key = key_of(source->url, fixed ? NULL : source->version);
    sn_record record;

    SN_TRY(sn_record_read(&record, arena, store, &key, err));
    sn_record_touch(arena, store, &key);
    *out = record.object;
    return SN_OK;
}

bool sn_source_ask(sn_object *out, sn_arena *arena, sn_net *net, const char *url)
{
    const sn_scheme *scheme = sn_scheme_of(url);
    sn_description file;

    if (!scheme || !scheme->describe || scheme->describe(&file, arena, net, url, NULL) ||
        !*file.sha256.hex || file.size < 0)
        return false;
    *out = (sn_object){file.sha256, file.size};
    return true;
}

static sn_status remember(const getting *g, const sn_object *object)
{
    cJSON *fields = sn_json_new(g->arena);
    sn_record record = {key_of(g->source->url, g->source->version),
                        sn_url_redact(g->arena, g->source->url),
                        g->source->version,
                        *object,
                        "fetched",
                        .fields = fields};

    cJSON_AddStringToObject(fields, "validator",
                            g->download.validator ? g->download.validator : "");
    SN_TRY(sn_record_write(g->store, &record, g->err));
    record.recipe = key_of(g->source->url, NULL);
    return sn_record_write(g->store, &record, g->err);
}

static bool have(sn_object *out, const getting *g, const sn_digest *sha256)
{
    sn_error why;
    sn_status st = *sha256->hex ? sn_store_check(g->store, sha256, &why) : SN_ERR_NOT_FOUND;

    if (st == SN_ERR_CORRUPT)
        sn_net_note(g->net, "%s", why.message);
    return !st &&
           !sn_memo_measure(out, NULL, sn_store_memo(g->store),
                            sn_store_path(g->arena, g->store, sha256), NULL) &&
           (g->download.size < 0 || g->download.size == out->size);
}

/* Whether the server still has what it gave last time, which then need not come again. */
static bool is_unchanged(sn_object *out, getting *g)
{
    sn_digest key = key_of(g->source->url, NULL);
    sn_request request = {"HEAD", g->download.from};
    const char *validator;
    sn_record last;

    if (*g->download.sha256.hex || sn_record_read(&last, g->arena, g->store, &key, NULL) ||
        !(validator = cJSON_GetStringValue(sn_json_get(last.fields, "validator"))) || !*validator ||
        !have(out, g, &last.object.sha256) || sn_http_send(g->net, g->arena, &request, NULL))
        return false;
    g->download.validator = validator;
    return !strcmp(sn_download_validator(&request), validator) &&
           sn_http_number(&request, "Content-Length") == out->size;
}

/* Once its hash is known, the file may be in the store already, or in the scheme's own cache. */
static sn_status get_described(sn_object *out, getting *g, const sn_scheme *scheme)
{
    sn_download *download = &g->download;
    sn_description file;

    SN_TRY(scheme->describe(&file, g->arena, g->net, g->source->url, g->err));
    if (!*download->sha256.hex)
        download->sha256 = file.sha256;
    if (download->size < 0)
        download->size = file.size;
    if (have(out, g, &download->sha256))
        return SN_OK;
    download->from = (sn_address){file.cached, .path = file.cached};
    if (file.cached && !scheme->check(&file, file.cached, NULL) &&
        !sn_download_run(out, download, g->arena, g->store, g->net, NULL))
        return SN_OK;
    SN_TRY(scheme->locate(&download->from, g->arena, file.url, g->err));
    SN_TRY(sn_download_run(out, download, g->arena, g->store, g->net, g->err));
    return scheme->check(&file, sn_store_path(g->arena, g->store, &out->sha256), g->err);
}

static sn_status get(sn_object *out, getting *g)
{
    sn_download *download = &g->download;
    sn_digest key = key_of(g->source->url, NULL);
    const sn_scheme *scheme;
    bool recalled = false;
    sn_status st = SN_OK;

    if (have(out, g, &download->sha256))
        return SN_OK;
    sn_store_lock(g->store, g->arena, &key, true);
    if (!*download->sha256.hex &&
        (recalled = !sn_source_recall(out, g->arena, g->store, g->source, NULL)))
        download->sha256 = out->sha256;
    if (have(out, g, &download->sha256))
        return SN_OK;
    SN_TRY(sn_scheme_find(&scheme, g->arena, g->source->url, g->err));
    SN_TRY(scheme->locate(&download->from, g->arena, g->source->url, g->err));
    if (scheme->describe)
        st = get_described(out, g, scheme);
    else if (!is_unchanged(out, g))
        st = sn_download_run(out, download, g->arena, g->store, g->net, g->err);
    if (st == SN_ERR_CORRUPT && recalled)
        sn_error_append(g->err,
                        "; that was pinned on first use, so change \"version\" to take a new file");
    return st || *g->source->sha256.hex ? st : remember(g, out);
}

sn_status sn_source_get(sn_object *out, sn_store *store, sn_net *net, const sn_source *source,
                        sn_error *err)
{
    sn_arena arena = {0};
    sn_status st =
        get(out,
            &(getting){
                &arena, store, net, source, {.sha256 = source->sha256, .size = source->size}, err});

    sn_arena_free(&arena);
    return st;
}
