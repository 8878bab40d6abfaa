/* One HTTP request and its reply. */
#pragma once

#include "cache/net.h"
#include "runtime/base/buf.h"
#include "runtime/base/words.h"

typedef struct sn_request sn_request;

/* What sets a service apart from a plain web server. Every member may be NULL. */
typedef struct sn_service {
    /* Adds credentials to one attempt. It is never called for a redirect to another origin. */
    sn_status (*sign)(sn_words *headers, sn_arena *arena, const sn_request *request,
                      const char *url, sn_error *err);
    /* Adds the service's own reason to the message for an error reply. */
    void (*explain)(sn_request *request, sn_error *err);
    const char *ca_variable, *stall_variable; /* its own names for these settings */
} sn_service;

/* Where a file is. */
typedef struct sn_address {
    const char *name; /* as messages call it: no secrets */
    const char *url;  /* http or https, or else NULL */
    const char *path; /* on this machine, when there is no URL */
    const sn_service *service;
} sn_address;

/* Takes a successful reply's body in place of `reply`. A hook's SN_ERR_OUTAGE is retried. */
typedef struct sn_sink {
    void (*prepare)(sn_request *request); /* before each attempt; may set `range` */
    sn_status (*accept)(sn_request *request, sn_error *err); /* once the headers are in */
    sn_status (*receive)(sn_request *request, const void *bytes, size_t size, sn_error *err);
} sn_sink;

struct sn_request {
    const char *method; /* NULL for GET */
    sn_address to;
    const char *shortcut;   /* where `to` redirected a moment ago; tried first */
    const char *headers[3]; /* "Name: value" */
    char range[48];
    bool pinned; /* the caller knows the reply's hash, so plain http will do */
    bool stay;   /* a redirect to another origin is the reply, and is not followed */

    /* The body: `text`, which only sn_http_send takes, or `size` bytes of `fd` from `offset`. */
    const char *text;
    int fd;
    int64_t offset, size;
    const char *sha256; /* of a body from a file, if known */

    const sn_sink *sink;
    /* Judges a reply that has arrived whole. SN_ERR_OUTAGE is retried. */
    sn_status (*finish)(sn_request *request, sn_error *err);
    void *user;
    size_t index;
    bool advanced; /* set by a sink that kept something, so that the attempt is not counted */

    /* Filled in by sending. They last as long as `arena`. */
    sn_net *net;
    sn_arena *arena;
    long code;
    const char *answered_by; /* the URL after redirects */
    sn_words reply_headers;
    sn_buf reply;
};

/* The value of a reply's header, or NULL. */
const char *sn_http_header(const sn_request *request, const char *name);
/* The same as a count, or -1. */
int64_t sn_http_number(const sn_request *request, const char *name);
