#include "runtime/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/base/path.h"
#include "runtime/base/temporary.h"

sn_status sn_file_read(sn_buf *out, const char *path, sn_error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    sn_status st = SN_OK;
    char chunk[32 * 1024];
    ssize_t got;

    if (fd < 0)
        return sn_fail_errno(err, "cannot read %s", path);
    do {
        if ((got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk))) < 0)
            st = sn_fail_errno(err, "cannot read %s", path);
        else
            sn_buf_add(out, chunk, (size_t)got);
    } while (got > 0 && !out->failed);
    close(fd);
    return !st && out->failed ? sn_fail_memory(err) : st;
}

void sn_mapping_close(const sn_mapping *map)
{
    if (map->fd >= 0)
        close(map->fd);
    ((sn_mapping *)map)->fd = -1;
}

static void unmap(void *item)
{
    const sn_mapping *map = item;

    if (map->data)
        munmap((void *)map->data, map->size);
    sn_mapping_close(map);
}

sn_status sn_file_map(const sn_mapping **out, sn_arena *arena, const char *path, sn_error *err)
{
    sn_mapping *map = SN_NEW(arena, sn_mapping, 1);
    struct stat info;

    if (!map || !(map->path = sn_arena_strdup(arena, path)))
        return sn_fail_memory(err);
    if ((map->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0)
        return sn_fail_errno(err, "cannot read %s", path);
    SN_TRY(sn_arena_own(arena, map, unmap, err));
    if (fstat(map->fd, &info))
        return sn_fail_errno(err, "cannot read %s", path);
    if (!S_ISREG(info.st_mode))
        return sn_fail(err, SN_ERR_INVALID, "%s is not a regular file", path);
    if ((map->size = (size_t)info.st_size)) {
        void *data = mmap(NULL, map->size, PROT_READ, MAP_PRIVATE, map->fd, 0);

        if (data == MAP_FAILED)
            return sn_fail_errno(err, "cannot map %s", path);
        map->data = data;
    }
    *out = map;
    return SN_OK;
}

sn_status sn_file_write_all(int fd, const void *bytes, size_t size, const char *path, sn_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));

        if (put < 0)
            return sn_fail_errno(err, "cannot write %s", path);
        done += (size_t)put;
    }
    return SN_OK;
}

static sn_status write_parts(int fd, const char *path, const sn_span *parts, size_t count,
                             sn_error *err)
{
    for (size_t i = 0; i < count; i++)
        SN_TRY(sn_file_write_all(fd, parts[i].data, parts[i].size, path, err));
    return fsync(fd) ? sn_fail_errno(err, "cannot write %s", path) : SN_OK;
}

sn_status sn_file_write(const char *path, const sn_span *parts, size_t count, sn_error *err)
{
    sn_temporary temporary;
    sn_status st;

    SN_TRY(sn_temporary_open(&temporary, path, err));
    if (!(st = write_parts(temporary.fd, path, parts, count, err)))
        st = sn_rename(temporary.path, path, err);
    sn_temporary_drop(&temporary);
    return st;
}

static void close_file(void *fd)
{
    close((int)(intptr_t)fd);
}

int sn_file_open(sn_arena *arena, const char *path, int flags)
{
    int fd = open(path, flags | O_CLOEXEC, 0666);

    return fd < 0 || sn_arena_own(arena, (void *)(intptr_t)fd, close_file, NULL) ? -1 : fd;
}
