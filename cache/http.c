#include "cache/http.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "cache/curl.h"
#include "cache/url.h"
#include "runtime/base/clock.h"

enum { MAX_FLIGHTS = 32, MAX_REDIRECTS = 10, RETRIES = 4, MAX_WAIT = 330, MAX_REPLY = 16 << 20 };

/* A request on its way, through however many redirects and attempts. */
typedef struct flight {
    sn_request request;
    sn_arena arena;
    const char *url; /* of this attempt */
    CURL *easy;      /* NULL while it waits for `due` */
    struct curl_slist *headers;
    double due;
    int failures, redirects;
    int64_t sent;
    bool accepted;
    sn_status status; /* from a callback, with its message in `err` */
    sn_error err;
    char detail[CURL_ERROR_SIZE];
} flight;

typedef struct batch {
    sn_net *net;
    CURLM *multi;
    flight *flights[MAX_FLIGHTS];
    size_t count;
    sn_request *result; /* where a lone request is copied when it ends */
} batch;

static size_t on_header(char *line, size_t one, size_t size, void *item)
{
    flight *f = item;
    sn_request *r = &f->request;
    char *copy = sn_arena_printf(r->arena, "%.*s", (int)size, line);

    copy[strcspn(copy, "\r\n")] = '\0';
    if (!strncmp(copy, "HTTP/", 5)) {
        r->code = strtol(copy + strcspn(copy, " "), NULL, 10);
        r->reply_headers = (sn_words){0};
    } else if (*copy) {
        sn_words_add(&r->reply_headers, r->arena, copy);
    }
    return one * size;
}

static bool is_success(const sn_request *r)
{
    return r->code / 100 == 2;
}

static sn_status accept_reply(flight *f)
{
    bool first = !f->accepted;

    f->accepted = true;
    return first && f->request.sink ? f->request.sink->accept(&f->request, &f->err) : SN_OK;
}

static size_t on_body(char *bytes, size_t one, size_t size, void *item)
{
    flight *f = item;
    sn_request *r = &f->request;

    if (r->sink && is_success(r)) {
        if (!(f->status = accept_reply(f)))
            f->status = r->sink->receive(r, bytes, size, &f->err);
    } else if (r->reply.size + size > MAX_REPLY) {
        f->status = sn_fail(&f->err, SN_ERR_CORRUPT, "the reply is over %d MB", MAX_REPLY >> 20);
    } else {
        sn_buf_add(&r->reply, bytes, size);
    }
    return f->status ? 0 : one * size;
}

/* Only bodies from files count as progress: the rest is small talk. */
static int on_seek(void *item, curl_off_t offset, int whence)
{
    flight *f = item;

    sn_net_count(f->request.net, f->request.text ? 0 : offset - f->sent, 0);
    f->sent = offset;
    return whence == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_FAIL;
}

static size_t on_read(char *bytes, size_t one, size_t room, void *item)
{
    flight *f = item;
    const sn_request *r = &f->request;
    ssize_t size = r->size - f->sent < (int64_t)room ? r->size - f->sent : (ssize_t)room;

    if (r->text) {
        memcpy(bytes, r->text + f->sent, (size_t)size);
    } else if (size && (size = pread(r->fd, bytes, (size_t)size, r->offset + f->sent)) <= 0) {
        f->status = sn_fail(&f->err, SN_ERR_IO, "cannot read the file to upload");
        return CURL_READFUNC_ABORT;
    }
    on_seek(f, f->sent + size, SEEK_SET);
    return one * (size_t)size;
}

static bool is_home(const flight *f, const char *url)
{
    sn_arena *arena = f->request.arena;

    return !strcmp(sn_url_origin(arena, url), sn_url_origin(arena, f->request.to.url));
}

static sn_status check_route(const flight *f, sn_error *err)
{
    const sn_request *r = &f->request;
    const char *origin = sn_url_origin(r->arena, f->url);
    const char *trouble = sn_net_trouble(r->net, origin);

    if (sn_net_offline(r->net))
        return sn_fail(err, SN_ERR_OUTAGE, "not here yet, and --offline forbids a connection");
    if (!sn_url_has_scheme(f->url, "http") && !sn_url_has_scheme(f->url, "https"))
        return sn_fail(err, SN_ERR_INVALID, "leads to %s, which is not http or https", origin);
    if (!r->pinned && !sn_url_is_private(f->url))
        return sn_fail(err, SN_ERR_DENIED,
                       "anybody on the way can change what %s sends; use https, or pin the hash "
                       "with \"sha256\" or a lock file",
                       origin);
    return trouble ? sn_fail(err, SN_ERR_OUTAGE, "%s", trouble) : SN_OK;
}

