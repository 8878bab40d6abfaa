#include "cache/hub.h"

#include <dirent.h>
#include <limits.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/url.h"
#include "runtime/base/file.h"

#define SCHEME SN_HUB_SCHEME "://"

enum { COMMIT_DIGITS = 40, SHA256_DIGITS = 64, MAX_PAGES = 1000 };

static bool is_hex(const char *text, size_t digits)
{
    return text && strlen(text) == digits && strspn(text, "0123456789abcdef") == digits;
}

static bool is_on(const char *value)
{
    return value && (!strcmp(value, "1") || !strcasecmp(value, "on") || !strcasecmp(value, "yes") ||
                     !strcasecmp(value, "true"));
}

static bool hub_is_off(void)
{
    return is_on(sn_env("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"));
}

static const char *in_home(sn_arena *arena, const char *name)
{
    const char *root;

    if ((root = sn_env("HF_HOME")))
        return sn_arena_printf(arena, "%s/%s", root, name);
    if ((root = sn_env("XDG_CACHE_HOME")))
        return sn_arena_printf(arena, "%s/huggingface/%s", root, name);
    root = sn_env("HOME");
    return root ? sn_arena_printf(arena, "%s/.cache/huggingface/%s", root, name) : "/dev/null";
}

/* NULL when the text holds none. */
static const char *first_word(sn_arena *arena, const char *text)
{
    char *rest = sn_arena_strdup(arena, text);

    return strtok_r(rest, " \t\r\n", &rest);
}

static const char *word_in_file(sn_arena *arena, const char *path)
{
    sn_buf text = {0};
    const char *word = sn_file_read(&text, path, NULL) ? NULL : first_word(arena, text.data);

    sn_buf_free(&text);
    return word;
}

