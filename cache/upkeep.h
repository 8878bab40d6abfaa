/* Keeping the store sound and bounded. Builds may be running meanwhile. */
#pragma once

#include "cache/store.h"

typedef struct sn_tally {
    size_t objects;
    int64_t bytes;
} sn_tally;

sn_tally sn_store_tally(sn_store *store);

/* Reads every object again, and removes those that are damaged. `damage` gets a line for each. */
sn_status sn_store_audit(sn_tally *checked, sn_words *damage, sn_arena *arena, sn_store *store,
                         int threads, sn_error *err);

typedef struct sn_bounds {
    int64_t bytes, seconds; /* -1 for no bound */
    bool dry_run;
} sn_bounds;

/*
 * Removes what has gone unused for longer than allowed, and then the least recently used until the
 * rest fits. An object that an output folder shares counts as in use now. What a running build
 * holds always stays.
 */
sn_status sn_store_trim(sn_tally *removed, sn_tally *kept, sn_store *store, sn_bounds bounds,
                        sn_error *err);