static sn_status make_headers(flight *f, sn_error *err)
{
    const sn_request *r = &f->request;
    sn_words lines = {0};

    sn_words_add(&lines, r->arena, "Accept-Encoding: identity");
    if (*r->range)
        sn_words_add(&lines, r->arena, sn_arena_printf(r->arena, "Range: bytes=%s", r->range));
    for (size_t i = 0; i < SN_COUNT(r->headers) && r->headers[i]; i++)
        sn_words_add(&lines, r->arena, r->headers[i]);
    if (r->to.service && r->to.service->sign && is_home(f, f->url))
        SN_TRY(r->to.service->sign(&lines, r->arena, r, f->url, err));
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];

        if (strpbrk(line, "\r\n"))
            return sn_fail(err, SN_ERR_INVALID, "the value for the header %.*s holds a line break",
                           (int)strcspn(line, ":"), line);
        f->headers = sn_curl.curl_slist_append(f->headers, line);
    }
    return SN_OK;
}

#define SET(option, value) sn_curl.curl_easy_setopt(f->easy, CURLOPT_##option, (value))

static sn_status take_off(batch *b, flight *f)
{
    sn_request *r = &f->request;

    r->code = 0;
    r->reply_headers = (sn_words){0};
    r->answered_by = f->url;
    r->advanced = f->accepted = false;
    sn_buf_free(&r->reply);
    f->detail[0] = '\0';
    f->status = SN_OK;
    on_seek(f, 0, SEEK_SET);
    if (r->sink)
        r->sink->prepare(r);
    SN_TRY(check_route(f, &f->err));
    SN_TRY(make_headers(f, &f->err));
    if (!(f->easy = sn_curl_prepare(r, f->url)))
        return sn_fail_memory(&f->err);
    if (!r->to.service && is_home(f, f->url) && sn_url_is_private(f->url))
        SET(NETRC, (long)CURL_NETRC_OPTIONAL);
    SET(HTTPHEADER, f->headers);
    SET(ERRORBUFFER, f->detail);
    SET(HEADERFUNCTION, on_header);
    SET(HEADERDATA, f);
    SET(WRITEFUNCTION, on_body);
    SET(WRITEDATA, f);
    SET(READFUNCTION, on_read);
    SET(READDATA, f);
    SET(SEEKFUNCTION, on_seek);
    SET(SEEKDATA, f);
    sn_curl.curl_multi_add_handle(b->multi, f->easy);
    return SN_OK;
}

static void end_attempt(batch *b, flight *f)
{
    if (f->easy)
        sn_curl.curl_multi_remove_handle(b->multi, f->easy);
    sn_curl.curl_easy_cleanup(f->easy);
    sn_curl.curl_slist_free_all(f->headers);
    f->easy = NULL;
    f->headers = NULL;
}

/* Sets the time of the next attempt, unless there have been enough. */
static bool schedule_retry(flight *f)
{
    sn_request *r = &f->request;
    const char *limit = sn_env("SN_RETRIES");
    double asked = sn_curl_asked_wait(r), wait;
    unsigned char jitter = 0;

    f->failures = r->advanced ? 0 : f->failures + 1;
    if (f->failures > (limit ? strtol(limit, NULL, 10) : RETRIES))
        return false;
    if (asked > MAX_WAIT) {
        sn_error_append(&f->err, "; it asks for a wait of %.0f s", asked);
        return false;
    }
    getentropy(&jitter, 1);
    wait = f->failures ? fmin(ldexp(0.1, f->failures), 30) * (0.75 + jitter / 512.0) : 0;
    if (asked > 2)
        sn_net_note(r->net, "%s asks for a wait of %.0f s", r->to.name, asked);
    f->due = sn_clock() + asked + wait;
    return true;
}

typedef enum outcome { ENDED, REDIRECTED, RETRIED } outcome;

/* Leaves the status of a request that has ENDED in `f->status`. */
static outcome judge(flight *f, CURLcode result)
{
    sn_request *r = &f->request;
    char *target = NULL;
    bool again;

    if (!result)
        sn_curl.curl_easy_getinfo(f->easy, CURLINFO_REDIRECT_URL, &target);
    if (target && !(r->stay && !is_home(f, target))) {
        f->url = sn_arena_strdup(r->arena, target);
        if (++f->redirects <= MAX_REDIRECTS)
            return REDIRECTED;
        f->status = sn_fail(&f->err, SN_ERR_FAILED, "too many redirects");
    } else if (!result && (target || is_success(r))) {
        if (!(f->status = accept_reply(f)) && r->finish)
            f->status = r->finish(r, &f->err);
    }
    again = f->status == SN_ERR_OUTAGE;
    if (!f->status && (result || !(target || is_success(r)))) {
        f->status = sn_curl_failure(&again, f->easy, result, f->detail, r, &f->err);
        /* A signed link may have expired, so ask the way again. */
        again |= r->shortcut && f->url == r->shortcut;
    }
    if (again && schedule_retry(f))
        return RETRIED;
    /* Spares every other file on a host that never answers the same round of attempts. */
    if (f->status == SN_ERR_OUTAGE && !r->code && !f->sent && result != CURLE_GOT_NOTHING)
        sn_net_report(r->net, sn_url_origin(r->arena, f->url), f->err.message);
    return ENDED;
}

