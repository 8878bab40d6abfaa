#include "runtime/base/path.h"

#include <errno.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool sn_path_is_safe(const char *name)
{
    for (const char *part = name;; name++) {
        size_t length = (size_t)(name - part);

        if (*name && (unsigned char)*name < ' ')
            return false;
        if (*name && *name != '/')
            continue;
        if (length <= 2 && !strncmp(part, "..", length))
            return false;
        if (!*name)
            return true;
        part = name + 1;
    }
}

const char *sn_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

const char *sn_path_folder(sn_arena *arena, const char *path)
{
    int length = (int)(sn_path_name(path) - path);

    return length ? sn_arena_printf(arena, "%.*s", length - (length > 1), path) : ".";
}

const char *sn_path_join(sn_arena *arena, const char *folder, const char *path)
{
    size_t length = strlen(folder) + 1 + strlen(path);
    char *joined;

    if (*path == '/')
        return path;
    if ((joined = SN_NEW(arena, char, length + 1)))
        stpcpy(stpcpy(stpcpy(joined, folder), "/"), path);
    return joined;
}

sn_status sn_path_make_parents(const char *path, sn_error *err)
{
    size_t length = (size_t)(sn_path_name(path) - path);
    char parent[PATH_MAX];

    if (length <= 1)
        return SN_OK;
    if (length > sizeof parent)
        return sn_fail(err, SN_ERR_INVALID, "%s is too long a path", path);
    memcpy(parent, path, length);
    parent[length - 1] = '\0';
    if (!mkdir(parent, 0777) || errno == EEXIST)
        return SN_OK;
    if (errno == ENOENT) {
        SN_TRY(sn_path_make_parents(parent, err));
        if (!mkdir(parent, 0777) || errno == EEXIST)
            return SN_OK;
    }
    return sn_fail_errno(err, "cannot make the folder %s", parent);
}

void sn_path_remove(const char *path)
{
    FTS *walk;

    if (!unlink(path) || errno == ENOENT || !rmdir(path))
        return;
    if (!(walk = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL)))
        return;
    for (const FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info == FTS_D)
            chmod(entry->fts_path, S_IRWXU);
        else if (unlink(entry->fts_path))
            rmdir(entry->fts_path);
    fts_close(walk);
}

sn_status sn_rename(const char *from, const char *to, sn_error *err)
{
    enum { RENAME_ATTEMPTS = 6 };

    for (int attempt = 0; rename(from, to); attempt++) {
        if ((errno != ENOENT && errno != ESTALE && errno != EBUSY) || attempt == RENAME_ATTEMPTS)
            return sn_fail_errno(err, "cannot write %s", to);
        /* A server that repeats a rename reports that the first has taken the file away. */
        if (access(from, F_OK) && errno == ENOENT && !access(to, F_OK))
            break;
        usleep(attempt ? 2000U << attempt : 0);
        SN_TRY(sn_path_make_parents(to, err));
    }
    return SN_OK;
}

const char *sn_path_normalise(sn_arena *arena, const char *path)
{
    char *rest = sn_arena_strdup(arena, path), *out = SN_NEW(arena, char, strlen(path) + 2);
    char *end = out;
    size_t depth = 0;

    if (!rest || !out)
        return NULL;
    for (const char *part; (part = strsep(&rest, "/"));) {
        bool up = !strcmp(part, "..");

        if (up && depth)
            *(end = strrchr(out, '/')) = '\0', depth--;
        else if (*part && strcmp(part, ".") != 0 && !(up && *path == '/'))
            end = stpcpy(stpcpy(end, "/"), part), depth += !up;
    }
    return *path == '/' ? (*out ? out : "/") : *out ? out + 1 : ".";
}

bool sn_path_is_under(const char *path, const char *folder)
{
    size_t length = strlen(folder);

    return !strncmp(path, folder, length) && (path[length] == '/' || !path[length] || length == 1);
}

const char *sn_path_relative(sn_arena *arena, const char *folder, const char *path)
{
    const char *up = ".";

    for (; folder && up && !sn_path_is_under(path, folder); folder = sn_path_folder(arena, folder))
        up = sn_path_join(arena, up, "..");
    path = folder && up ? sn_arena_printf(arena, "%s/%s", up, path + strlen(folder)) : NULL;
    return path ? sn_path_normalise(arena, path) : NULL;
}
