#include "builders/tuner/heat.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "builders/process.h"
#include "cache/database.h"
#include "runtime/base/clock.h"
#include "runtime/base/crew.h"
#include "runtime/base/file.h"
#include "runtime/base/path.h"

enum { PATIENCE = 30 /* seconds */ };

typedef struct running {
    sn_heat *heat;
    sn_arena *arena; /* for the timing thread alone */
    size_t next;     /* the entrant that the worker is on */
    bool ready;      /* the worker has run the base */
    double heard;
    atomic_bool failed;
} running;

/* An outcome is "BASE SECONDS", or else words that say what is wrong. */
static void settle(running *r, size_t index, const char *outcome)
{
    sn_entrant *entrant = &r->heat->entrants[index];
    char *end;

    entrant->base = strtod(outcome, &end);
    entrant->seconds = strtod(end, NULL);
    entrant->fault = entrant->seconds > 0
                         ? NULL
                         : sn_arena_printf(r->arena, "%.*s", (int)strcspn(outcome, "\n"), outcome);
    entrant->settled = true;
    r->heat->settled(r->heat->user, index);
}

static void read_timing(void *user, sqlite3_stmt *row)
{
    sn_buf_printf(user, "%s", sn_database_text(row, 0));
}

static void skip_settled(running *r)
{
    while (r->next < r->heat->count && r->heat->entrants[r->next].settled)
        r->next++;
}

/* What merely failed here, perhaps for want of memory, is tried again another time. */
static void record(running *r, const char *outcome, bool lasting)
{
    sn_entrant *entrant = &r->heat->entrants[r->next];
    sn_database *db = sn_store_database(r->heat->build->store);

    entrant->spent = sn_clock() - r->heard;
    settle(r, r->next, outcome);
    if (lasting) {
        sn_database_queue(db, "REPLACE INTO timings VALUES (?, ?)",
                          (sn_cell[]){{entrant->key.hex}, {outcome}}, 2);
        sn_database_flush(db);
    }
    skip_settled(r);
}

static bool hear(void *user, const char *line)
{
    running *r = user;
    bool result = !strncmp(line, "result ", 7), skipped = !strncmp(line, "skipped ", 8);

    if ((result || skipped) && r->next < r->heat->count)
        record(r, line + (result ? 7 : 8), result);
    else if (!strcmp(line, "ready\n"))
        r->ready = true;
    else if (strcmp(line, "waiting\n") != 0)
        return false;
    r->heard = sn_clock();
    return true;
}

static const char *last_words(const sn_process *worker)
{
    static const char tool[] = "sn-build: ";
    const char *said = worker->output;

    return *said ? said + (strncmp(said, tool, sizeof tool - 1) ? 0 : sizeof tool - 1)
                 : "it hung, or its worker died";
}

static sn_status time_all(running *r, sn_error *err)
{
    const sn_heat *heat = r->heat;
    const char *patience = sn_env("SN_TUNE_PATIENCE");

    for (skip_settled(r); r->next < heat->count;) {
        sn_process worker = {
            .patience = patience ? strtod(patience, NULL) : PATIENCE, .line = hear, .user = r};

        sn_words_add(&worker.args, r->arena, "/proc/self/exe");
        sn_words_add(&worker.args, r->arena, "tune-worker");
        sn_words_add(&worker.args, r->arena, sn_arena_printf(r->arena, "%d", heat->device));
        sn_words_add(&worker.args, r->arena, heat->folder);
        for (size_t i = r->next; i < heat->count; i++)
            if (!heat->entrants[i].settled)
                sn_words_add(&worker.args, r->arena, sn_arena_printf(r->arena, "%zu", i));
        r->ready = false;
        sn_process_run(&worker, r->arena, err);
        if (!r->ready)
            return sn_fail(err, SN_ERR_FAILED, "the model does not run untuned: %s",
                           last_words(&worker));
        if (r->next < heat->count)
            record(r, last_words(&worker), false);
    }
    return SN_OK;
}

static sn_status prepare_one(void *user, size_t index, sn_arena *scratch, sn_error *err)
{
    running *r = user;
    const sn_heat *heat = r->heat;
    const char *path = sn_arena_printf(scratch, "%s/%zu.snp", heat->folder, index);

    if (r->failed ||
        !heat->prepare(heat->user, index, heat->entrants[index].cached ? NULL : path, scratch, err))
        return SN_OK;
    return sn_file_write(sn_arena_printf(scratch, "%s/%zu.failed", heat->folder, index),
                         &(sn_span){err->message, strlen(err->message)}, 1, err);
}

static sn_status run_half(void *user, size_t half, sn_arena *scratch, sn_error *err)
{
    running *r = user;
    sn_status st = half ? time_all(r, err)
                        : sn_crew_run(r->heat->count, (size_t)r->heat->build->options.jobs,
                                      prepare_one, r, err);

    /* The worker would otherwise wait for ever for a package. */
    if (st && !half)
        sn_path_remove(sn_arena_printf(scratch, "%s/base.snp", r->heat->folder));
    r->failed |= st != SN_OK;
    return st;
}

sn_status sn_heat_run(sn_heat *heat, sn_arena *arena, sn_error *err)
{
    sn_database *db = sn_store_database(heat->build->store);
    running r = {heat, arena};

    for (size_t i = 0; !heat->afresh && i < heat->count; i++) {
        sn_buf outcome = {0};

        sn_database_read(db, "SELECT outcome FROM timings WHERE key = ?",
                         &(sn_cell){heat->entrants[i].key.hex}, 1, read_timing, &outcome);
        if ((heat->entrants[i].cached = outcome.size))
            settle(&r, i, outcome.data);
        sn_buf_free(&outcome);
    }
    sn_database_release(db);
    return sn_crew_run(2, 2, run_half, &r, err);
}
