/* Remotes: places that hold objects by SHA-256, and a record for each artifact by recipe key. */
#pragma once

#include "cache/net.h"
#include "cache/record.h"

/* The remotes of one run, in the order in which they are tried. Threads may share them. */
typedef struct sn_remotes {
    sn_store *store;
    sn_net *net;
    sn_words urls; /* or absolute paths */
} sn_remotes;

/* Adds one, and opens no connection. A relative path starts at `folder`. */
sn_status sn_remotes_add(sn_remotes *remotes, sn_arena *arena, const char *url, const char *folder,
                         sn_error *err);

/*
 * The first remote's record of the recipe, whose `origin` is that remote, redacted. Without one the
 * status is SN_ERR_NOT_FOUND if every remote said that it has none, and else that of the first
 * which could not say. One that is down or shut is not asked again.
 */
sn_status sn_remotes_find(sn_record *out, sn_arena *arena, const sn_remotes *remotes,
                          const sn_digest *recipe, sn_error *err);

/* Brings a file, or a folder and its members, into the store, unless it is there. Fails alike. */
sn_status sn_remotes_fetch(const sn_remotes *remotes, const sn_object *object, sn_error *err);

/* Where things lie inside a remote. */
const char *sn_remote_object_name(sn_arena *arena, const sn_digest *sha256);
const char *sn_remote_record_name(sn_arena *arena, const sn_digest *recipe);
const char *sn_remote_record_text(sn_arena *arena, const sn_record *record);
