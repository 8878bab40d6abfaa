/*
 * HTTP requests on libcurl's multi interface, with redirects, retries and stall time-outs. Failures
 * are SN_ERR_NOT_FOUND, SN_ERR_DENIED, SN_ERR_OUTAGE or another, and name the redacted URL.
 */
#pragma once

#include "cache/request.h"

sn_status sn_http_send(sn_net *net, sn_arena *arena, sn_request *request, sn_error *err);

/*
 * Runs requests side by side on the calling thread, and stops at the first that fails for good.
 * `next` fills a zeroed request, whose `arena` lasts until it is done, or says that it has none
 * for now. It is asked again for as long as any is running.
 */
sn_status sn_http_send_all(sn_net *net, bool (*next)(void *user, sn_request *request), void *user,
                           sn_error *err);