static const char *find_token(sn_arena *arena)
{
    const char *token = sn_env("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    const char *path = sn_env("HF_TOKEN_PATH");

    return token ? first_word(arena, token)
                 : word_in_file(arena, path ? path : in_home(arena, "token"));
}

static sn_status sign(sn_words *headers, sn_arena *arena, const sn_request *request,
                      const char *url, sn_error *err)
{
    const char *token = find_token(arena);
    bool reads = !request->method || !strcmp(request->method, "HEAD");

    if (hub_is_off())
        return sn_fail(err, SN_ERR_OUTAGE, "not here yet, and HF_HUB_OFFLINE forbids a connection");
    if (token && sn_url_is_private(url) &&
        !strcmp(sn_url_origin(arena, url), sn_url_origin(arena, sn_hub_url(arena, ""))) &&
        !(reads && is_on(sn_env("HF_HUB_DISABLE_IMPLICIT_TOKEN"))))
        sn_words_add(headers, arena, sn_arena_printf(arena, "Authorization: Bearer %s", token));
    return SN_OK;
}

static void explain(sn_request *request, sn_error *err)
{
    const char *reason = sn_http_header(request, "X-Error-Message");

    if (reason || (reason = sn_http_header(request, "X-Error-Code")))
        sn_error_append(err, ": %.300s", reason);
    if (request->code == 401)
        sn_error_append(err, "; the repo is missing, private or gated, and %s",
                        find_token(request->arena) ? "the token does not open it"
                                                   : "HF_TOKEN is not set");
}

const sn_service sn_hub_service = {sign, explain, "REQUESTS_CA_BUNDLE", "HF_HUB_DOWNLOAD_TIMEOUT"};

static bool is_name(const char *text)
{
    const char *allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-";

    return text && *text && *text != '.' && !text[strspn(text, allowed)];
}

static bool climbs(sn_arena *arena, const char *path)
{
    return strstr(sn_arena_printf(arena, "/%s/", path), "/../");
}

sn_status sn_hub_parse(sn_hub_place *out, sn_arena *arena, const char *url, sn_error *err)
{
    char *rest = sn_arena_strdup(arena, url + strlen(SCHEME)), *org, *name, *revision;
    bool dataset = !strncmp(rest, "datasets/", 9);

    for (size_t end = strlen(rest); end && rest[end - 1] == '/'; end--)
        rest[end - 1] = '\0';
    if (dataset || !strncmp(rest, "models/", 7))
        strsep(&rest, "/");
    org = strsep(&rest, "/");
    revision = strsep(&rest, "/");
    name = strsep(&revision, "@");
    *out = (sn_hub_place){url, dataset ? "dataset" : "model", NULL,
                          revision ? sn_url_unescape(arena, revision) : "main", rest ? rest : ""};
    if (!is_name(org) || !is_name(name) || !*out->revision || climbs(arena, out->revision) ||
        climbs(arena, out->path))
        return sn_fail(err, SN_ERR_INVALID,
                       "%s is not of the form " SCHEME "[datasets/]ORG/NAME[@REVISION][/PATH]",
                       sn_url_redact(arena, url));
    out->repo = sn_arena_printf(arena, "%s/%s", org, name);
    return SN_OK;
}

static const char *prefix(const sn_hub_place *place)
{
    return strcmp(place->type, "dataset") ? "" : "datasets/";
}

static const char *place_url(sn_arena *arena, const sn_hub_place *place)
{
    return sn_arena_printf(arena, SCHEME "%s%s@%s%s%s", prefix(place), place->repo, place->revision,
                           *place->path ? "/" : "", place->path);
}

const char *sn_hub_url(sn_arena *arena, const char *path)
{
    const char *endpoint = sn_env("HF_ENDPOINT");

    return sn_url_join(arena, endpoint ? endpoint : "https://huggingface.co", path);
}

const char *sn_hub_repo_url(sn_arena *arena, const sn_hub_place *place)
{
    return sn_hub_url(arena, sn_arena_printf(arena, "%s%s", prefix(place), place->repo));
}

sn_address sn_hub_api(sn_arena *arena, const sn_hub_place *place, const char *call)
{
    const char *url =
        sn_arena_printf(arena, "%s/%ss/%s/%s/%s", sn_hub_url(arena, "api"), place->type,
                        place->repo, call, sn_url_escape(arena, place->revision, ""));

    return (sn_address){place->url, url, .service = &sn_hub_service};
}

sn_status sn_hub_locate(sn_address *out, sn_arena *arena, const char *url, sn_error *err)
{
    sn_hub_place place;

    SN_TRY(sn_hub_parse(&place, arena, url, err));
    *out = (sn_address){url, .service = &sn_hub_service};
    out->url = sn_arena_printf(arena, "%s/resolve/%s/%s", sn_hub_repo_url(arena, &place),
                               sn_url_escape(arena, place.revision, ""),
                               sn_url_escape(arena, place.path, "/"));
    return SN_OK;
}

sn_status sn_hub_call(const sn_json **out, sn_arena *arena, sn_net *net, sn_request *request,
                      sn_error *err)
{
    SN_TRY(sn_http_send(net, arena, request, err));
    if (sn_json_parse(out, arena, request->to.name, request->reply.data, request->reply.size, NULL))
        return sn_fail(err, SN_ERR_OUTAGE, "%s: the reply is not the Hub's JSON", request->to.name);
    return SN_OK;
}

sn_status sn_hub_pin(sn_hub_place *place, sn_arena *arena, sn_net *net, sn_error *err)
{
    sn_request request = {.to = sn_hub_api(arena, place, "revision")};
    const sn_json *reply;

    SN_TRY(sn_hub_call(&reply, arena, net, &request, err));
    place->revision = cJSON_GetStringValue(sn_json_get(reply->root, "sha"));
    if (!is_hex(place->revision, COMMIT_DIGITS))
        return sn_fail(err, SN_ERR_OUTAGE, "%s: the Hub's reply names no commit", place->url);
    return SN_OK;
}

bool sn_hub_is_pinned(sn_arena *arena, const char *url)
{
    sn_hub_place place;

    return !sn_hub_parse(&place, arena, url, NULL) && is_hex(place.revision, COMMIT_DIGITS);
}

static const char *in_cache(sn_arena *arena, const sn_hub_place *place, const char *folder,
                            const char *name)
{
    const char *root = sn_env("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE");
    const char *slash = strchr(place->repo, '/');

    return sn_arena_printf(arena, "%s/%ss--%.*s--%s/%s/%s", root ? root : in_home(arena, "hub"),
                           place->type, (int)(slash - place->repo), place->repo, slash + 1, folder,
                           name);
}

/* The place's copy in the Hub's cache, or NULL. Finding one pins the place to that commit. */
static const char *find_snapshot(sn_hub_place *place, sn_arena *arena)
{
    const char *commit = place->revision, *path;

    if (!is_hex(commit, COMMIT_DIGITS))
        commit = word_in_file(arena, in_cache(arena, place, "refs", commit));
    if (!is_hex(commit, COMMIT_DIGITS))
        return NULL;
    path =
        sn_arena_printf(arena, "%s/%s", in_cache(arena, place, "snapshots", commit), place->path);
    if (access(path, R_OK))
        return NULL;
    place->revision = commit;
    return path;
}

static int64_t size_of(const char *path)
{
    struct stat info;

    return !stat(path, &info) && S_ISREG(info.st_mode) ? info.st_size : -1;
}

static void set_identity(sn_description *file, const char *tag)
{
    if (is_hex(tag, SHA256_DIGITS))
        sn_digest_parse(&file->sha256, tag);
    file->id = is_hex(tag, COMMIT_DIGITS) ? tag : NULL;
}

/* A snapshot's file is a link to the blob that is named by its identity. */
static bool describe_cached(sn_description *out, sn_arena *arena, sn_hub_place *place)
{
    char *link = SN_NEW(arena, char, PATH_MAX);

    if (!(out->cached = find_snapshot(place, arena)))
        return false;
    if (readlink(out->cached, link, PATH_MAX - 1) > 0)
        set_identity(out, basename(link));
    out->url = place_url(arena, place);
    return true;
}

static sn_status describe_live(sn_description *out, sn_arena *arena, sn_net *net,
                               sn_hub_place *place, sn_error *err)
{
    sn_request request = {.method = "HEAD", .stay = true};
    const char *tag, *commit;

    SN_TRY(sn_hub_locate(&request.to, arena, place->url, err));
    SN_TRY(sn_http_send(net, arena, &request, err));
    commit = sn_http_header(&request, "X-Repo-Commit");
    if (!is_hex(commit, COMMIT_DIGITS))
        return sn_fail(err, SN_ERR_OUTAGE, "%s: the reply names no commit, so it is not the Hub's",
                       place->url);
    place->revision = commit;
    out->url = place_url(arena, place);
    if ((out->size = sn_http_number(&request, "X-Linked-Size")) < 0 && request.code == 200)
        out->size = sn_http_number(&request, "Content-Length");
    if ((tag = sn_http_header(&request, "X-Linked-Etag")) ||
        (tag = sn_http_header(&request, "ETag"))) {
        tag += strspn(tag, "W/\"");
        set_identity(out, tag = sn_arena_printf(arena, "%.*s", (int)strcspn(tag, "\""), tag));
    }
    if (*out->sha256.hex || out->id)
        out->cached = in_cache(arena, place, "blobs", tag);
    if (!out->cached || size_of(out->cached) < 0)
        out->cached = find_snapshot(place, arena);
    return SN_OK;
}

static void note_fallback(sn_net *net, const sn_error *err)
{
    if (!sn_net_offline(net) && !hub_is_off() && sn_net_report(net, SCHEME, err->message))
        sn_net_note(net, "%s; using the Hub's local cache", err->message);
}

sn_status sn_hub_describe(sn_description *out, sn_arena *arena, sn_net *net, const char *url,
                          sn_error *err)
{
    sn_hub_place place;
    sn_status st;

    SN_TRY(sn_hub_parse(&place, arena, url, err));
    *out = (sn_description){.size = -1};
    if (!*place.path)
        return sn_fail(err, SN_ERR_INVALID, "%s names a repo, not one of its files", url);
    if (is_hex(place.revision, COMMIT_DIGITS) && describe_cached(out, arena, &place))
        return SN_OK;
    st = describe_live(out, arena, net, &place, err);
    if (st != SN_ERR_OUTAGE || !describe_cached(out, arena, &place))
        return st;
    note_fallback(net, err);
    return SN_OK;
}

static bool has_git_id(const char *path, const char *git_id)
{
    EVP_MD_CTX *sha1 = EVP_MD_CTX_new();
    unsigned char sum[EVP_MAX_MD_SIZE];
    char text[COMMIT_DIGITS + 1] = "";
    sn_arena scratch = {0};
    const sn_mapping *file;

    if (sha1 && !sn_file_map(&file, &scratch, path, NULL)) {
        EVP_DigestInit_ex(sha1, EVP_sha1(), NULL);
        EVP_DigestUpdate(sha1, text,
                         (size_t)snprintf(text, sizeof text, "blob %zu", file->size) + 1);
        EVP_DigestUpdate(sha1, file->data, file->size);
        EVP_DigestFinal_ex(sha1, sum, NULL);
        for (int i = 0; i < COMMIT_DIGITS / 2; i++)
            sprintf(text + 2 * i, "%02x", sum[i]);
    }
    EVP_MD_CTX_free(sha1);
    sn_arena_free(&scratch);
    return !strcmp(text, git_id);
}

sn_status sn_hub_check(const sn_description *file, const char *path, sn_error *err)
{
    if (file->id && !has_git_id(path, file->id))
        return sn_fail(err, SN_ERR_CORRUPT, "%s: it does not have the git id %s", file->url,
                       file->id);
    return SN_OK;
}

static void add_file(sn_hub_snapshot *out, sn_arena *arena, const char *path, int64_t size)
{
    *SN_PUSH(arena, out->files, out->count) =
        (sn_hub_file){sn_arena_strdup(arena, basename(path)), size};
}

static bool list_cached(sn_hub_snapshot *out, sn_arena *arena, sn_hub_place *place)
{
    const char *folder = find_snapshot(place, arena);
    struct dirent **entries;
    int count = folder ? scandir(folder, &entries, NULL, alphasort) : -1;

    if (count < 0)
        return false;
    for (int i = 0; i < count; i++) {
        const char *path = sn_arena_printf(arena, "%s/%s", folder, entries[i]->d_name);

        if (size_of(path) >= 0)
            add_file(out, arena, path, size_of(path));
        free(entries[i]);
    }
    free(entries);
    return true;
}

static const char *next_page(sn_arena *arena, const sn_request *request)
{
    const char *links = sn_http_header(request, "Link");
    const char *end = links ? strstr(links, ">; rel=\"next\"") : NULL;
    const char *start = end ? memrchr(links, '<', (size_t)(end - links)) : NULL;

    return start ? sn_arena_printf(arena, "%.*s", (int)(end - start - 1), start + 1) : NULL;
}

static sn_status list_live(sn_hub_snapshot *out, sn_arena *arena, sn_net *net, sn_hub_place *place,
                           sn_error *err)
{
    sn_address page;

    if (!is_hex(place->revision, COMMIT_DIGITS))
        SN_TRY(sn_hub_pin(place, arena, net, err));
    page = sn_hub_api(arena, place, "tree");
    if (*place->path)
        page.url = sn_url_join(arena, page.url, place->path);
    for (int i = 0; page.url && i < MAX_PAGES; i++) {
        sn_request request = {.to = page};
        const cJSON *entry;
        const sn_json *reply;

        SN_TRY(sn_hub_call(&reply, arena, net, &request, err));
        cJSON_ArrayForEach (entry, reply->root) {
            const char *type, *path;
            int64_t size = -1;

            SN_TRY(sn_json_string(&type, reply, entry, "type", err));
            SN_TRY(sn_json_string(&path, reply, entry, "path", err));
            if (!strcmp(type, "file") && !sn_json_int(&size, reply, entry, "size", NULL))
                add_file(out, arena, path, size);
        }
        page.url = next_page(arena, &request);
    }
    return SN_OK;
}

sn_status sn_hub_list(sn_hub_snapshot *out, sn_arena *arena, sn_net *net, const char *url,
                      sn_error *err)
{
    sn_hub_place place, live;
    sn_status st;

    *out = (sn_hub_snapshot){0};
    SN_TRY(sn_hub_parse(&place, arena, url, err));
    live = place;
    if ((st = list_live(out, arena, net, &live, err))) {
        *out = (sn_hub_snapshot){0};
        if (st != SN_ERR_OUTAGE || !list_cached(out, arena, &place))
            return st;
        note_fallback(net, err);
    }
    out->url = place_url(arena, st ? &place : &live);
    return SN_OK;
}
