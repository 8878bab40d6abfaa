/* The process that runs untried kernels. */
#include <string.h>
#include <unistd.h>

#include "builders/tuner/heat.h"
#include "runtime/base/compare.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/trial.h"

enum { POLL_US = 5000, POLLS_A_LINE = 100 };
static const double DURATION = 0.01;
/* A candidate that takes this many times as long at its first turn gets no second. */
static const double HOPELESS = 1.03;

typedef struct function_trial {
    sn_trial *base, *rival;
    const sn_tensor *results;
    size_t count;
} function_trial;

typedef struct worker {
    sn_arena *arena;
    sn_engine *engine;
    const char *folder;
    function_trial *trials;
    double tolerance;
    void (*say)(const char *line);
} worker;

static sn_status start(worker *w, sn_error *err)
{
    const sn_plan *plan = w->engine->plan;

    w->tolerance = sn_axes_tolerance(w->engine->catalogue.offers->entry->axes);
    w->trials = SN_NEW(w->arena, function_trial, plan->routine_count);
    for (size_t i = 0; i < plan->routine_count; i++) {
        function_trial *t = &w->trials[i];

        SN_TRY(sn_trial_open(&t->base, w->arena, w->engine, plan->routines[i].name, NULL, 0, err));
        SN_TRY(sn_trial_open(&t->rival, w->arena, w->engine, plan->routines[i].name, NULL, 0, err));
        SN_TRY(sn_trial_run(&t->results, &t->count, t->base, err));
        SN_TRY(sn_trial_time(&(double){0}, t->base, DURATION / 2, err));
    }
    w->say("ready");
    return SN_OK;
}

/* Sets `line` to the outcome. A failure is one that the process cannot go on after. */
static sn_status race(const char **line, const worker *w, const char *path, sn_arena *arena,
                      sn_error *err)
{
    double base = 0, own = 0, seconds;

    for (const function_trial *t = w->trials; t < w->trials + w->engine->plan->routine_count; t++) {
        const sn_tensor *results;
        size_t count;
        double sums[2] = {0, 0};
        int turn;

        SN_TRY(sn_trial_use(t->rival, path, err));
        SN_TRY(sn_trial_run(&results, &count, t->rival, err));
        for (size_t i = 0; i < count; i++) {
            double error = sn_tensor_error(&results[i], &t->results[i]);

            if (error > w->tolerance) {
                *line =
                    sn_arena_printf(arena, "result its %s is wrong, with a relative error of %.2g",
                                    results[i].name, error);
                return SN_OK;
            }
        }
        /* In the order base, own, own, base, so that a drift of the clocks cancels. */
        for (turn = 0; turn < 4 && (turn != 2 || sums[1] < HOPELESS * sums[0]); turn++) {
            SN_TRY(sn_trial_time(&seconds, turn % 3 ? t->rival : t->base, DURATION / 2, err));
            sums[turn % 3 > 0] += seconds;
        }
        base += 2 * sums[0] / turn, own += 2 * sums[1] / turn;
    }
    *line = sn_arena_printf(arena, "result %.9g %.9g", base, own);
    return SN_OK;
}

static sn_status take_turn(const worker *w, const char *number, sn_arena *arena, sn_error *err)
{
    const char *path = sn_arena_printf(arena, "%s/%s.snp", w->folder, number), *line;
    const char *failed = sn_arena_printf(arena, "%s/%s.failed", w->folder, number);
    const char *base = sn_arena_printf(arena, "%s/base.snp", w->folder);
    sn_buf why = {0};
    int polls = 0;

    for (; access(path, F_OK) && sn_file_read(&why, failed, NULL); usleep(POLL_US)) {
        if (access(base, F_OK))
            return sn_fail(err, SN_ERR_FAILED, "the tuner has gone");
        if (++polls % POLLS_A_LINE == 0)
            w->say("waiting");
    }
    line = sn_arena_printf(arena, "skipped %.*s", (int)strcspn(sn_buf_text(&why), "\n"),
                           sn_buf_text(&why));
    sn_buf_free(&why);
    w->say("waiting");
    if (!access(path, F_OK))
        SN_TRY(race(&line, w, path, arena, err));
    w->say(line);
    return SN_OK;
}

sn_status sn_heat_work(int device, const char *folder, sn_words numbers,
                       void (*say)(const char *line), sn_error *err)
{
    sn_options options = {SN_OPTIONS_VERSION, device, .weights.splat = true};
    sn_arena arena = {0};
    worker w = {&arena, .folder = folder, .say = say};
    sn_status st = sn_engine_open(&w.engine, sn_arena_printf(&arena, "%s/base.snp", folder), NULL,
                                  &options, err);

    if (!st)
        st = start(&w, err);
    for (size_t i = 0; !st && i < numbers.count; i++) {
        sn_arena scratch = {0};

        st = take_turn(&w, numbers.items[i], &scratch, err);
        sn_arena_free(&scratch);
    }
    sn_arena_free(&arena);
    sn_engine_close(w.engine);
    return st;
}
