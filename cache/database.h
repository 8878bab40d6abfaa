/*
 * The store's sqlite file. It is only an index, so nothing here fails: a database that is missing,
 * locked or read-only gives no rows and takes none, and a damaged one is started afresh. Threads
 * may share it.
 */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

#include "runtime/base/arena.h"

typedef struct sn_database sn_database;

/* A statement's parameter: `text`, or if that is NULL `number`. */
typedef struct sn_cell {
    const char *text;
    int64_t number;
} sn_cell;

/* Opens nothing yet. What is queued is written when the arena is freed. */
sn_database *sn_database_new(sn_arena *arena, const char *path, bool read_only);

/* `sql` must be a string constant, by which its prepared statement is found again. */
void sn_database_read(sn_database *db, const char *sql, const sn_cell *cells, size_t count,
                      void (*row)(void *user, sqlite3_stmt *statement), void *user);
/* Copies the cells. Reads do not see the change until the next flush. */
void sn_database_queue(sn_database *db, const char *sql, const sn_cell *cells, size_t count);
/* Writes what is queued, in one transaction. */
void sn_database_flush(sn_database *db);

/* Reads share one lock, which keeps other processes from writing. Drop it before slow work. */
void sn_database_release(sn_database *db);

/* A text column; "" for none. */
const char *sn_database_text(sqlite3_stmt *statement, int column);
