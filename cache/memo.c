#include "cache/memo.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#include "runtime/base/map.h"

enum { CHUNK = 256 * 1024, SLOW_SIZE = 1 << 20, ATTEMPTS = 3 };

struct known {
    int64_t signature;
    sn_digest sha256;
};

struct sn_memo {
    sn_database *db;
    bool distrust;
    pthread_mutex_t mutex;
    sn_arena arena;
    sn_map fresh; /* file number, in hex, to what this process has learnt */
};

static void free_memo(void *item)
{
    sn_arena_free(&((sn_memo *)item)->arena);
}

sn_memo *sn_memo_new(sn_arena *arena, sn_database *db)
{
    sn_memo *memo = SN_NEW(arena, sn_memo, 1);

    *memo = (sn_memo){.db = db, .mutex = PTHREAD_MUTEX_INITIALIZER};
    sn_arena_own(arena, memo, free_memo, NULL);
    return memo;
}

void sn_memo_distrust(sn_memo *memo)
{
    memo->distrust = true;
}

int64_t sn_signature_of(const struct stat *info)
{
    int64_t parts[] = {(int64_t)info->st_ino, info->st_size,         info->st_mode,
                       info->st_mtim.tv_sec,  info->st_mtim.tv_nsec, info->st_ctim.tv_sec,
                       info->st_ctim.tv_nsec};

    return (int64_t)(XXH3_64bits(parts, sizeof parts) | 1);
}

/* The same for every name of a file, and close for files made together, as a B-tree likes. */
static int64_t file_number(const struct stat *info)
{
    return (int64_t)(info->st_ino ^ ((uint64_t)info->st_dev << 40));
}

typedef struct label {
    char text[17];
} label;

static label label_of(const struct stat *info)
{
    label name;

    snprintf(name.text, sizeof name.text, "%llx", (unsigned long long)file_number(info));
    return name;
}

static void read_row(void *user, sqlite3_stmt *row)
{
    struct known *known = user;

    if (sn_digest_parse(&known->sha256, sn_database_text(row, 1)))
        known->signature = sqlite3_column_int64(row, 0);
}

bool sn_memo_get(sn_digest *out, sn_memo *memo, const struct stat *info)
{
    int64_t signature = sn_signature_of(info);
    struct known known = {0};
    const struct known *fresh;

    pthread_mutex_lock(&memo->mutex);
    if (memo->fresh.count && (fresh = sn_map_get(&memo->fresh, label_of(info).text)))
        known = *fresh;
    pthread_mutex_unlock(&memo->mutex);
    if (known.signature != signature && !memo->distrust)
        sn_database_read(memo->db, "SELECT signature, sha256 FROM hashes WHERE file = ?",
                         &(sn_cell){.number = file_number(info)}, 1, read_row, &known);
    *out = known.sha256;
    return known.signature == signature;
}

void sn_memo_put(sn_memo *memo, const struct stat *info, const sn_digest *sha256)
{
    struct known known = {sn_signature_of(info), *sha256};
    sn_cell cells[] = {{.number = file_number(info)}, {.number = known.signature}, {sha256->hex}};
    void **slot;

    pthread_mutex_lock(&memo->mutex);
    slot =
        sn_map_slot(&memo->fresh, &memo->arena, sn_arena_strdup(&memo->arena, label_of(info).text));
    if (!*slot)
        *slot = SN_NEW(&memo->arena, struct known, 1);
    *(struct known *)*slot = known;
    pthread_mutex_unlock(&memo->mutex);
    sn_database_queue(memo->db, "REPLACE INTO hashes VALUES (?, ?, ?)", cells, SN_COUNT(cells));
}

/*
 * A second write within one tick of the file system's clock leaves the signature alone, so wait
 * for the tick to pass before reading. Whole seconds mark a file system that keeps no better.
 */
static void let_settle(const struct stat *info)
{
    int64_t tick = info->st_ctim.tv_nsec ? 11000 : 2000000, age;
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    age = (now.tv_sec - info->st_ctim.tv_sec) * 1000000 +
          (now.tv_nsec - info->st_ctim.tv_nsec) / 1000;
    if (age >= 0 && age < tick)
        usleep((useconds_t)(tick - age));
}

static sn_status hash_file(sn_digest *out, const char *path, sn_error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    sn_status st = SN_OK;
    sn_hasher hasher;
    ssize_t got;
    char *chunk;

    if (fd < 0)
        return sn_fail_errno(err, "cannot read %s", path);
    chunk = sn_realloc(NULL, CHUNK);
    sn_hasher_start(&hasher);
    while ((got = TEMP_FAILURE_RETRY(read(fd, chunk, CHUNK))) > 0)
        sn_hasher_add(&hasher, chunk, (size_t)got);
    if (got < 0)
        st = sn_fail_errno(err, "cannot read %s", path);
    *out = sn_hasher_finish(&hasher);
    free(chunk);
    close(fd);
    return st;
}

static sn_status describe(struct stat *info, const char *path, sn_error *err)
{
    if (stat(path, info))
        return sn_fail_errno(err, "cannot read %s", path);
    if (!S_ISREG(info->st_mode))
        return sn_fail(err, SN_ERR_INVALID, "%s is not a regular file", path);
    return SN_OK;
}

/* A new link moves the change time alone. The hash then holds, but is not worth remembering. */
static sn_status learn(sn_digest *out, struct stat *info, sn_memo *memo, const char *path,
                       sn_error *err)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        struct stat before = *info;

        if (info->st_size > SLOW_SIZE)
            sn_database_release(memo->db);
        if (!memo->distrust)
            let_settle(info);
        SN_TRY(hash_file(out, path, err));
        SN_TRY(describe(info, path, err));
        if (sn_signature_of(&before) == sn_signature_of(info)) {
            sn_memo_put(memo, info, out);
            return SN_OK;
        }
        before.st_ctim = info->st_ctim;
        if (!(info->st_mode & 0222) && sn_signature_of(&before) == sn_signature_of(info))
            return SN_OK;
    }
    return sn_fail(err, SN_ERR_IO, "%s keeps changing while it is read", path);
}

sn_status sn_memo_measure(sn_object *out, int64_t *signature, sn_memo *memo, const char *path,
                          sn_error *err)
{
    struct stat info;
    sn_digest sha256;

    SN_TRY(describe(&info, path, err));
    if (!sn_memo_get(&sha256, memo, &info))
        SN_TRY(learn(&sha256, &info, memo, path, err));
    *out = (sn_object){sha256, info.st_size, .executable = info.st_mode & S_IXUSR};
    if (signature)
        *signature = sn_signature_of(&info);
    return SN_OK;
}

sn_status sn_file_measure(sn_object *out, const char *path, sn_error *err)
{
    struct stat info;

    SN_TRY(describe(&info, path, err));
    *out = (sn_object){.size = info.st_size, .executable = info.st_mode & S_IXUSR};
    return hash_file(&out->sha256, path, err);
}
