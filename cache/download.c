#include "cache/download.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cache/memo.h"
#include "cache/partial.h"
#include "cache/url.h"
#include "runtime/base/path.h"

enum { PIECE = 8 << 20, ATTEMPTS = 3 };

/*
 * The first request goes alone. If its reply is a range, the rest of the file is asked for in
 * pieces, side by side. Otherwise that reply is the only piece, however long.
 */
typedef struct transfer {
    sn_download *job;
    sn_arena *arena;
    sn_net *net;
    sn_partial *file;
    bool whole;           /* ask for no range */
    bool ranged, changed; /* the server gives ranges; it no longer gives what it began to */
    const char *shortcut;
    int64_t origin; /* where the first piece starts */
    int64_t *at;    /* each piece's next byte */
    size_t count, hashing;
    int64_t counted, expected; /* what progress has been told */
} transfer;

const char *sn_download_validator(const sn_request *request)
{
    const char *tag = sn_http_header(request, "ETag");

    if (!tag || !strncmp(tag, "W/", 2))
        tag = sn_http_header(request, "Last-Modified");
    return tag ? tag : "";
}

static int64_t end_of(const transfer *t, size_t piece)
{
    int64_t end = t->origin + ((int64_t)piece + 1) * PIECE;

    return t->file->size < 0 ? end : MIN(end, t->file->size);
}

static void report(transfer *t, int64_t more)
{
    int64_t expected = MAX(t->file->size, t->counted + more);

    sn_net_count(t->net, more, expected - t->expected);
    t->counted += more;
    t->expected = expected;
}

static void start_over(transfer *t)
{
    sn_partial_reset(t->file, t->job->size);
    report(t, -t->counted);
    t->origin = 0;
    t->hashing = 0;
}

/* Bytes from two replies may be joined only if a hash or a validator shows them to be of one file.
 */
static bool can_join(const transfer *t)
{
    return *t->job->sha256.hex || *t->file->validator;
}

static void prepare(sn_request *request)
{
    transfer *t = request->user;
    int64_t *at = &t->at[request->index];

    *request->range = '\0';
    if (!t->ranged && *at > t->origin)
        t->origin = *at;
    if (!t->ranged && *at && (t->whole || !can_join(t) || *at == t->file->size))
        start_over(t), *at = 0;
    if (!t->whole && (*at || t->file->size < 0 || t->file->size > PIECE))
        snprintf(request->range, sizeof request->range, "%" PRId64 "-%" PRId64,
                 MIN(*at, end_of(t, request->index) - 1), end_of(t, request->index) - 1);
    *at = *request->range ? MIN(*at, end_of(t, request->index) - 1) : *at;
}

static sn_status give_up(transfer *t, bool whole, sn_error *err)
{
    t->changed = true;
    t->whole |= whole;
    return sn_fail(err, SN_ERR_CORRUPT,
                   "the file changed, or its ranges were wrong, during the download");
}

static sn_status check_size(const transfer *t, int64_t size, sn_error *err)
{
    if (t->job->size < 0 || size == t->job->size)
        return SN_OK;
    return sn_fail(err, SN_ERR_CORRUPT, "it has %" PRId64 " bytes, and should have %" PRId64, size,
                   t->job->size);
}

static sn_status accept_whole(transfer *t, sn_request *request, sn_error *err)
{
    int64_t size = sn_http_number(request, "Content-Length");

    if (request->code != 200 && request->code != 203)
        return sn_fail(err, SN_ERR_IO, "HTTP %ld, which brings no file", request->code);
    if (t->count > 1)
        return give_up(t, true, err);
    start_over(t);
    t->at[0] = 0;
    t->ranged = false;
    t->file->validator = sn_arena_strdup(t->arena, sn_download_validator(request));
    if (size >= 0)
        return check_size(t, t->file->size = size, err);
    if (t->job->size < 0 && !*t->job->sha256.hex && !sn_http_header(request, "Transfer-Encoding"))
        return sn_fail(err, SN_ERR_CORRUPT,
                       "the server gives no length, so a part could pass for the whole; give a "
                       "\"size\" or \"sha256\"");
    return SN_OK;
}

