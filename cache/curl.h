/* libcurl, loaded on first use, and the settings that every request shares. */
#pragma once

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "cache/library.h"
#include "cache/request.h"

#define SN_CURL_FUNCTIONS(X)                                                                       \
    X(curl_global_init)                                                                            \
    X(curl_getdate)                                                                                \
    X(curl_slist_append)                                                                           \
    X(curl_slist_free_all)                                                                         \
    X(curl_easy_init)                                                                              \
    X(curl_easy_cleanup)                                                                           \
    X(curl_easy_setopt)                                                                            \
    X(curl_easy_getinfo)                                                                           \
    X(curl_easy_strerror)                                                                          \
    X(curl_multi_init)                                                                             \
    X(curl_multi_cleanup)                                                                          \
    X(curl_multi_setopt)                                                                           \
    X(curl_multi_add_handle)                                                                       \
    X(curl_multi_remove_handle)                                                                    \
    X(curl_multi_perform)                                                                          \
    X(curl_multi_poll)                                                                             \
    X(curl_multi_info_read)

extern struct sn_curl {
    SN_CURL_FUNCTIONS(SN_LIBRARY_MEMBER)
} sn_curl;

/* A multi handle with the connections that its last user left open. Give it back when done. */
sn_status sn_curl_take(CURLM **out, sn_net *net, sn_error *err);
void sn_curl_give_back(sn_net *net, CURLM *multi);

/* A handle for one attempt at `request`, aimed at `url`, with all but its headers and callbacks. */
CURL *sn_curl_prepare(const sn_request *request, const char *url);

/*
 * Describes an attempt that ended with `result`, or with an error reply. `detail` is libcurl's
 * error buffer. `again` says whether another attempt may fare better.
 */
sn_status sn_curl_failure(bool *again, CURL *easy, CURLcode result, const char *detail,
                          sn_request *request, sn_error *err);

/* How many seconds the reply asks its client to wait; 0 if it does not say. */
double sn_curl_asked_wait(const sn_request *request);
