/*
 * The hashes of files, remembered by stat signature so that an unchanged file is read only once.
 * The signature has the change time, which no program can set back. Threads may share a memo.
 */
#pragma once

#include <sys/stat.h>

#include "cache/database.h"
#include "cache/digest.h"

typedef struct sn_memo sn_memo;

sn_memo *sn_memo_new(sn_arena *arena, sn_database *db);

/* Never 0, which stands for no file. */
int64_t sn_signature_of(const struct stat *info);

/* Measures the regular file at `path`. `signature` gets that of the file as read; it may be NULL.
 */
sn_status sn_memo_measure(sn_object *out, int64_t *signature, sn_memo *memo, const char *path,
                          sn_error *err);

/* Whether the hash of the file that `info` describes is known. */
bool sn_memo_get(sn_digest *out, sn_memo *memo, const struct stat *info);
/* For a read-only file of our own, whose hash the caller knows. */
void sn_memo_put(sn_memo *memo, const struct stat *info, const sn_digest *sha256);
/* From now on believes only what this process has read or written itself. */
void sn_memo_distrust(sn_memo *memo);

/* Reads the file whatever is known, and remembers nothing: for one that was only just written. */
sn_status sn_file_measure(sn_object *out, const char *path, sn_error *err);
