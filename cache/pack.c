#include "cache/pack.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/archive.h"
#include "runtime/base/file.h"
#include "runtime/base/path.h"
#include "runtime/base/temporary.h"

enum { CHUNK = 1 << 20 };

typedef struct packing {
    sn_arena *arena;
    sn_store *store;
    struct archive *archive;
    const char *path;
    char *chunk;
    sn_error *err;
} packing;

static sn_status add_bytes(const packing *p, sn_arena *scratch, const sn_object *object)
{
    const char *path = sn_store_path(scratch, p->store, &object->sha256);
    ssize_t got = 0;
    int fd;

    SN_TRY(sn_store_check(p->store, &object->sha256, p->err));
    fd = sn_file_open(scratch, path, O_RDONLY);
    while (fd >= 0 && (got = read(fd, p->chunk, CHUNK)) > 0)
        if (sn_archive.archive_write_data(p->archive, p->chunk, (size_t)got) != got)
            return sn_archive_fail(p->archive, p->path, p->err);
    return fd < 0 || got ? sn_fail_errno(p->err, "cannot read %s", path) : SN_OK;
}

static sn_status add(const packing *p, const char *name, const sn_object *object)
{
    struct archive_entry *entry = sn_archive.archive_entry_new();
    bool folder = object->folder || !*object->sha256.hex;
    sn_arena scratch = {0};
    sn_status st = SN_OK;
    sn_tree tree = {0};

    sn_archive.archive_entry_set_pathname(entry, name);
    sn_archive.archive_entry_set_mode(entry, folder ? S_IFDIR | 0755
                                                    : S_IFREG | (object->executable ? 0755 : 0644));
    sn_archive.archive_entry_set_size(entry, folder ? 0 : object->size);
    if (sn_archive.archive_write_header(p->archive, entry))
        st = sn_archive_fail(p->archive, p->path, p->err);
    else if (object->folder)
        st = sn_tree_read(&tree, &scratch, p->store, &object->sha256, p->err);
    else if (!folder)
        st = add_bytes(p, &scratch, object);
    for (size_t i = 0; !st && i < tree.count; i++)
        st = add(p, sn_path_join(&scratch, name, tree.members[i].name), &tree.members[i].object);
    sn_archive.archive_entry_free(entry);
    sn_arena_free(&scratch);
    return st;
}

static sn_status write_archive(const packing *p, const sn_temporary *draft, sn_tree all)
{
    /* zstd gives the same bytes for any number of threads from one up. */
    if (sn_archive.archive_write_set_format_pax_restricted(p->archive) ||
        sn_archive.archive_write_add_filter_zstd(p->archive) ||
        sn_archive.archive_write_set_options(p->archive,
                                             "zstd:compression-level=3,zstd:threads=4") ||
        sn_archive.archive_write_set_bytes_in_last_block(p->archive, 1) ||
        sn_archive.archive_write_open_fd(p->archive, draft->fd))
        return sn_archive_fail(p->archive, p->path, p->err);
    sn_tree_sort(&all);
    for (size_t i = 0; i < all.count; i++)
        if (!i || strcmp(all.members[i].name, all.members[i - 1].name) != 0)
            SN_TRY(add(p, all.members[i].name, &all.members[i].object));
    if (sn_archive.archive_write_close(p->archive))
        return sn_archive_fail(p->archive, p->path, p->err);
    return fsync(draft->fd) ? sn_fail_errno(p->err, "cannot write %s", p->path)
                            : sn_rename(draft->path, p->path, p->err);
}

sn_status sn_pack(const char *path, sn_store *store, const sn_member *members, size_t count,
                  sn_error *err)
{
    sn_arena arena = {0};
    packing p = {&arena, store, NULL, path, SN_NEW(&arena, char, CHUNK), err};
    sn_tree all = {memcpy(SN_NEW(&arena, sn_member, count), members, count * sizeof *members),
                   count};
    sn_status st = sn_archive_load(&arena, err);
    sn_temporary draft;

    if (!st && !(st = sn_temporary_open(&draft, path, err))) {
        p.archive = sn_archive.archive_write_new();
        st = write_archive(&p, &draft, all);
        sn_archive.archive_write_free(p.archive);
        sn_temporary_drop(&draft);
    }
    sn_arena_free(&arena);
    return st;
}

sn_status sn_pack_may_replace(sn_arena *arena, const char *path, const char *folder, sn_error *err)
{
    struct archive_entry *entry;
    struct archive *archive;
    const char *name = NULL;
    struct stat info;
    bool ours;

    if (stat(path, &info) || !info.st_size)
        return SN_OK;
    SN_TRY(sn_archive_load(arena, err));
    archive = sn_archive.archive_read_new();
    sn_archive.archive_read_support_filter_zstd(archive);
    sn_archive.archive_read_support_format_tar(archive);
    if (!sn_archive.archive_read_open_filename(archive, path, CHUNK) &&
        !sn_archive.archive_read_next_header(archive, &entry))
        name = sn_archive.archive_entry_pathname(entry);
    ours = name && sn_path_is_under(name, folder);
    sn_archive.archive_read_free(archive);
    return ours ? SN_OK
                : sn_fail(err, SN_ERR_INVALID,
                          "%s exists and is not a bundle; remove it, or give another name", path);
}