/* Removes the flight from the batch, and yields its status. */
static sn_status land(batch *b, size_t index, sn_error *err)
{
    flight *f = b->flights[index];
    sn_request *r = &f->request;
    sn_status st = f->status;

    end_attempt(b, f);
    if (st) {
        for (char *c = f->err.message; *c; c++) /* some of it is the server's words */
            *c = iscntrl((unsigned char)*c) ? ' ' : *c;
        sn_error_set(err, st, "%s: %s", r->to.name, f->err.message);
    }
    if (b->result) {
        *b->result = *r;
        b->result->reply.data = SN_NEW(r->arena, char, r->reply.size + 1);
        memcpy(b->result->reply.data, sn_buf_text(&r->reply), r->reply.size);
    }
    sn_buf_free(&r->reply);
    sn_arena_free(&f->arena);
    b->flights[index] = b->flights[--b->count];
    free(f);
    if (b->count)
        sn_net_repay(b->net);
    return st;
}

static void board(batch *b, bool (*next)(void *, sn_request *), void *user)
{
    while (b->count < MAX_FLIGHTS && (!b->count || sn_net_borrow(b->net))) {
        flight *f = memset(sn_realloc(NULL, sizeof *f), 0, sizeof *f);

        f->request.arena = &f->arena;
        if (!next(user, &f->request)) {
            free(f);
            if (b->count)
                sn_net_repay(b->net);
            return;
        }
        f->request.net = b->net;
        f->url = f->request.shortcut ? f->request.shortcut : f->request.to.url;
        b->flights[b->count++] = f;
    }
}

/* Starts the attempts that are due, and lowers `wait` to the time until the next one. */
static sn_status start_due(double *wait, batch *b, sn_error *err)
{
    for (size_t i = 0; i < b->count; i++) {
        flight *f = b->flights[i];

        if (f->easy)
            continue;
        if (f->due > sn_clock())
            *wait = fmin(*wait, fmax(f->due - sn_clock(), 0));
        else if ((f->status = take_off(b, f)))
            return land(b, i, err);
    }
    return SN_OK;
}

static sn_status collect(batch *b, sn_error *err)
{
    CURLMsg *done;

    for (int left; (done = sn_curl.curl_multi_info_read(b->multi, &left));) {
        size_t i = 0;
        outcome result;
        flight *f;

        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): one that has landed sends no message */
        while (b->flights[i]->easy != done->easy_handle)
            i++;
        f = b->flights[i];
        result = judge(f, done->data.result);
        end_attempt(b, f);
        if (result == RETRIED) {
            f->url = f->request.to.url;
            f->redirects = 0;
        } else if (result == ENDED) {
            SN_TRY(land(b, i, err));
        }
    }
    return SN_OK;
}

static sn_status run(batch *b, bool (*next)(void *, sn_request *), void *user, sn_error *err)
{
    sn_status st = SN_OK;
    int running;

    SN_TRY(sn_curl_take(&b->multi, b->net, err));
    while (!st && (board(b, next, user), b->count)) {
        double wait = 1;

        if ((st = start_due(&wait, b, err)))
            break;
        sn_curl.curl_multi_poll(b->multi, NULL, 0, (int)ceil(wait * 1000), NULL);
        sn_curl.curl_multi_perform(b->multi, &running);
        st = collect(b, err);
    }
    while (b->count)
        land(b, 0, NULL);
    sn_curl_give_back(b->net, b->multi);
    return st;
}

sn_status sn_http_send_all(sn_net *net, bool (*next)(void *user, sn_request *request), void *user,
                           sn_error *err)
{
    return run(&(batch){.net = net}, next, user, err);
}

static bool next_once(void *user, sn_request *request)
{
    sn_request **pending = user;

    if (!*pending)
        return false;
    *request = **pending;
    *pending = NULL;
    return true;
}

sn_status sn_http_send(sn_net *net, sn_arena *arena, sn_request *request, sn_error *err)
{
    sn_request *pending = request;

    request->arena = arena;
    request->reply = (sn_buf){0};
    if (request->text)
        request->size = (int64_t)strlen(request->text);
    return run(&(batch){.net = net, .result = request}, next_once, &pending, err);
}
