/* The scheduler. Weights come on a thread of their own, while items are first fetched and then
 * compiled. */
#include <stdatomic.h>
#include <string.h>

#include "builders/checkpoint.h"
#include "builders/judge.h"
#include "builders/prebuilt.h"
#include "cache/database.h"
#include "cache/stamp.h"
#include "runtime/base/clock.h"
#include "runtime/base/crew.h"

/* One model's items that are left to compile, which start in order. */
typedef struct queue {
    sn_item **items;
    size_t count, next;
    int running;
} queue;

typedef struct run {
    sn_build *build;
    sn_item **open; /* those that no stamp vouches for */
    size_t open_count, done, total;
    atomic_size_t failures;
    sn_error last; /* failure that was noted */

    pthread_mutex_t mutex; /* for the queues, and for items' actions once they are queued */
    pthread_cond_t progress;
    queue *queues;
    size_t queue_count, first;
} run;

static bool is_stopping(const run *r)
{
    return r->failures && !r->build->options.keep_going && !r->build->options.dry_run;
}

/* A fault in a model or a server fails many items in the same words, which are shown once. */
static void note_failure(run *r, const char *subject, const sn_error *err)
{
    bool again;

    pthread_mutex_lock(&r->mutex);
    again = r->failures++ && !strcmp(r->last.message, err->message);
    r->last = *err;
    pthread_mutex_unlock(&r->mutex);
    if (!again || r->build->options.keep_going)
        sn_build_note(r->build, "%s: %s", subject, again ? "the same failure" : err->message);
}

static void finish(run *r, sn_item *item, sn_action action, double start, const sn_error *err)
{
    const sn_build_options *options = &r->build->options;

    if (action == SN_FAILED && options->dry_run)
        item->reason = sn_build_keep(r->build, err->message), r->failures++;
    else if (action == SN_FAILED)
        note_failure(r, item->artifact->stem, err);
    pthread_mutex_lock(&r->mutex);
    item->action = action;
    pthread_mutex_unlock(&r->mutex);
    pthread_mutex_lock(&r->build->voice);
    if (action == SN_KEPT)
        r->total--;
    else if (options->finished && !options->dry_run)
        options->finished(options->user, item, ++r->done, r->total, sn_clock() - start);
    pthread_mutex_unlock(&r->build->voice);
}

static sn_status record(sn_item *item, sn_task *task, sn_error *err)
{
    sn_build *build = task->build;
    cJSON *fields = build->manifest ? sn_json_new(task->arena) : NULL;
    const char *changed = NULL;
    sn_digest recipe = item->recipe;
    sn_task again = *task;

    again.changed = item->compiler ? &changed : NULL;
    if (fields &&
        (sn_task_recipe(&recipe, fields, &again, NULL) ||
         !sn_digest_equal(&recipe, &item->recipe)) &&
        !changed)
        changed = "a source";
    if (changed)
        sn_build_note(build, "%s: %s changed while it was made, so the next build makes it again",
                      item->artifact->stem, changed);
    item->unsettled = changed;
    for (size_t i = 0; item->compiler && i < item->artifact->need_count; i++)
        item->unsettled |= sn_build_item(build, item->artifact->needs[i])->unsettled;
    if (item->unsettled)
        return SN_OK;
    return sn_record_write(build->store,
                           &(sn_record){item->recipe, item->artifact->stem, build->version,
                                        item->object, item->compiler ? "compiled" : "fetched",
                                        item->compiler, fields},
                           err);
}

static sn_status download(sn_item *item, sn_task *task, sn_error *err)
{
    const sn_build_options *options = &task->build->options;
    const sn_builder *builder = sn_builder_of(item->artifact->model);
    sn_status st = SN_ERR_NOT_FOUND;

    if (options->mode != SN_MODE_COMPILE || (item->pin && builder->downloads))
        st = sn_prebuilt_fetch(&item->object, task, err);
    if (st && builder->downloads && task->build->manifest)
        st = options->dry_run ? SN_OK : builder->make(&item->object, task, err);
    return st || options->dry_run ? st : record(item, task, err);
}

static sn_status fetch_item(void *user, size_t index, sn_arena *scratch, sn_error *err)
{
    run *r = user;
    sn_item *item = r->open[index], judged = *item;
    sn_task task = sn_task_make(r->build, item, scratch);
    double start = sn_clock();

    if (is_stopping(r))
        return SN_OK;
    if (sn_judge(&judged, &task)) {
        *item = judged;
        finish(r, item, SN_KEPT, start, NULL);
        return SN_OK;
    }
    item->reason = judged.reason;
    if (!download(item, &task, err)) {
        finish(r, item, SN_FETCHED, start, NULL);
    } else if (sn_builder_of(item->artifact->model)->downloads) {
        finish(r, item, SN_FAILED, start, err);
    } else if (item->pin || r->build->options.mode == SN_MODE_FETCH) {
        sn_error_prefix(err, item->pin ? "the lock file pins it, and it cannot be fetched"
                                       : "it cannot be fetched");
        finish(r, item, SN_FAILED, start, err);
    } else if (r->build->options.dry_run) {
        if (r->build->options.mode == SN_MODE_BUILD &&
            (r->build->remotes.urls.count || sn_task_get(&task, "prebuilt")))
            item->reason = sn_build_keep(
                r->build, sn_arena_printf(scratch, "%s; %s", item->reason, err->message));
        finish(r, item, SN_COMPILED, start, NULL);
    }
    return SN_OK;
}

