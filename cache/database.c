#include "cache/database.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { BUSY_MS = 3000, RETRY_MS = 2, MOST_STATEMENTS = 16 };

static const char schema[] =
    "CREATE TABLE IF NOT EXISTS hashes (file INTEGER PRIMARY KEY, signature INTEGER, sha256 TEXT);"
    "CREATE TABLE IF NOT EXISTS timings (key TEXT PRIMARY KEY, outcome TEXT) WITHOUT ROWID;"
    "CREATE TABLE IF NOT EXISTS folders (id INTEGER PRIMARY KEY, path TEXT);"
    "CREATE TABLE IF NOT EXISTS stamps (folder INTEGER, file TEXT, signature INTEGER, recipe TEXT,"
    " sha256 TEXT, size INTEGER, flags INTEGER, compiler TEXT, stem TEXT, version TEXT,"
    " time INTEGER, PRIMARY KEY (folder, file)) WITHOUT ROWID;";

struct change {
    const char *sql;
    sn_cell *cells;
    size_t count;
};

struct sn_database {
    const char *path;
    bool read_only;
    bool unusable; /* for reading: it has been tried */
    pthread_mutex_t mutex;
    sqlite3 *handle;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[MOST_STATEMENTS];

    sn_arena queue;
    struct change *changes;
    size_t change_count;
};

static void disconnect(sn_database *db)
{
    for (size_t i = 0; i < MOST_STATEMENTS; i++)
        sqlite3_finalize(db->prepared[i].statement);
    memset(db->prepared, 0, sizeof db->prepared);
    sqlite3_close(db->handle);
    db->handle = NULL;
}

/* Gives up after an error. True if the file was at fault, and is now gone. */
static bool abandon(sn_database *db, int result)
{
    disconnect(db);
    db->unusable = true;
    return (result == SQLITE_CORRUPT || result == SQLITE_NOTADB) && !db->read_only &&
           !unlink(db->path);
}

/* sqlite takes a file system that has no locks for a busy one, and would wait its full time. */
static int wait_for_lock(void *unused, int attempts)
{
    (void)unused;
    return errno != ENOLCK && attempts < BUSY_MS / RETRY_MS && !usleep(1000 * RETRY_MS);
}

/* The rollback journal, unlike the write-ahead log, works on network file systems. */
static int connect_to(sn_database *db, int flags)
{
    int result;

    if (db->handle)
        return SQLITE_OK;
    if ((result = sqlite3_open_v2(db->path, &db->handle, flags | SQLITE_OPEN_NOMUTEX, NULL)))
        return result;
    sqlite3_busy_handler(db->handle, wait_for_lock, NULL);
    return sqlite3_exec(db->handle, "PRAGMA synchronous = OFF", NULL, NULL, NULL);
}

static int execute(sn_database *db, const char *sql, const sn_cell *cells, size_t count,
                   void (*row)(void *, sqlite3_stmt *), void *user)
{
    sqlite3_stmt *statement;
    size_t at = 0;
    int result;

    while (at < MOST_STATEMENTS - 1 && db->prepared[at].sql && db->prepared[at].sql != sql)
        at++;
    if (db->prepared[at].sql != sql) {
        sqlite3_finalize(db->prepared[at].statement);
        if ((result = sqlite3_prepare_v2(db->handle, sql, -1, &db->prepared[at].statement, NULL)))
            return result;
        db->prepared[at].sql = sql;
    }
    statement = db->prepared[at].statement;
    for (size_t i = 0; i < count; i++)
        if (cells[i].text)
            sqlite3_bind_text(statement, (int)i + 1, cells[i].text, -1, SQLITE_STATIC);
        else
            sqlite3_bind_int64(statement, (int)i + 1, cells[i].number);
    while ((result = sqlite3_step(statement)) == SQLITE_ROW && row)
        row(user, statement);
    sqlite3_reset(statement);
    return result == SQLITE_DONE ? SQLITE_OK : result;
}

void sn_database_read(sn_database *db, const char *sql, const sn_cell *cells, size_t count,
                      void (*row)(void *user, sqlite3_stmt *statement), void *user)
{
    pthread_mutex_lock(&db->mutex);
    if (!db->unusable) {
        int result = connect_to(db, db->read_only ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE);

        if (!result && sqlite3_get_autocommit(db->handle))
            result = execute(db, "BEGIN", NULL, 0, NULL, NULL);
        if (result || (result = execute(db, sql, cells, count, row, user)))
            abandon(db, result);
    }
    pthread_mutex_unlock(&db->mutex);
}

void sn_database_release(sn_database *db)
{
    pthread_mutex_lock(&db->mutex);
    if (db->handle && !sqlite3_get_autocommit(db->handle))
        execute(db, "COMMIT", NULL, 0, NULL, NULL);
    pthread_mutex_unlock(&db->mutex);
}

void sn_database_queue(sn_database *db, const char *sql, const sn_cell *cells, size_t count)
{
    sn_cell *copy;

    if (db->read_only)
        return;
    pthread_mutex_lock(&db->mutex);
    copy = SN_NEW(&db->queue, sn_cell, count);
    for (size_t i = 0; i < count; i++)
        copy[i] = cells[i].text ? (sn_cell){sn_arena_strdup(&db->queue, cells[i].text)} : cells[i];
    *SN_PUSH(&db->queue, db->changes, db->change_count) = (struct change){sql, copy, count};
    pthread_mutex_unlock(&db->mutex);
}

static int write_changes(sn_database *db)
{
    int result;

    /* Another process may have replaced the file since it was read. */
    disconnect(db);
    if ((result = connect_to(db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE)) ||
        (result = execute(db, "BEGIN IMMEDIATE", NULL, 0, NULL, NULL)) ||
        (result = sqlite3_exec(db->handle, schema, NULL, NULL, NULL)))
        return result;
    for (const struct change *each = db->changes; each < db->changes + db->change_count; each++)
        if ((result = execute(db, each->sql, each->cells, each->count, NULL, NULL)))
            return result;
    db->unusable = false;
    return execute(db, "COMMIT", NULL, 0, NULL, NULL);
}

void sn_database_flush(sn_database *db)
{
    pthread_mutex_lock(&db->mutex);
    for (int attempt = 0; db->change_count && attempt < 2; attempt++) {
        int result = write_changes(db);

        if (!result || !abandon(db, result))
            break;
    }
    sn_arena_free(&db->queue);
    db->changes = NULL;
    db->change_count = 0;
    pthread_mutex_unlock(&db->mutex);
}

static void close_database(void *item)
{
    sn_database_flush(item);
    disconnect(item);
}

sn_database *sn_database_new(sn_arena *arena, const char *path, bool read_only)
{
    sn_database *db = SN_NEW(arena, sn_database, 1);

    *db = (sn_database){.path = path, .read_only = read_only, .mutex = PTHREAD_MUTEX_INITIALIZER};
    sn_arena_own(arena, db, close_database, NULL);
    return db;
}

const char *sn_database_text(sqlite3_stmt *statement, int column)
{
    const char *text = (const char *)sqlite3_column_text(statement, column);

    return text ? text : "";
}
