#include "cache/store.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "cache/lease.h"
#include "cache/memo.h"
#include "cache/net.h"
#include "cache/object.h"
#include "runtime/base/file.h"
#include "runtime/base/path.h"

enum { FORMAT = 1, ROOM = 128 /* in a path, for names under the root */ };

struct sn_store {
    const char *root;
    bool read_only, marked;
    sn_database *db;
    sn_memo *memo;

    pthread_mutex_t mutex; /* for the rest */
    sn_arena arena;
    sn_lease *lease;
    size_t scratch_count;
};

typedef struct path_text {
    char text[PATH_MAX];
} path_text;

static void locate(path_text *out, const sn_store *store, const sn_digest *sha256)
{
    snprintf(out->text, sizeof out->text, "%s/objects/%.2s/%s", store->root, sha256->hex,
             sha256->hex);
}

static sn_status find_root(const char **out, sn_arena *arena, const char *root, sn_error *err)
{
    const char *xdg = sn_env("XDG_CACHE_HOME"), *home = sn_env("HOME");
    char here[PATH_MAX];

    if (!root)
        root = sn_env("SN_CACHE");
    if (!root && xdg && *xdg == '/')
        root = sn_path_join(arena, xdg, "sn-build");
    if (!root && home)
        root = sn_path_join(arena, home, ".cache/sn-build");
    if (!root)
        return sn_fail(err, SN_ERR_INVALID,
                       "HOME is not set, so the store has no place; give --cache or set SN_CACHE");
    if (*root != '/' && !getcwd(here, sizeof here))
        return sn_fail_errno(err, "cannot find the current folder");
    *out = *root == '/' ? root : sn_path_join(arena, here, root);
    if (strlen(*out) > PATH_MAX - ROOM)
        return sn_fail(err, SN_ERR_INVALID, "the store's path is too long");
    return SN_OK;
}

static void close_store(void *item)
{
    sn_arena_free(&((sn_store *)item)->arena);
}

sn_status sn_store_open(sn_store **out, sn_arena *arena, const char *root, bool read_only,
                        sn_error *err)
{
    sn_store *store = SN_NEW(arena, sn_store, 1);
    const sn_json *mark;

    *store = (sn_store){.read_only = read_only, .mutex = PTHREAD_MUTEX_INITIALIZER};
    SN_TRY(find_root(&store->root, arena, root, err));
    if (!sn_json_load(&mark, arena, sn_path_join(arena, store->root, "store.json"), NULL)) {
        SN_TRY(sn_format_check(mark, FORMAT, err));
        store->marked = true;
    }
    sn_arena_own(arena, store, close_store, NULL);
    store->db = sn_database_new(arena, sn_path_join(arena, store->root, "stamps.db"), read_only);
    store->memo = sn_memo_new(arena, store->db);
    *out = store;
    return SN_OK;
}

const char *sn_store_root(const sn_store *store)
{
    return store->root;
}

sn_database *sn_store_database(sn_store *store)
{
    return store->db;
}

sn_memo *sn_store_memo(sn_store *store)
{
    return store->memo;
}

const char *sn_store_path(sn_arena *arena, const sn_store *store, const sn_digest *sha256)
{
    path_text path;

    locate(&path, store, sha256);
    return sn_arena_strdup(arena, path.text);
}

/* With the mutex held. */
static sn_status start_writing(sn_store *store, sn_error *err)
{
    const char *mark;

    if (store->read_only)
        return sn_fail(err, SN_ERR_IO, "the store %s is open only for reading", store->root);
    if (!store->lease)
        SN_TRY(sn_lease_take(&store->lease, &store->arena, store->root, err));
    if (store->marked)
        return SN_OK;
    mark = sn_arena_printf(&store->arena, "{\"format\": %d}\n", FORMAT);
    store->marked = !sn_file_write(sn_path_join(&store->arena, store->root, "store.json"),
                                   &(sn_span){mark, strlen(mark)}, 1, NULL);
    return SN_OK;
}

