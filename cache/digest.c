#include "cache/digest.h"

/* OpenSSL's plain calls are as fast as its EVP ones, and need no start-up and no allocation. */
#define OPENSSL_API_COMPAT 10101
#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static_assert(sizeof(SHA256_CTX) <= sizeof(sn_hasher), "sn_hasher holds a SHA256_CTX");

void sn_hasher_start(sn_hasher *hasher)
{
    SHA256_Init((SHA256_CTX *)hasher);
}

void sn_hasher_add(sn_hasher *hasher, const void *bytes, size_t size)
{
    SHA256_Update((SHA256_CTX *)hasher, bytes, size);
}

sn_digest sn_hasher_finish(sn_hasher *hasher)
{
    static const char digits[] = "0123456789abcdef";
    unsigned char bytes[SN_DIGEST_BYTES];
    sn_digest digest = {0};

    SHA256_Final(bytes, (SHA256_CTX *)hasher);
    for (size_t i = 0; i < sizeof bytes; i++) {
        digest.hex[2 * i] = digits[bytes[i] >> 4];
        digest.hex[2 * i + 1] = digits[bytes[i] & 15];
    }
    return digest;
}

sn_digest sn_digest_of(const void *bytes, size_t size)
{
    sn_hasher hasher;

    sn_hasher_start(&hasher);
    sn_hasher_add(&hasher, bytes, size);
    return sn_hasher_finish(&hasher);
}

bool sn_digest_parse(sn_digest *out, const char *text)
{
    size_t length = strspn(text, "0123456789abcdefABCDEF");

    if (length != sizeof out->hex - 1 || text[length])
        return false;
    for (size_t i = 0; i <= length; i++)
        out->hex[i] = (char)tolower((unsigned char)text[i]);
    return true;
}

bool sn_digest_equal(const sn_digest *a, const sn_digest *b)
{
    return !strcmp(a->hex, b->hex);
}

bool sn_hasher_read(sn_hasher *hasher, int fd, int64_t offset, int64_t size)
{
    char chunk[64 * 1024];

    for (ssize_t got; size; offset += got, size -= got) {
        errno = ENODATA;
        if ((got = TEMP_FAILURE_RETRY(pread(fd, chunk, MIN(sizeof chunk, (size_t)size), offset))) <=
            0)
            return false;
        sn_hasher_add(hasher, chunk, (size_t)got);
    }
    return true;
}
