/* Stamps: what each file of an output folder was when it was put there, so one stat can vouch. */
#pragma once

#include "cache/store.h"
#include "runtime/base/map.h"

typedef struct sn_stamp {
    const char *file;  /* inside the folder */
    int64_t signature; /* sn_tree_signature */
    sn_digest recipe;
    sn_object object;
    bool compiled; /* here; else it was fetched */
    const char *compiler;
    bool intact; /* when it was read, the file still had the signature */
} sn_stamp;

/* Maps each stamped file of the absolute `folder`, which is open as `at`, to its sn_stamp. */
sn_map sn_stamps_read(sn_arena *arena, sn_store *store, int at, const char *folder);

/* These take effect when the store closes. */
void sn_stamp_write(sn_store *store, const char *folder, const sn_stamp *stamp, const char *stem,
                    const char *version);
void sn_stamp_drop(sn_store *store, const char *folder, const char *file);
/* Drops the stamps of folders that are gone. */
void sn_stamps_trim(sn_arena *arena, sn_store *store);
