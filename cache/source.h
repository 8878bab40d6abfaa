/*
 * Files that a manifest names by URL: weights, configs, `url` models and `prebuilt` artifacts. The
 * store remembers what each URL gave, so asking again opens no connection. Threads may call these.
 */
#pragma once

#include "cache/net.h"
#include "cache/store.h"

typedef struct sn_source {
    const char *url; /* of any scheme, or a path */
    const char
        *version;     /* the manifest's; under a new one the server is asked whether it changed */
    sn_digest sha256; /* if none, what comes first is pinned for this version */
    int64_t size;     /* -1 if not known */
} sn_source;

/* What the URL gave under this version, whether or not the store still has it. */
sn_status sn_source_recall(sn_object *out, sn_arena *arena, sn_store *store,
                           const sn_source *source, sn_error *err);

/* Whether the URL's server says the file's hash and size, which it then gives with no download. */
bool sn_source_ask(sn_object *out, sn_arena *arena, sn_net *net, const char *url);

/* Puts the file in the store, and downloads it only if need be. */
sn_status sn_source_get(sn_object *out, sn_store *store, sn_net *net, const sn_source *source,
                        sn_error *err);