static sn_status accept_range(transfer *t, sn_request *request, sn_error *err)
{
    const char *range = sn_http_header(request, "Content-Range"),
               *validator = sn_download_validator(request);
    const char *slash = range ? strchr(range, '/') : NULL;
    int64_t size = slash ? strtoll(slash + 1, NULL, 10) : 0;

    if (size <= 0 ||
        strtoll(range + strcspn(range, "0123456789"), NULL, 10) != t->at[request->index])
        return give_up(t, true, err);
    SN_TRY(check_size(t, size, err));
    if (!t->ranged && !t->origin) {
        t->file->size = size;
        t->file->validator = sn_arena_strdup(t->arena, validator);
    }
    /* With a hash to judge by, mirrors that tag one file differently do no harm. */
    if (size != t->file->size ||
        (!*t->job->sha256.hex && strcmp(validator, t->file->validator) != 0))
        return give_up(t, false, err);
    if (!can_join(t) && size > PIECE)
        return give_up(t, true, err);
    t->ranged = can_join(t);
    if (!t->shortcut && strcmp(request->answered_by, request->to.url) != 0)
        t->shortcut = sn_arena_strdup(t->arena, request->answered_by);
    return SN_OK;
}

static sn_status accept_reply(sn_request *request, sn_error *err)
{
    transfer *t = request->user;
    const char *encoding = sn_http_header(request, "Content-Encoding");

    if (encoding && strcasecmp(encoding, "identity") != 0 && !*t->job->sha256.hex &&
        !strstr(sn_path_name(request->to.name), "gz"))
        return sn_fail(err, SN_ERR_CORRUPT, "the server sends it as %.20s, though asked not to",
                       encoding);
    return request->code == 206 ? accept_range(t, request, err) : accept_whole(t, request, err);
}

static bool is_web_page(const sn_request *request, const char *bytes, size_t size)
{
    const char *type = sn_http_header(request, "Content-Type");
    char start[64] = "";
    const char *text = memcpy(start, bytes, MIN(size, sizeof start - 1));

    text += strspn(text, " \t\r\n");
    return !strstr(sn_path_name(request->to.name), ".htm") &&
           (!strncasecmp(text, "<!doctype html", 14) || !strncasecmp(text, "<html", 5) ||
            (*text == '<' && type && !strncasecmp(type, "text/html", 9)));
}

static sn_status receive(sn_request *request, const void *bytes, size_t size, sn_error *err)
{
    transfer *t = request->user;
    int64_t *at = &t->at[request->index];
    int64_t end = request->code == 206 ? end_of(t, request->index) : t->file->size;

    if (!*at && !*t->job->sha256.hex && is_web_page(request, bytes, size))
        return sn_fail(err, SN_ERR_DENIED,
                       "the reply is a web page, perhaps for logging in, and not the file");
    if (end >= 0 && *at + (int64_t)size > end)
        return request->code == 206
                   ? give_up(t, true, err)
                   : sn_fail(err, SN_ERR_CORRUPT, "it has more than its %" PRId64 " bytes", end);
    SN_TRY(sn_partial_write(t->file, *at, bytes, size, err));
    *at += (int64_t)size;
    request->advanced = request->code == 206 && t->ranged;
    report(t, (int64_t)size);
    return SN_OK;
}

static sn_status finish(sn_request *request, sn_error *err)
{
    transfer *t = request->user;
    int64_t end = request->code == 206 ? end_of(t, request->index) : t->file->size;

    if (t->at[request->index] < end)
        return sn_fail(err, SN_ERR_OUTAGE, "the reply ended after %" PRId64 " of %" PRId64 " bytes",
                       t->at[request->index], t->file->size);
    while (t->hashing + 1 < t->count && t->at[t->hashing] == end_of(t, t->hashing))
        t->hashing++;
    return sn_partial_advance(t->file, t->at[t->hashing], err);
}

