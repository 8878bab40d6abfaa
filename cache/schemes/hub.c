/* Publishing to the Hugging Face Hub: large files through LFS, and many files to a commit. */
#include "cache/hub.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cache/scheme.h"
#include "runtime/base/crew.h"
#include "runtime/base/file.h"

enum { FILES_A_COMMIT = 100, BYTES_INLINE = 8 << 20, SAMPLE = 512, ATTEMPTS = 20, LFS_AT_ONCE = 8 };

#define JSON "Content-Type: application/json"
#define LFS_HEADERS                                                                                \
    {                                                                                              \
        "Content-Type: application/vnd.git-lfs+json", "Accept: application/vnd.git-lfs+json"       \
    }

typedef struct commit {
    sn_arena *arena;
    sn_net *net;
    sn_hub_place place;
    sn_upload *uploads;
    size_t count;
    bool large[FILES_A_COMMIT];
    const cJSON *offers; /* what LFS says to do with each large file */
} commit;

static sn_status create(sn_arena *arena, sn_net *net, const char *url, sn_error *err)
{
    sn_request request = {"POST",
                          {url, sn_hub_url(arena, "api/repos/create"), .service = &sn_hub_service},
                          .headers = {JSON}};
    cJSON *body = sn_json_new(arena);
    sn_hub_place place, known;
    const char *slash;
    sn_status st;

    SN_TRY(sn_hub_parse(&place, arena, url, err));
    known = place;
    if (!sn_hub_pin(&known, arena, net, NULL))
        return SN_OK;
    slash = strchr(place.repo, '/');
    cJSON_AddStringToObject(body, "name", slash + 1);
    cJSON_AddStringToObject(body, "organization",
                            sn_arena_printf(arena, "%.*s", (int)(slash - place.repo), place.repo));
    cJSON_AddStringToObject(body, "type", place.type);
    /* Hubs of different ages read one or the other. */
    cJSON_AddStringToObject(body, "visibility", "private");
    cJSON_AddTrueToObject(body, "private");
    request.text = sn_json_print(arena, body, false);
    st = sn_http_send(net, arena, &request, err);
    return request.code == 409 ? SN_OK : st;
}

static const char *path_of(const commit *c, const sn_upload *upload)
{
    return *c->place.path ? sn_arena_printf(c->arena, "%s/%s", c->place.path, upload->name)
                          : upload->name;
}

static sn_status add_base64(cJSON *node, const char *key, const sn_upload *upload, int64_t most,
                            sn_error *err)
{
    sn_arena scratch = {0};
    const sn_mapping *file;
    sn_status st = sn_file_map(&file, &scratch, upload->path, err);

    if (!st) {
        size_t size = MIN(file->size, (size_t)most);
        unsigned char *text = SN_NEW(&scratch, unsigned char, size / 3 * 4 + 5);

        EVP_EncodeBlock(text, file->data, (int)size);
        cJSON_AddStringToObject(node, key, (const char *)text);
    }
    sn_arena_free(&scratch);
    return st;
}

static bool has_text(const cJSON *node, const char *key, const char *text)
{
    const char *value = cJSON_GetStringValue(sn_json_get(node, key));

    return value && !strcmp(value, text);
}

/* The Hub decides which files go through LFS. */
static sn_status ask_modes(commit *c, sn_error *err)
{
    sn_request request = {"POST", sn_hub_api(c->arena, &c->place, "preupload"), .headers = {JSON}};
    cJSON *body = sn_json_new(c->arena), *files = cJSON_AddArrayToObject(body, "files");
    const sn_json *reply;
    const cJSON *file;

    for (size_t i = 0; i < c->count; i++) {
        cJSON *node = sn_json_append(files);

        cJSON_AddStringToObject(node, "path", path_of(c, &c->uploads[i]));
        cJSON_AddNumberToObject(node, "size", (double)c->uploads[i].object.size);
        SN_TRY(add_base64(node, "sample", &c->uploads[i], SAMPLE, err));
    }
    request.text = sn_json_print(c->arena, body, false);
    SN_TRY(sn_hub_call(&reply, c->arena, c->net, &request, err));
    cJSON_ArrayForEach (file, sn_json_get(reply->root, "files"))
        for (size_t i = 0; i < c->count; i++) {
            if (!has_text(file, "path", path_of(c, &c->uploads[i])))
                continue;
            if (cJSON_IsTrue(sn_json_get(file, "shouldIgnore")))
                return sn_fail(err, SN_ERR_FAILED, "%s: its .gitignore leaves out %s", c->place.url,
                               c->uploads[i].name);
            c->large[i] = c->uploads[i].object.size && has_text(file, "uploadMode", "lfs");
        }
    return SN_OK;
}

