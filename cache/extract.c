#include "cache/extract.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/archive.h"
#include "runtime/base/file.h"
#include "runtime/base/path.h"

/* An archive may grow to 1 GB, or else to a thousand times its size, which is gzip's own limit. */
enum {
    MOST_ENTRIES = 1000000,
    MOST_GROWTH = 1000,
    LEAST_ROOM = 1 << 30,
    CHUNK = 256 * 1024,
    MOST_HOPS = 16
};

typedef struct link_entry {
    const char *name, *target;
} link_entry;

/* No symbolic link is ever made, so no later entry can write through one. */
typedef struct unpacking {
    sn_arena *arena;
    struct archive *archive;
    const char *folder;
    char *chunk;
    int64_t room;
    link_entry *links;
    size_t link_count, entries;
    sn_error *err;
} unpacking;

/* `path`, from the folder `start`, with no "." or ".." in it. NULL if it leaves the archive. */
static const char *resolve(sn_arena *arena, const char *start, const char *path)
{
    const char *name = sn_path_normalise(arena, sn_path_join(arena, start, path));

    return !strcmp(name, ".") || sn_path_is_safe(name) ? name : NULL;
}

static sn_status write_file(unpacking *u, sn_arena *scratch, const char *path, bool executable)
{
    ssize_t got;
    int fd;

    SN_TRY(sn_path_make_parents(path, u->err));
    if ((fd = sn_file_open(scratch, path, O_WRONLY | O_CREAT | O_TRUNC)) < 0 ||
        fchmod(fd, executable ? 0755 : 0644))
        return sn_fail_errno(u->err, "cannot write %s", path);
    while ((got = sn_archive.archive_read_data(u->archive, u->chunk, CHUNK)) > 0) {
        if ((u->room -= got) < 0)
            return sn_fail(u->err, SN_ERR_INVALID, "the archive unpacks to over %d times its size",
                           MOST_GROWTH);
        SN_TRY(sn_file_write_all(fd, u->chunk, (size_t)got, path, u->err));
    }
    return got ? sn_archive_fail(u->archive, "cannot unpack it", u->err) : SN_OK;
}

static sn_status unpack_entry(unpacking *u, sn_arena *scratch, struct archive_entry *entry)
{
    const char *given = sn_archive.archive_entry_pathname(entry);
    const char *name = given && !strstr(sn_arena_printf(scratch, "/%s/", given), "/../")
                           ? resolve(scratch, ".", given)
                           : NULL;
    const char *hard = sn_archive.archive_entry_hardlink(entry),
               *soft = sn_archive.archive_entry_symlink(entry);
    mode_t mode = sn_archive.archive_entry_mode(entry);

    if (!name)
        return sn_fail(u->err, SN_ERR_INVALID,
                       "the archive's entry \"%s\" is not a path inside its folder",
                       given ? given : "");
    if (hard || soft) {
        const char *target =
            resolve(u->arena, hard ? "." : sn_path_folder(scratch, name), hard ? hard : soft);

        if (!target)
            return sn_fail(u->err, SN_ERR_INVALID,
                           "the archive's link \"%s\" leads outside its folder", name);
        *SN_PUSH(u->arena, u->links, u->link_count) =
            (link_entry){sn_arena_strdup(u->arena, name), target};
        return SN_OK;
    }
    if (S_ISDIR(mode))
        return sn_path_make_parents(sn_arena_printf(scratch, "%s/%s/", u->folder, name), u->err);
    if (!S_ISREG(mode))
        return sn_fail(u->err, SN_ERR_INVALID, "the archive's entry \"%s\" is a device or a pipe",
                       name);
    return write_file(u, scratch, sn_path_join(scratch, u->folder, name), mode & S_IXUSR);
}

static bool awaits_links(const unpacking *u, const char *folder)
{
    for (size_t i = 0; i < u->link_count; i++)
        if (u->links[i].name &&
            (!strcmp(folder, ".") || sn_path_is_under(u->links[i].name, folder)))
            return true;
    return false;
}

/* A link to a folder becomes a folder of links, once the other has all of its own. */
static bool make_link(unpacking *u, const char *name, const char *target, bool whole)
{
    const char *from = sn_path_join(u->arena, u->folder, target),
               *to = sn_path_join(u->arena, u->folder, name);
    bool made = true;
    DIR *folder;

    if (++u->entries > MOST_ENTRIES || sn_path_make_parents(to, NULL))
        return false;
    if (!link(from, to))
        return true;
    if (!(folder = opendir(from)))
        return false;
    made = (whole || !awaits_links(u, target)) && !mkdir(to, 0755);
    for (const struct dirent *entry; made && (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            made = make_link(u, sn_path_join(u->arena, name, entry->d_name),
                             sn_path_join(u->arena, target, entry->d_name), true);
    closedir(folder);
    return made;
}

/* A link may lead to another, so each round makes those whose target is there by now. */
static sn_status make_links(unpacking *u)
{
    const char *left = "";

    for (int round = 0; left && round < MOST_HOPS; round++) {
        left = NULL;
        for (link_entry *each = u->links; each < u->links + u->link_count; each++)
            if (each->name && make_link(u, each->name, each->target, false))
                each->name = NULL;
            else if (each->name)
                left = each->name;
    }
    return left ? sn_fail(u->err, SN_ERR_INVALID,
                          "the archive's link \"%s\" leads to none of its files, or into itself",
                          left)
                : SN_OK;
}

static sn_status unpack(unpacking *u, const char *path)
{
    struct archive_entry *entry;
    int result;

    sn_archive.archive_read_support_filter_bzip2(u->archive);
    sn_archive.archive_read_support_filter_gzip(u->archive);
    sn_archive.archive_read_support_filter_xz(u->archive);
    sn_archive.archive_read_support_filter_zstd(u->archive);
    sn_archive.archive_read_support_format_tar(u->archive);
    sn_archive.archive_read_support_format_zip(u->archive);
    if (sn_archive.archive_read_open_filename(u->archive, path, CHUNK))
        return sn_archive_fail(u->archive, "it is not a tar or zip file", u->err);
    SN_TRY(sn_path_make_parents(sn_path_join(u->arena, u->folder, ""), u->err));
    for (int count = 0; !(result = sn_archive.archive_read_next_header(u->archive, &entry));
         count++) {
        sn_arena scratch = {0};
        sn_status st =
            count < MOST_ENTRIES
                ? unpack_entry(u, &scratch, entry)
                : sn_fail(u->err, SN_ERR_INVALID, "the archive has over %d entries", MOST_ENTRIES);

        sn_arena_free(&scratch);
        SN_TRY(st);
    }
    return result == ARCHIVE_EOF ? make_links(u)
                                 : sn_archive_fail(u->archive, "cannot unpack it", u->err);
}

sn_status sn_extract(const char *folder, const char *path, sn_error *err)
{
    sn_arena arena = {0};
    unpacking u = {&arena, NULL, folder, SN_NEW(&arena, char, CHUNK), .err = err};
    struct stat info;
    sn_status st = stat(path, &info) ? sn_fail_errno(err, "cannot read %s", path)
                                     : sn_archive_load(&arena, err);

    if (!st) {
        u.room = MAX(LEAST_ROOM, info.st_size * MOST_GROWTH);
        u.archive = sn_archive.archive_read_new();
        st = unpack(&u, path);
        sn_archive.archive_read_free(u.archive);
    }
    sn_arena_free(&arena);
    return st;
}