static bool next_piece(void *user, sn_request *request)
{
    static const sn_sink sink = {prepare, accept_reply, receive};
    transfer *t = user;
    int64_t start = t->origin + (int64_t)t->count * PIECE;

    if (t->count && (!t->ranged || start >= t->file->size))
        return false;
    *request = (sn_request){.to = t->job->from,
                            .shortcut = t->shortcut,
                            .pinned = *t->job->sha256.hex,
                            .sink = &sink,
                            .finish = finish,
                            .user = t,
                            .index = t->count,
                            .arena = request->arena};
    *SN_PUSH(t->arena, t->at, t->count) = start;
    return true;
}

static sn_status check_object(const sn_object *got, const sn_download *job, sn_error *err)
{
    if (*job->sha256.hex && !sn_digest_equal(&got->sha256, &job->sha256))
        return sn_fail(err, SN_ERR_CORRUPT, "%s: its SHA-256 is %s, and should be %s",
                       job->from.name, got->sha256.hex, job->sha256.hex);
    if (job->size >= 0 && got->size != job->size)
        return sn_fail(err, SN_ERR_CORRUPT,
                       "%s: it has %" PRId64 " bytes, and should have %" PRId64, job->from.name,
                       got->size, job->size);
    return SN_OK;
}

/* Sets `t->changed` if another attempt from the start may fare better. */
static sn_status attempt(sn_object *out, transfer *t, sn_error *err)
{
    sn_status st;

    t->at = NULL;
    t->count = 0;
    t->ranged = t->changed = false;
    t->shortcut = NULL;
    if ((st = sn_http_send_all(t->net, next_piece, t, err))) {
        /* An empty file has no first byte to ask for, and a shorter one no longer has the next. */
        if (st == SN_ERR_FAILED && !t->whole && strstr(err->message, "HTTP 416"))
            t->whole = t->changed = true;
        return st;
    }
    *out = sn_partial_object(t->file);
    t->changed = (st = check_object(out, t->job, err)) != SN_OK;
    if (st && !t->origin && sn_net_report(t->net, t->job->from.name, err->message))
        sn_net_note(t->net, "%s; trying again", err->message);
    return st;
}

static sn_status from_server(sn_object *out, transfer *t, sn_store *store, sn_error *err)
{
    sn_status st = SN_OK;

    t->origin = t->file->hashed;
    report(t, t->origin);
    for (int i = 0; i < ATTEMPTS && (st = attempt(out, t, err)) && t->changed; i++)
        start_over(t);
    t->job->validator = t->file->validator;
    if (!st)
        return sn_partial_finish(t->file, store, err);
    sn_partial_leave(t->file, st == SN_ERR_OUTAGE && can_join(t));
    sn_net_count(t->net, -t->counted, -t->expected);
    return st;
}

sn_status sn_download_run(sn_object *out, sn_download *download, sn_arena *arena, sn_store *store,
                          sn_net *net, sn_error *err)
{
    const char *name = *download->sha256.hex ? download->sha256.hex : download->from.url;
    transfer t = {download, arena, net};
    sn_digest key;

    download->validator = "";
    if (!download->from.url) {
        SN_TRY(sn_store_scratch(&name, arena, store, err));
        SN_TRY(sn_file_copy(download->from.path, name, 0444, false, err));
        SN_TRY(sn_file_measure(out, name, err));
        SN_TRY(check_object(out, download, err));
        sn_net_count(net, out->size, out->size);
        return sn_store_adopt(store, name, &out->sha256, err);
    }
    key = sn_digest_of(name, strlen(name));
    if (!sn_store_lock(store, arena, &key, false)) {
        sn_net_note(net, "waiting for another download of %s", download->from.name);
        sn_store_lock(store, arena, &key, true);
    }
    if (*download->sha256.hex && !sn_store_check(store, &download->sha256, NULL)) {
        SN_TRY(sn_memo_measure(out, NULL, sn_store_memo(store),
                               sn_store_path(arena, store, &download->sha256), err));
        return check_object(out, download, err);
    }
    SN_TRY(sn_partial_open(&t.file, arena, store, &key, download->size, err));
    return from_server(out, &t, store, err);
}