static cJSON *add_identity(cJSON *node, const sn_upload *upload)
{
    cJSON_AddStringToObject(node, "oid", upload->object.sha256.hex);
    cJSON_AddNumberToObject(node, "size", (double)upload->object.size);
    return node;
}

/* These addresses are signed already, and must get no other credentials. */
static sn_address signed_address(const char *name, const cJSON *url)
{
    static const sn_service bare = {.ca_variable = "REQUESTS_CA_BUNDLE"};

    return (sn_address){name, cJSON_IsString(url) ? url->valuestring : "", .service = &bare};
}

static sn_address address_part(void *header, sn_arena *arena, size_t index)
{
    const cJSON *item;

    (void)arena;
    cJSON_ArrayForEach (item, (const cJSON *)header)
        if (item->string && strtoul(item->string, NULL, 10) == index + 1)
            break;
    return signed_address("the Hub's storage", item);
}

static sn_status send_parts(sn_request *request, const sn_upload *upload, const cJSON *header,
                            int64_t part, sn_arena *arena, sn_net *net, sn_error *err)
{
    cJSON *body = sn_json_new(arena), *parts;
    sn_words tags = {0};

    SN_TRY(sn_http_put_parts(&tags, upload, part, address_part, (void *)header, arena, net, err));
    cJSON_AddStringToObject(body, "oid", upload->object.sha256.hex);
    parts = cJSON_AddArrayToObject(body, "parts");
    for (size_t i = 0; i < tags.count; i++) {
        cJSON *node = sn_json_append(parts);

        cJSON_AddNumberToObject(node, "partNumber", (double)i + 1);
        cJSON_AddStringToObject(node, "etag", tags.items[i]);
    }
    request->text = sn_json_print(arena, body, false);
    return sn_http_send(net, arena, request, err);
}

static sn_status send_large(void *user, size_t index, sn_arena *arena, sn_error *err)
{
    const commit *c = user;
    sn_upload upload = c->uploads[index];
    const cJSON *offer, *action, *chunk;
    sn_request request = {"POST", .headers = LFS_HEADERS};
    int64_t part;

    cJSON_ArrayForEach (offer, c->offers)
        if (has_text(offer, "oid", upload.object.sha256.hex))
            break;
    if (c->large[index] && (!offer || sn_json_get(offer, "error")))
        return sn_fail(err, SN_ERR_FAILED, "%s: LFS refuses %s: %.300s", c->place.url, upload.name,
                       offer ? sn_json_print(arena, sn_json_get(offer, "error"), false)
                             : "no answer");
    if (!c->large[index] || !(action = sn_json_get(sn_json_get(offer, "actions"), "upload"))) {
        sn_net_count(c->net, upload.object.size, 0);
        return SN_OK;
    }
    chunk = sn_json_get(sn_json_get(action, "header"), "chunk_size");
    part = cJSON_IsString(chunk) ? strtoll(chunk->valuestring, NULL, 10)
           : chunk               ? chunk->valueint
                                 : 0;
    request.to = signed_address(c->place.url, sn_json_get(action, "href"));
    upload.exclusive = false;
    SN_TRY(part > 0 ? send_parts(&request, &upload, sn_json_get(action, "header"), part, arena,
                                 c->net, err)
                    : sn_http_put(&request, &upload, arena, c->net, err));
    if (!(action = sn_json_get(sn_json_get(offer, "actions"), "verify")))
        return SN_OK;
    request = (sn_request){
        "POST", signed_address(c->place.url, sn_json_get(action, "href")), .headers = {JSON},
        .text = sn_json_print(arena, add_identity(sn_json_new(arena), &upload), false)};
    request.to.service = &sn_hub_service;
    return sn_http_send(c->net, arena, &request, err);
}

static sn_status send_all_large(commit *c, sn_error *err)
{
    static const char *const transfers[] = {"basic", "multipart"};
    sn_request request = {
        "POST", {c->place.url, .service = &sn_hub_service}, .headers = LFS_HEADERS};
    cJSON *body = sn_json_new(c->arena), *objects = cJSON_AddArrayToObject(body, "objects");
    const sn_json *reply;

    for (size_t i = 0; i < c->count; i++)
        if (c->large[i])
            add_identity(sn_json_append(objects), &c->uploads[i]);
    if (objects->child) {
        cJSON_AddStringToObject(body, "operation", "upload");
        cJSON_AddItemToObject(body, "transfers", cJSON_CreateStringArray(transfers, 2));
        cJSON_AddStringToObject(body, "hash_algo", "sha256");
        cJSON_AddStringToObject(cJSON_AddObjectToObject(body, "ref"), "name", c->place.revision);
        request.to.url = sn_arena_printf(c->arena, "%s.git/info/lfs/objects/batch",
                                         sn_hub_repo_url(c->arena, &c->place));
        request.text = sn_json_print(c->arena, body, false);
        SN_TRY(sn_hub_call(&reply, c->arena, c->net, &request, err));
        c->offers = sn_json_get(reply->root, "objects");
    }
    return sn_crew_run(c->count, LFS_AT_ONCE, send_large, c, err);
}

