/* Bringing one file into the store: in parallel ranges, resumed where that is safe, and checked. */
#pragma once

#include "cache/http.h"
#include "cache/store.h"

typedef struct sn_download {
    sn_address from;
    sn_digest sha256;      /* none if it is not known */
    int64_t size;          /* -1 if it is not known */
    const char *validator; /* set to what the server tells this version by; "" if nothing */
} sn_download;

/* Bytes that differ from the size or hash are SN_ERR_CORRUPT, and never reach the store. */
sn_status sn_download_run(sn_object *out, sn_download *download, sn_arena *arena, sn_store *store,
                          sn_net *net, sn_error *err);

/* A reply's strong ETag, or else its Last-Modified, or else "". */
const char *sn_download_validator(const sn_request *request);
