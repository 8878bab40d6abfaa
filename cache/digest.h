/* SHA-256, and the objects that are known by it. */
#pragma once

#include <stdbool.h>

#include "runtime/base/error.h"

enum { SN_DIGEST_BYTES = 32 };

/* In lower-case hex. All zeros, so "", stands for none. */
typedef struct sn_digest {
    char hex[2 * SN_DIGEST_BYTES + 1];
} sn_digest;

/* The bytes of a file, or with `folder` those of a folder's listing (tree.h). */
typedef struct sn_object {
    sn_digest sha256;
    int64_t size;
    bool folder, executable;
} sn_object;

/* Holds no resource, and may be copied. */
typedef struct sn_hasher {
    uint64_t state[16];
} sn_hasher;

void sn_hasher_start(sn_hasher *hasher);
void sn_hasher_add(sn_hasher *hasher, const void *bytes, size_t size);
sn_digest sn_hasher_finish(sn_hasher *hasher);

/* Adds `size` bytes of a file from `offset`. False, with errno set, if it has not so many. */
bool sn_hasher_read(sn_hasher *hasher, int fd, int64_t offset, int64_t size);

sn_digest sn_digest_of(const void *bytes, size_t size);
/* False unless `text` is exactly 64 hex digits, of either case. */
bool sn_digest_parse(sn_digest *out, const char *text);
bool sn_digest_equal(const sn_digest *a, const sn_digest *b);
