/* Whole files: reading, mapping, and writing so that a reader never sees a part. */
#pragma once

#include "runtime/base/arena.h"
#include "runtime/base/buf.h"

/* Adds the file's bytes to `out`. A missing file is SN_ERR_NOT_FOUND. */
sn_status sn_file_read(sn_buf *out, const char *path, sn_error *err);

/* open(2), until the arena is freed. Negative on failure, with errno set. */
int sn_file_open(sn_arena *arena, const char *path, int flags);

/* A file mapped read-only, with its descriptor still open for pread. */
typedef struct sn_mapping {
    const char *path;
    const unsigned char *data;
    size_t size;
    int fd;
} sn_mapping;

/* The mapping lasts as long as the arena. */
sn_status sn_file_map(const sn_mapping **out, sn_arena *arena, const char *path, sn_error *err);

/* Closes its descriptor early, for a caller that maps many files. */
void sn_mapping_close(const sn_mapping *map);

/* Writes all the bytes to `fd`; `path` is for the message. */
sn_status sn_file_write_all(int fd, const void *bytes, size_t size, const char *path,
                            sn_error *err);

typedef struct sn_span {
    const void *data;
    size_t size;
} sn_span;

/* Writes the parts under a temporary name, syncs, and renames. On failure the old file stays. */
sn_status sn_file_write(const char *path, const sn_span *parts, size_t count, sn_error *err);
