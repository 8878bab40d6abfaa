#include "cache/curl.h"

#include <stdlib.h>
#include <string.h>

#include "cache/url.h"

enum { STALL_SECONDS = 30, CONNECT_SECONDS = 10, KEPT_CONNECTIONS = 40, BUFFER = 256 * 1024 };

struct sn_curl sn_curl;

static void start(void)
{
    sn_curl.curl_global_init(CURL_GLOBAL_DEFAULT);
}

static void close_session(void *multi)
{
    sn_curl.curl_multi_cleanup(multi);
}

sn_status sn_curl_take(CURLM **out, sn_net *net, sn_error *err)
{
    static const char *const names[] = {SN_CURL_FUNCTIONS(SN_LIBRARY_NAME) NULL};
    static sn_library library = {"libcurl.so.4", "libcurl4", names, &sn_curl, start};

    SN_TRY(sn_library_load(&library, err));
    if ((*out = sn_net_take_session(net)))
        return SN_OK;
    if (!(*out = sn_curl.curl_multi_init()))
        return sn_fail_memory(err);
    sn_curl.curl_multi_setopt(*out, CURLMOPT_MAXCONNECTS, (long)KEPT_CONNECTIONS);
    return SN_OK;
}

void sn_curl_give_back(sn_net *net, CURLM *multi)
{
    sn_net_keep_session(net, multi, close_session);
}

#define SET(option, value) sn_curl.curl_easy_setopt(easy, CURLOPT_##option, (value))

static void set_patience(CURL *easy, const sn_service *service)
{
    const char *given = sn_env("SN_STALL_SECONDS", service ? service->stall_variable : NULL);
    long stall = given ? strtol(given, NULL, 10) : 0;

    SET(LOW_SPEED_LIMIT, 1L);
    SET(LOW_SPEED_TIME, stall > 0 ? stall : STALL_SECONDS);
    SET(CONNECTTIMEOUT, stall > 0 ? stall : CONNECT_SECONDS);
}

/* libcurl itself reads none of these variables. */
static void set_trust(CURL *easy, const sn_service *service)
{
    const char *file = service ? sn_env(service->ca_variable) : NULL;
    const char *folder = sn_env("SSL_CERT_DIR");

    if (file || (file = sn_env("SN_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")))
        SET(CAINFO, file);
    if (folder)
        SET(CAPATH, folder);
}

CURL *sn_curl_prepare(const sn_request *request, const char *url)
{
    const char *method = request->method ? request->method : "GET";
    CURL *easy = sn_curl.curl_easy_init();

    if (!easy)
        return NULL;
    SET(URL, sn_url_escape(request->arena, url, "%:/?#[]@!$&'()*+,;="));
    SET(NOSIGNAL, 1L);
    SET(USERAGENT, "sn-build/" SN_VERSION);
    /* HTTP/2 would put every range on one connection, and so under one connection's limit. */
    SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    SET(SUPPRESS_CONNECT_HEADERS, 1L);
    SET(BUFFERSIZE, (long)BUFFER);
    set_patience(easy, request->to.service);
    set_trust(easy, request->to.service);
    if (!strcmp(method, "HEAD")) {
        SET(NOBODY, 1L);
    } else if (strcmp(method, "GET") != 0) {
        SET(UPLOAD, 1L);
        SET(CUSTOMREQUEST, method);
        SET(INFILESIZE_LARGE, (curl_off_t)request->size);
        SET(UPLOAD_BUFFERSIZE, (long)BUFFER);
    }
    return easy;
}

static sn_status reply_failure(bool *again, sn_request *request, sn_error *err)
{
    const sn_service *service = request->to.service;
    long code = request->code;
    sn_status st = SN_ERR_FAILED;
    const char *meaning = "refused";

    if (code == 404 || code == 410) {
        st = SN_ERR_NOT_FOUND;
        meaning = "not found";
    } else if (code == 401 || code == 403 || code == 407) {
        st = SN_ERR_DENIED;
        meaning = "access denied";
    } else if (code == 408 || code == 429 || (code >= 500 && code != 501 && code != 507)) {
        st = SN_ERR_OUTAGE;
        meaning = "unavailable";
    }
    *again = st == SN_ERR_OUTAGE;
    sn_error_set(err, st, "%s (HTTP %ld)", meaning, code);
    if (service && service->explain)
        service->explain(request, err);
    return st;
}

sn_status sn_curl_failure(bool *again, CURL *easy, CURLcode result, const char *detail,
                          sn_request *request, sn_error *err)
{
    long proxy = 0;

    *again = false;
    if (!result)
        return reply_failure(again, request, err);
    sn_curl.curl_easy_getinfo(easy, CURLINFO_HTTP_CONNECTCODE, &proxy);
    if (proxy == 403 || proxy == 407)
        return sn_fail(err, SN_ERR_DENIED, "the proxy denied access (HTTP %ld)", proxy);
    /* The detail of a malformed proxy setting quotes it, password and all. */
    if (!*detail || strstr(detail, "://") || strchr(detail, '@'))
        detail = sn_curl.curl_easy_strerror(result);
    if (result == CURLE_URL_MALFORMAT)
        return sn_fail(err, SN_ERR_INVALID,
                       "%s; a space, or a / ? or # in a password, must be percent-encoded", detail);
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
        return sn_fail(err, SN_ERR_OUTAGE, "%s; for a private CA, set SN_CA_BUNDLE to its file",
                       detail);
    *again = true;
    return sn_fail(err, SN_ERR_OUTAGE, "%s%s",
                   result == CURLE_OPERATION_TIMEDOUT ? "stalled: " : "", detail);
}

double sn_curl_asked_wait(const sn_request *request)
{
    const char *quota = request->code == 429 ? sn_http_header(request, "RateLimit") : NULL;
    const char *date = sn_http_header(request, "Retry-After");
    int64_t seconds = sn_http_number(request, "Retry-After");

    if (quota && (quota = strstr(quota, ";t=")))
        seconds = strtol(quota + 3, NULL, 10);
    else if (date && seconds < 0)
        seconds = sn_curl.curl_getdate(date, NULL) - time(NULL);
    return seconds > 0 ? (double)seconds : 0;
}
