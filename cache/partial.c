#include "cache/partial.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cache/object.h"
#include "runtime/base/file.h"
#include "runtime/base/path.h"

enum { NOTE_EVERY = 4 << 20 };

void sn_partial_reset(sn_partial *file, int64_t size)
{
    if (file->noted)
        unlink(file->note);
    file->size = size;
    file->validator = "";
    file->hashed = file->noted = 0;
    sn_hasher_start(&file->hasher);
}

sn_object sn_partial_object(const sn_partial *file)
{
    sn_hasher copy = file->hasher;

    return (sn_object){sn_hasher_finish(&copy), file->hashed};
}

/* Nothing is synced, so the note has the hash of what it vouches for. */
static void write_note(sn_partial *file)
{
    sn_arena arena = {0};
    cJSON *note = sn_json_new(&arena);
    sn_object so_far = sn_partial_object(file);
    int fd = sn_file_open(&arena, file->note, O_WRONLY | O_CREAT | O_TRUNC);
    const char *text;

    sn_object_write(note, &so_far);
    cJSON_AddNumberToObject(note, "whole", (double)file->size);
    cJSON_AddStringToObject(note, "validator", file->validator);
    text = sn_json_print(&arena, note, false);
    sn_file_write_all(fd, text, strlen(text), file->note, NULL);
    /* Starting the disk now leaves the final sync little to wait for. */
    sync_file_range(file->fd, file->noted, file->hashed - file->noted, SYNC_FILE_RANGE_WRITE);
    file->noted = file->hashed;
    sn_arena_free(&arena);
}

static bool take_up(sn_partial *file, sn_arena *arena, int64_t size)
{
    const sn_json *note;
    sn_object noted, found;

    if (sn_json_load(&note, arena, file->note, NULL))
        return false;
    file->noted = 1;
    if (sn_object_read(&noted, note, note->root, NULL) ||
        sn_json_int(&file->size, note, note->root, "whole", NULL) ||
        sn_json_string(&file->validator, note, note->root, "validator", NULL) ||
        (size >= 0 && size != file->size) || noted.size >= file->size ||
        !sn_hasher_read(&file->hasher, file->fd, 0, noted.size))
        return false;
    file->hashed = file->noted = noted.size;
    found = sn_partial_object(file);
    return sn_digest_equal(&found.sha256, &noted.sha256);
}

sn_status sn_partial_open(sn_partial **out, sn_arena *arena, sn_store *store, const sn_digest *key,
                          int64_t size, sn_error *err)
{
    sn_partial *file = *out = SN_NEW(arena, sn_partial, 1);

    file->path = sn_arena_printf(arena, "%s/partial/%s", sn_store_root(store), key->hex);
    file->note = sn_arena_printf(arena, "%s.json", file->path);
    if (access(file->note, F_OK) && unlink(file->path))
        SN_TRY(sn_path_make_parents(file->path, err));
    if ((file->fd = sn_file_open(arena, file->path, O_RDWR | O_CREAT)) < 0)
        return sn_fail_errno(err, "cannot write %s", file->path);
    sn_partial_reset(file, size);
    if (!take_up(file, arena, size))
        sn_partial_reset(file, size);
    return SN_OK;
}

sn_status sn_partial_write(sn_partial *file, int64_t at, const void *bytes, size_t size,
                           sn_error *err)
{
    if (lseek(file->fd, at, SEEK_SET) < 0)
        return sn_fail_errno(err, "cannot write %s", file->path);
    SN_TRY(sn_file_write_all(file->fd, bytes, size, file->path, err));
    if (at != file->hashed)
        return SN_OK;
    sn_hasher_add(&file->hasher, bytes, size);
    return sn_partial_advance(file, file->hashed += (int64_t)size, err);
}

sn_status sn_partial_advance(sn_partial *file, int64_t end, sn_error *err)
{
    if (end > file->hashed) {
        if (!sn_hasher_read(&file->hasher, file->fd, file->hashed, end - file->hashed))
            return sn_fail_errno(err, "cannot read %s", file->path);
        file->hashed = end;
    }
    if (file->hashed - file->noted >= NOTE_EVERY)
        write_note(file);
    return SN_OK;
}

sn_status sn_partial_finish(sn_partial *file, sn_store *store, sn_error *err)
{
    sn_object whole = sn_partial_object(file);

    unlink(file->note);
    if (ftruncate(file->fd, whole.size))
        return sn_fail_errno(err, "cannot write %s", file->path);
    return sn_store_adopt(store, file->path, &whole.sha256, err);
}

void sn_partial_leave(sn_partial *file, bool keep)
{
    if (keep && file->hashed) {
        write_note(file);
    } else {
        unlink(file->note);
        unlink(file->path);
    }
}
