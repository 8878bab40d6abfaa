/*
 * A heat times several packages against a base, in a worker process. A kernel that faults or hangs
 * takes only that process with it, and another goes on from the next package.
 */
#pragma once

#include "builders/build.h"
#include "runtime/base/buf.h"

typedef struct sn_entrant {
    const char *fault;
    double base, seconds; /* of the base just before it, and its own */
    double spent;
    bool settled, cached;
    sn_digest key; /* names its timing in the store's database */
} sn_entrant;

typedef struct sn_heat {
    sn_build *build;
    int device;
    const char *folder; /* has base.snp, and gets N.snp for entrant N */
    sn_entrant *entrants;
    size_t count;
    /* Compiles an entrant, and writes it at `path` unless that is NULL. Threads call it at once,
     * while others are timed. */
    sn_status (*prepare)(void *user, size_t index, const char *path, sn_arena *scratch,
                         sn_error *err);
    void (*settled)(void *user, size_t index);
    void *user;
    bool afresh; /* takes no timing from the store */
} sn_heat;

/* Settles every entrant. It fails only if the base itself cannot run. */
sn_status sn_heat_run(sn_heat *heat, sn_arena *arena, sn_error *err);

/* The worker's side. It says a line for each of the packages, which need not exist yet. */
sn_status sn_heat_work(int device, const char *folder, sn_words numbers,
                       void (*say)(const char *line), sn_error *err);
