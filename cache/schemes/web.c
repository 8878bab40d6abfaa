/* Any web server: GET to fetch, and PUT to publish. */
#include <fcntl.h>
#include <sys/param.h>

#include "cache/scheme.h"
#include "cache/url.h"
#include "runtime/base/file.h"

static sn_status locate(sn_address *out, sn_arena *arena, const char *url, sn_error *err)
{
    (void)err;
    *out = (sn_address){sn_url_redact(arena, url), url};
    return SN_OK;
}

sn_status sn_http_put(sn_request *request, sn_upload *upload, sn_arena *arena, sn_net *net,
                      sn_error *err)
{
    sn_status st;

    *request = (sn_request){"PUT",
                            request->to,
                            .pinned = true,
                            .stay = true,
                            .fd = sn_file_open(arena, upload->path, O_RDONLY),
                            .size = upload->object.size,
                            .sha256 = upload->object.sha256.hex,
                            .headers = {upload->exclusive ? "If-None-Match: *" : NULL}};
    if (request->fd < 0)
        return sn_fail_errno(err, "cannot read %s", upload->path);
    st = sn_http_send(net, arena, request, err);
    if (!st && request->code / 100 != 2)
        return sn_fail(err, SN_ERR_FAILED, "%s: the upload was sent on to another host (HTTP %ld)",
                       request->to.name, request->code);
    /* S3 answers 409 while another publisher is writing the same name. */
    upload->lost = upload->exclusive &&
                   (request->code == 412 || (request->code == 409 && request->to.service));
    return upload->lost ? SN_OK : st;
}

static sn_status put(sn_upload *upload, sn_arena *arena, sn_net *net, sn_address to, sn_error *err)
{
    return sn_http_put(&(sn_request){.to = to}, upload, arena, net, err);
}

typedef struct parts {
    sn_words *tags;
    sn_arena *arena;
    sn_part_address *address;
    void *user;
    int fd;
    int64_t size, part;
} parts;

static sn_status keep_tag(sn_request *request, sn_error *err)
{
    const parts *all = request->user;
    const char *tag = sn_http_header(request, "ETag");

    if (!tag)
        return sn_fail(err, SN_ERR_FAILED, "the reply to a part has no ETag");
    all->tags->items[request->index] = sn_arena_strdup(all->arena, tag);
    return SN_OK;
}

static bool next_part(void *user, sn_request *request)
{
    const parts *all = user;
    size_t index = all->tags->count;
    int64_t offset = (int64_t)index * all->part;

    if (offset >= all->size)
        return false;
    sn_words_add(all->tags, all->arena, "");
    *request = (sn_request){"PUT",
                            all->address(all->user, request->arena, index),
                            .pinned = true,
                            .fd = all->fd,
                            .offset = offset,
                            .size = MIN(all->part, all->size - offset),
                            .finish = keep_tag,
                            .user = user,
                            .index = index,
                            .arena = request->arena};
    return true;
}

sn_status sn_http_put_parts(sn_words *tags, const sn_upload *upload, int64_t part,
                            sn_part_address *address, void *user, sn_arena *arena, sn_net *net,
                            sn_error *err)
{
    parts all = {tags,
                 arena,
                 address,
                 user,
                 sn_file_open(arena, upload->path, O_RDONLY),
                 upload->object.size,
                 part};

    if (all.fd < 0)
        return sn_fail_errno(err, "cannot read %s", upload->path);
    return sn_http_send_all(net, next_part, &all, err);
}

const sn_scheme sn_scheme_web = {locate, .put = put};