static void add_line(sn_buf *lines, const char *key, cJSON *value)
{
    char *text = cJSON_PrintUnformatted(value);

    sn_buf_printf(lines, "{\"key\":\"%s\",\"value\":%s}\n", key, text);
    cJSON_free(text);
    cJSON_Delete(value);
}

static sn_status add_file(sn_buf *lines, const commit *c, size_t index, sn_error *err)
{
    const sn_upload *upload = &c->uploads[index];
    cJSON *value = cJSON_CreateObject();
    sn_status st = SN_OK;

    cJSON_AddStringToObject(value, "path", path_of(c, upload));
    if (c->large[index]) {
        cJSON_AddStringToObject(add_identity(value, upload), "algo", "sha256");
    } else {
        cJSON_AddStringToObject(value, "encoding", "base64");
        st = add_base64(value, "content", upload, upload->object.size, err);
    }
    add_line(lines, c->large[index] ? "lfsFile" : "file", value);
    return st;
}

static sn_status check_absent(void *user, size_t index, sn_arena *arena, sn_error *err)
{
    const commit *c = user;
    sn_upload *upload = &c->uploads[index];
    sn_address at;
    int64_t size;
    sn_status st;

    SN_TRY(sn_hub_locate(&at, arena, sn_scheme_join(arena, c->place.url, upload->name), err));
    upload->lost = !(st = sn_address_size(&size, arena, c->net, at, err));
    return st == SN_ERR_NOT_FOUND ? SN_OK : st;
}

/*
 * Commits the files from `*next` on, as far as one request should go. Exclusive files are looked
 * for first, and the commit names the head that it saw, so it fails if another has come between.
 */
static sn_status try_commit(size_t *next, long *code, commit *c, sn_error *err)
{
    sn_request request = {"POST", sn_hub_api(c->arena, &c->place, "commit"),
                          .headers = {"Content-Type: application/x-ndjson"}};
    sn_hub_place head = c->place;
    size_t end = *next, files = 0;
    sn_buf lines = {0};
    sn_status st = SN_OK;
    cJSON *header;

    if (c->uploads->exclusive) {
        SN_TRY(sn_hub_pin(&head, c->arena, c->net, err));
        SN_TRY(sn_crew_run(c->count, SN_FILES_AT_ONCE, check_absent, c, err));
    }
    cJSON_AddStringToObject(header = cJSON_CreateObject(), "summary", "Publish with sn-build");
    cJSON_AddStringToObject(header, "description", "");
    if (c->uploads->exclusive)
        cJSON_AddStringToObject(header, "parentCommit", head.revision);
    add_line(&lines, "header", header);
    for (; !st && end < c->count && lines.size < BYTES_INLINE; end++)
        if (!c->uploads[end].lost)
            st = add_file(&lines, c, end, err), files++;
    request.text = lines.data;
    if (!st && files)
        st = sn_http_send(c->net, c->arena, &request, err);
    sn_buf_free(&lines);
    *code = request.code;
    *next = st ? *next : end;
    return st;
}

static sn_status put_batch(commit *c, sn_error *err)
{
    SN_TRY(ask_modes(c, err));
    SN_TRY(send_all_large(c, err));
    for (size_t next = 0, races = 0; next < c->count;) {
        long code = 0;
        sn_status st = try_commit(&next, &code, c, err);
        unsigned char jitter = 0;

        if (st && ((code != 412 && code != 409) || ++races == ATTEMPTS))
            return st;
        if (st && !getentropy(&jitter, 1))
            usleep((useconds_t)(races * jitter * 1000));
    }
    return SN_OK;
}

static sn_status put_all(sn_upload *uploads, size_t count, sn_arena *arena, sn_net *net,
                         const char *url, sn_error *err)
{
    sn_hub_place place;
    sn_status st = sn_hub_parse(&place, arena, url, err);

    for (size_t first = 0; !st && first < count; first += FILES_A_COMMIT) {
        sn_arena scratch = {0};

        st = put_batch(
            &(commit){&scratch, net, place, uploads + first, MIN(FILES_A_COMMIT, count - first)},
            err);
        sn_arena_free(&scratch);
    }
    return st;
}

const sn_scheme sn_scheme_hub = {
    sn_hub_locate,
    create,
    .put_all = put_all,
    .is_fixed = sn_hub_is_pinned,
    .describe = sn_hub_describe,
    .check = sn_hub_check,
};
