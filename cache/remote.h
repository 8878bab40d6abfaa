/* Remotes: places that hold objects by SHA-256, and a record for each artifact by recipe key. */
#pragma once

#include "cache/net.h"
#include "cache/record.h"

/* The remotes of one run, in the order in which they are tried. Threads may share them. */
typedef struct sn_remotes sn_remotes;

/* Opens no connection. Relative paths among `urls` start at `folder`. */
sn_status sn_remotes_open(sn_remotes **out, sn_arena *arena, sn_store *store, sn_net *net,
                          sn_words urls, const char *folder, sn_error *err);

/*
 * The first remote's record of the recipe. Without one the status is SN_ERR_NOT_FOUND if every
 * remote said that it has none, and else that of the first which could not say. Each remote's
 * trouble is noted once a run, and one that is down is not asked again.
 */
sn_status sn_remotes_find(sn_record *out, sn_arena *arena, sn_remotes *remotes,
                          const sn_digest *recipe, sn_error *err);

/* Brings a file, or a folder and its members, into the store, unless it is there. Fails alike. */
sn_status sn_remotes_fetch(sn_remotes *remotes, const sn_object *object, sn_error *err);