void sn_store_pin(sn_store *store, const sn_digest *sha256)
{
    pthread_mutex_lock(&store->mutex);
    if (!start_writing(store, NULL))
        sn_lease_pin(store->lease, sha256);
    pthread_mutex_unlock(&store->mutex);
}

sn_status sn_store_scratch(const char **out, sn_arena *arena, sn_store *store, sn_error *err)
{
    sn_status st;

    pthread_mutex_lock(&store->mutex);
    if (!(st = start_writing(store, err)))
        *out = sn_arena_printf(arena, "%s/%zu", store->lease->folder, store->scratch_count++);
    pthread_mutex_unlock(&store->mutex);
    return st;
}

/* The folder is moved first, or threads that go on writing there would keep it from going. */
void sn_store_abandon(sn_store *store)
{
    path_text aside;

    pthread_mutex_lock(&store->mutex);
    if (!store->lease)
        return;
    snprintf(aside.text, sizeof aside.text, "%s-abandoned", store->lease->folder);
    rename(store->lease->folder, aside.text);
    sn_path_remove(aside.text);
    sn_path_remove(store->lease->folder);
}

/* All locks are single bytes of one empty file, so there is nothing to clean up. */
bool sn_store_lock(sn_store *store, sn_arena *arena, const sn_digest *key, bool wait)
{
    struct flock range = {.l_type = F_WRLCK, .l_len = 1};
    const char *unused;
    int fd;

    if (sn_store_scratch(&unused, arena, store, NULL) ||
        (fd = sn_lock_open(arena, sn_path_join(arena, store->root, "locks"))) < 0)
        return true;
    if (wait)
        sn_database_release(store->db);
    range.l_start = strtoll(sn_arena_printf(arena, "%.15s", key->hex), NULL, 16);
    return !TEMP_FAILURE_RETRY(fcntl(fd, wait ? F_OFD_SETLKW : F_OFD_SETLK, &range)) ||
           (errno != EAGAIN && errno != EACCES);
}

sn_status sn_store_check(sn_store *store, const sn_digest *sha256, sn_error *err)
{
    sn_object found;
    path_text path;

    locate(&path, store, sha256);
    if (access(path.text, F_OK))
        return sn_fail(err, SN_ERR_NOT_FOUND, "the store lacks %s", sha256->hex);
    sn_store_pin(store, sha256);
    SN_TRY(sn_memo_measure(&found, NULL, store->memo, path.text, err));
    if (sn_digest_equal(&found.sha256, sha256))
        return SN_OK;
    if (!store->read_only)
        unlink(path.text);
    return sn_fail(err, SN_ERR_CORRUPT, "%s is damaged: its SHA-256 is %s, and should be %s",
                   path.text, found.sha256.hex, sha256->hex);
}

sn_status sn_store_read(sn_buf *out, sn_store *store, const sn_digest *sha256, sn_error *err)
{
    path_text path;

    locate(&path, store, sha256);
    SN_TRY(sn_store_check(store, sha256, err));
    return sn_file_read(out, path.text, err);
}

