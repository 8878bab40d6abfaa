/*
 * A download that is not yet whole, in the store's partial/ folder. A note beside it says how far
 * it is good, so that a later process can go on from there. Hold the lock on its key.
 */
#pragma once

#include "cache/store.h"

typedef struct sn_partial {
    int64_t size;          /* of the whole; -1 until it is known */
    const char *validator; /* of the reply that it began with */
    int64_t hashed;        /* all before this has come, and is in the hash */
    int64_t noted;
    sn_hasher hasher;
    const char *path, *note;
    int fd;
} sn_partial;

/* Takes up what an earlier process left, if that is sound and fits `size`, which may be -1. */
sn_status sn_partial_open(sn_partial **out, sn_arena *arena, sn_store *store, const sn_digest *key,
                          int64_t size, sn_error *err);
void sn_partial_reset(sn_partial *file, int64_t size);

sn_status sn_partial_write(sn_partial *file, int64_t at, const void *bytes, size_t size,
                           sn_error *err);
/* Says that all before `end` has been written. */
sn_status sn_partial_advance(sn_partial *file, int64_t end, sn_error *err);
sn_object sn_partial_object(const sn_partial *file);

/* One of these ends it: into the store, or else kept for later or removed. */
sn_status sn_partial_finish(sn_partial *file, sn_store *store, sn_error *err);
void sn_partial_leave(sn_partial *file, bool keep);
