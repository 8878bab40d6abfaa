/*
 * The content store: read-only files named by SHA-256. Threads and processes may share one. An
 * object that this process has added or checked is safe from gc until the store is closed.
 */
#pragma once

#include "cache/digest.h"
#include "runtime/base/buf.h"
#include "runtime/base/words.h"

typedef struct sn_store sn_store;

/*
 * `root` may be NULL for the default. The store closes with the arena. Nothing is created until
 * something is written, and with `read_only` nothing is.
 */
sn_status sn_store_open(sn_store **out, sn_arena *arena, const char *root, bool read_only,
                        sn_error *err);

/* Absolute. */
const char *sn_store_root(const sn_store *store);
/* Where an object lies, if the store has it. */
const char *sn_store_path(sn_arena *arena, const sn_store *store, const sn_digest *sha256);

/*
 * SN_OK if the object is there and sound, which takes no reading unless its file was touched.
 * A damaged one is removed and gives SN_ERR_CORRUPT with both hashes; a missing one gives
 * SN_ERR_NOT_FOUND. This does not look inside a folder's listing; sn_tree_check does.
 */
sn_status sn_store_check(sn_store *store, const sn_digest *sha256, sn_error *err);
/* Checks the object, and adds its bytes to `out`. */
sn_status sn_store_read(sn_buf *out, sn_store *store, const sn_digest *sha256, sn_error *err);

/* A new name on the store's file system. Whatever is left there goes when the store closes. */
sn_status sn_store_scratch(const char **out, sn_arena *arena, sn_store *store, sn_error *err);
/* Removes that at once, for a process that is about to die. Other threads may be at work. */
void sn_store_abandon(sn_store *store);
/* A new scratch file that holds the bytes, not yet synced. */
sn_status sn_store_draft(const char **out, sn_arena *arena, sn_store *store, const void *bytes,
                         size_t size, sn_error *err);

/* Syncs the file at `path`, whose hash the caller has checked, and renames it into the store. */
sn_status sn_store_adopt(sn_store *store, const char *path, const sn_digest *sha256, sn_error *err);
/* Stores a copy, so that a later change to the file at `path` cannot reach the store. */
sn_status sn_store_copy(sn_object *out, sn_store *store, const char *path, sn_error *err);
sn_status sn_store_add(sn_object *out, sn_store *store, const void *bytes, size_t size,
                       sn_error *err);

/* Gives a checked file object the new name `path`: by a hard link, or where need be a copy. */
sn_status sn_store_link(sn_store *store, const sn_object *object, const char *path, sn_error *err);

/*
 * Takes the lock on `key` until the arena is freed, against threads and processes alike. Without
 * `wait` it yields false if another holds it. Locks only save work, so where the file system has
 * none this yields true.
 */
bool sn_store_lock(sn_store *store, sn_arena *arena, const sn_digest *key, bool wait);

/* Keeps gc from an object that is about to be used. Adding and checking do so by themselves. */
void sn_store_pin(sn_store *store, const sn_digest *sha256);

/* For the stamps (stamp.h), and the hashes of files anywhere (memo.h). */
struct sn_database *sn_store_database(sn_store *store);
struct sn_memo *sn_store_memo(sn_store *store);

/* Copies a file to a name that must be new. */
sn_status sn_file_copy(const char *from, const char *to, unsigned mode, bool sync, sn_error *err);
/* Copies a file into the empty file `fd`; `to` is for the message. */
sn_status sn_file_pour(int fd, const char *from, const char *to, bool sync, sn_error *err);
