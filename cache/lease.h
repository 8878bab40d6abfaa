/*
 * A process's folder under the store's scratch/: its unfinished files, and the list of objects that
 * it relies on. A lock that the kernel releases tells a live lease from a dead one.
 */
#pragma once

#include "cache/digest.h"
#include "runtime/base/map.h"

typedef struct sn_lease {
    const char *folder;
    int pins; /* the list, locked for as long as the lease lasts */
    int gate; /* locked by gc alone while it deletes, and by all others to add a pin */
} sn_lease;

/* The lease ends, and its folder goes, with the arena. */
sn_status sn_lease_take(sn_lease **out, sn_arena *arena, const char *root, sn_error *err);
/* One thread at a time. */
void sn_lease_pin(sn_lease *lease, const sn_digest *sha256);

/* Removes dead leases. If `pinned` is not NULL it gets a key for each live pin. */
void sn_lease_sweep(sn_map *pinned, sn_arena *arena, const char *root);
/* Keeps every process from adding a pin until the arena is freed. */
sn_status sn_lease_bar(sn_arena *arena, const char *root, sn_error *err);

/* Opens a file only to lock it, until the arena is freed. Negative on failure, with errno set. */
int sn_lock_open(sn_arena *arena, const char *path);