static sn_action compile(sn_item *item, sn_task *task, sn_error *err)
{
    const sn_builder *builder = sn_builder_of(item->artifact->model);
    const char *compiler;
    sn_item judged = *item;

    for (size_t i = 0; i < item->artifact->need_count; i++)
        if (sn_build_item(task->build, item->artifact->needs[i])->action == SN_FAILED) {
            sn_error_set(err, SN_ERR_FAILED, "it needs %s, which failed",
                         item->artifact->needs[i]->stem);
            return SN_FAILED;
        }
    sn_build_lock(task->build, task->arena, &item->recipe, item->artifact->stem);
    if (sn_judge(&judged, task)) {
        item->object = judged.object, item->compiler = judged.compiler,
        item->placed = judged.placed;
        return SN_KEPT;
    }
    compiler = builder->identify ? builder->identify(task) : NULL;
    item->compiler = compiler ? sn_build_keep(task->build, compiler) : "";
    return builder->make(&item->object, task, err) || record(item, task, err) ? SN_FAILED
                                                                              : SN_COMPILED;
}

static bool is_ready(const run *r, const queue *q)
{
    const sn_artifact *artifact = q->items[q->next]->artifact;

    for (size_t i = 0; i < artifact->need_count; i++)
        if (sn_build_item(r->build, artifact->needs[i])->action == SN_PENDING)
            return false;
    return !artifact->model->jobs || q->running < artifact->model->jobs;
}

/* With the mutex held. NULL once nothing is left to start. */
static queue *wait_for_work(run *r)
{
    for (;; pthread_cond_wait(&r->progress, &r->mutex)) {
        while (r->first < r->queue_count && r->queues[r->first].next == r->queues[r->first].count)
            r->first++;
        if (r->first == r->queue_count || is_stopping(r))
            return NULL;
        for (queue *q = r->queues + r->first; q < r->queues + r->queue_count; q++)
            if (q->next < q->count && is_ready(r, q))
                return q;
    }
}

static sn_status compile_items(void *user, size_t index, sn_arena *scratch, sn_error *err)
{
    run *r = user;

    (void)index;
    pthread_mutex_lock(&r->mutex);
    for (queue *q; (q = wait_for_work(r));) {
        sn_item *item = q->items[q->next++];
        sn_task task = sn_task_make(r->build, item, scratch);
        double start = sn_clock();

        q->running++;
        pthread_mutex_unlock(&r->mutex);
        finish(r, item, compile(item, &task, err), start, err);
        sn_arena_free(scratch);
        pthread_mutex_lock(&r->mutex);
        q->running--;
        pthread_cond_broadcast(&r->progress);
    }
    pthread_mutex_unlock(&r->mutex);
    return SN_OK;
}

static void reopen_dependents(run *r, sn_arena *scratch)
{
    sn_build *build = r->build;

    build->fetched = true;
    for (bool settled = false; !settled;) {
        settled = true;
        for (sn_item *item = build->items; item < build->items + build->item_count; item++) {
            sn_task task = sn_task_make(build, item, scratch);

            if (item->artifact->need_count && !sn_judge_needs(item, &task))
                settled = false, r->total++;
        }
    }
}

/* The queues are stretches of `open`, where a model's items lie together. */
static size_t make_queues(run *r, sn_arena *arena)
{
    size_t count = 0;

    for (sn_item *item = r->build->items; item < r->build->items + r->build->item_count; item++) {
        if (item->action != SN_PENDING || item->skipped)
            continue;
        if (!count || r->open[count - 1]->artifact->model != item->artifact->model)
            SN_PUSH(arena, r->queues, r->queue_count)->items = &r->open[count];
        r->queues[r->queue_count - 1].count++;
        r->open[count++] = item;
    }
    return count;
}

static sn_status run_half(void *user, size_t half, sn_arena *scratch, sn_error *err)
{
    run *r = user;
    sn_build *build = r->build;
    size_t jobs = (size_t)build->options.jobs, left;

    if (half) {
        for (size_t i = 0; i < build->checkpoint_count && !is_stopping(r); i++)
            if (build->options.dry_run)
                build->checkpoints[i]->action = SN_KEPT;
            else if (sn_checkpoint_bring(build->checkpoints[i], build, err))
                note_failure(
                    r, sn_arena_printf(scratch, "the weights %s", build->checkpoints[i]->name),
                    err);
        return SN_OK;
    }
    SN_TRY(sn_crew_run(r->open_count, SN_FILES_AT_ONCE, fetch_item, r, err));
    reopen_dependents(r, scratch);
    left = make_queues(r, scratch);
    return sn_crew_run(left < jobs ? left : jobs, jobs, compile_items, r, err);
}

sn_status sn_build_run(sn_build *build, sn_error *err)
{
    run r = {build, SN_NEW(build->arena, sn_item *, build->item_count),
             .mutex = PTHREAD_MUTEX_INITIALIZER, .progress = PTHREAD_COND_INITIALIZER};
    sn_arena scratch = {0};

    for (sn_item *item = build->items; item < build->items + build->item_count; item++) {
        sn_task task = sn_task_make(build, item, &scratch);

        if (!item->skipped && !sn_judge_quickly(item, &task))
            r.open[r.open_count++] = item;
    }
    sn_arena_free(&scratch);
    sn_database_release(sn_store_database(build->store));
    r.total = r.open_count;
    SN_TRY(sn_crew_run(2, r.open_count && build->checkpoint_count ? 2 : 1, run_half, &r, err));
    for (sn_item *item = build->items; item < build->items + build->item_count; item++)
        if (item->weights && item->weights->action == SN_FAILED && !item->skipped)
            item->action = SN_FAILED;
    if (!r.failures)
        return SN_OK;
    return sn_fail(err, SN_ERR_FAILED, "%zu %s%s", (size_t)r.failures,
                   build->options.dry_run ? "would fail" : "failed",
                   build->options.keep_going || build->options.dry_run
                       ? ""
                       : "; the output folder is as it was");
}