sn_status sn_store_adopt(sn_store *store, const char *path, const sn_digest *sha256, sn_error *err)
{
    sn_status st = SN_OK;
    struct stat info;
    path_text to;
    int fd;

    /* Keeping the copy that is there keeps output folders sharing it. */
    if (!sn_store_check(store, sha256, NULL)) {
        unlink(path);
        return SN_OK;
    }
    sn_store_pin(store, sha256);
    locate(&to, store, sha256);
    if ((fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        return sn_fail_errno(err, "cannot read %s", path);
    if (fchmod(fd, 0444) || fsync(fd))
        st = sn_fail_errno(err, "cannot write %s", path);
    else if (!(st = sn_rename(path, to.text, err)) && !fstat(fd, &info))
        sn_memo_put(store->memo, &info, sha256);
    close(fd);
    return st && sn_store_check(store, sha256, NULL) ? st : SN_OK;
}

/* A clone shares the blocks, on file systems that can. */
sn_status sn_file_pour(int fd, const char *from, const char *to, bool sync, sn_error *err)
{
    int source = open(from, O_RDONLY | O_CLOEXEC);
    sn_status st = SN_OK;
    ssize_t sent = 0;

    if (source < 0)
        return sn_fail_errno(err, "cannot read %s", from);
    if (ioctl(fd, FICLONE, source))
        while ((sent = sendfile(fd, source, NULL, 1 << 30)) > 0)
            ;
    if (sent < 0 || (sync && fsync(fd)))
        st = sn_fail_errno(err, "cannot write %s", to);
    close(source);
    return st;
}

sn_status sn_file_copy(const char *from, const char *to, unsigned mode, bool sync, sn_error *err)
{
    int copy = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    sn_status st;

    if (copy < 0)
        return sn_fail_errno(err, "cannot write %s", to);
    st = sn_file_pour(copy, from, to, sync, err);
    if (close(copy) && !st)
        st = sn_fail_errno(err, "cannot write %s", to);
    if (st)
        unlink(to);
    return st;
}

static sn_status copy_in(sn_object *out, sn_arena *arena, sn_store *store, const char *path,
                         sn_error *err)
{
    const char *scratch;
    int64_t signature;
    struct stat info;

    SN_TRY(sn_memo_measure(out, &signature, store->memo, path, err));
    if (!sn_store_check(store, &out->sha256, NULL))
        return SN_OK;
    SN_TRY(sn_store_scratch(&scratch, arena, store, err));
    sn_database_release(store->db);
    SN_TRY(sn_file_copy(path, scratch, 0444, false, err));
    if (stat(path, &info) || sn_signature_of(&info) != signature) {
        bool executable = out->executable;

        SN_TRY(sn_file_measure(out, scratch, err));
        out->executable = executable;
    }
    return sn_store_adopt(store, scratch, &out->sha256, err);
}

sn_status sn_store_copy(sn_object *out, sn_store *store, const char *path, sn_error *err)
{
    sn_arena arena = {0};
    sn_status st = copy_in(out, &arena, store, path, err);

    sn_arena_free(&arena);
    return st;
}

sn_status sn_store_draft(const char **out, sn_arena *arena, sn_store *store, const void *bytes,
                         size_t size, sn_error *err)
{
    sn_status st;
    int fd;

    SN_TRY(sn_store_scratch(out, arena, store, err));
    if ((fd = open(*out, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) < 0)
        return sn_fail_errno(err, "cannot write %s", *out);
    st = sn_file_write_all(fd, bytes, size, *out, err);
    return close(fd) && !st ? sn_fail_errno(err, "cannot write %s", *out) : st;
}

sn_status sn_store_add(sn_object *out, sn_store *store, const void *bytes, size_t size,
                       sn_error *err)
{
    sn_arena arena = {0};
    const char *scratch;
    sn_status st;

    *out = (sn_object){sn_digest_of(bytes, size), (int64_t)size};
    if (!(st = sn_store_draft(&scratch, &arena, store, bytes, size, err)))
        st = sn_store_adopt(store, scratch, &out->sha256, err);
    sn_arena_free(&arena);
    return st;
}

sn_status sn_store_link(sn_store *store, const sn_object *object, const char *path, sn_error *err)
{
    struct stat info;
    sn_digest known;
    path_text from;
    bool sound;

    locate(&from, store, &object->sha256);
    /* Root can write through an earlier link, so what was touched since its check stays unknown. */
    sound = !stat(from.text, &info) && sn_memo_get(&known, store->memo, &info) &&
            sn_digest_equal(&known, &object->sha256);
    SN_TRY(sn_path_make_parents(path, err));
    /* All links share one mode, so a program needs a copy. */
    if (object->executable || link(from.text, path))
        SN_TRY(sn_file_copy(from.text, path, object->executable ? 0555 : 0444, true, err));
    if (sound && !stat(path, &info))
        sn_memo_put(store->memo, &info, &object->sha256);
    return SN_OK;
}
