#include "cache/stamp.h"

#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "cache/database.h"
#include "cache/tree.h"

enum { IS_FOLDER = 1, IS_EXECUTABLE = 2, IS_COMPILED = 4 };

struct reading {
    sn_arena *arena;
    sn_stamp **stamps;
    size_t count;
    sn_words folders;
};

static sn_cell folder_id(const char *folder)
{
    return (sn_cell){.number = (int64_t)XXH3_64bits(folder, strlen(folder))};
}

static bool read_digest(sn_digest *out, sqlite3_stmt *row, int column)
{
    const char *hex = sn_database_text(row, column);

    return strlen(hex) == sizeof out->hex - 1 && memcpy(out->hex, hex, sizeof out->hex);
}

static void read_stamp(void *user, sqlite3_stmt *row)
{
    struct reading *reading = user;
    sn_stamp *stamp = SN_NEW(reading->arena, sn_stamp, 1);
    int flags = sqlite3_column_int(row, 5);

    if (!read_digest(&stamp->recipe, row, 2) || !read_digest(&stamp->object.sha256, row, 3))
        return;
    stamp->file = sn_arena_strdup(reading->arena, sn_database_text(row, 0));
    stamp->signature = sqlite3_column_int64(row, 1);
    stamp->object.size = sqlite3_column_int64(row, 4);
    stamp->object.folder = flags & IS_FOLDER;
    stamp->object.executable = flags & IS_EXECUTABLE;
    stamp->compiled = flags & IS_COMPILED;
    stamp->compiler = sn_arena_strdup(reading->arena, sn_database_text(row, 6));
    *SN_PUSH(reading->arena, reading->stamps, reading->count) = stamp;
}

sn_map sn_stamps_read(sn_arena *arena, sn_store *store, int at, const char *folder)
{
    struct reading reading = {arena};
    sn_map stamps = {0};
    sn_cell id = folder_id(folder);

    sn_database_read(sn_store_database(store),
                     "SELECT file, signature, recipe, sha256, size, flags, compiler FROM stamps "
                     "WHERE folder = ?",
                     &id, 1, read_stamp, &reading);
    sn_database_release(sn_store_database(store));
    for (size_t i = 0; i < reading.count; i++) {
        sn_stamp *stamp = reading.stamps[i];

        stamp->intact = stamp->signature == sn_tree_signature(at, folder, stamp->file);
        *sn_map_slot(&stamps, arena, stamp->file) = stamp;
    }
    return stamps;
}

void sn_stamp_write(sn_store *store, const char *folder, const sn_stamp *stamp, const char *stem,
                    const char *version)
{
    sn_cell place[] = {folder_id(folder), {folder}};
    sn_cell cells[] = {
        place[0],
        {stamp->file},
        {.number = stamp->signature},
        {stamp->recipe.hex},
        {stamp->object.sha256.hex},
        {.number = stamp->object.size},
        {.number = stamp->object.folder * IS_FOLDER | stamp->object.executable * IS_EXECUTABLE |
                   stamp->compiled * IS_COMPILED},
        {stamp->compiler},
        {stem},
        {version},
    };

    sn_database_queue(sn_store_database(store), "INSERT OR IGNORE INTO folders VALUES (?, ?)",
                      place, SN_COUNT(place));
    sn_database_queue(sn_store_database(store),
                      "REPLACE INTO stamps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
                      "strftime('%s', 'now'))",
                      cells, SN_COUNT(cells));
}

void sn_stamp_drop(sn_store *store, const char *folder, const char *file)
{
    sn_cell cells[] = {folder_id(folder), {file}};

    sn_database_queue(sn_store_database(store), "DELETE FROM stamps WHERE folder = ? AND file = ?",
                      cells, SN_COUNT(cells));
}

static void read_folder(void *user, sqlite3_stmt *row)
{
    struct reading *reading = user;

    sn_words_add(&reading->folders, reading->arena,
                 sn_arena_strdup(reading->arena, sn_database_text(row, 0)));
}

void sn_stamps_trim(sn_arena *arena, sn_store *store)
{
    sn_database *db = sn_store_database(store);
    struct reading reading = {arena};

    sn_database_read(db, "SELECT path FROM folders", NULL, 0, read_folder, &reading);
    for (size_t i = 0; i < reading.folders.count; i++) {
        sn_cell id = folder_id(reading.folders.items[i]);

        if (!access(reading.folders.items[i], F_OK))
            continue;
        sn_database_queue(db, "DELETE FROM stamps WHERE folder = ?", &id, 1);
        sn_database_queue(db, "DELETE FROM folders WHERE id = ?", &id, 1);
    }
}
