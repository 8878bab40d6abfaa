#include "builders/tuner/shape.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "builders/tuner/heat.h"
#include "runtime/base/path.h"

/* The second round times only each site's best few, among the first round's winners. */
enum { FINALISTS = 3 };
/* A gain of less than this part of the call is taken for noise. */
static const double LEAST_GAIN = 0.003;
/* Sites with less than this part of the call, by the cost model, could not gain so much. */
static const double LEAST_SHARE = 0.005;

/* The model with one sweep's tile changed, or with NULL every sweep's. */
typedef struct entry {
    sn_sweep *sweep;
    sn_candidate *candidate;
    cJSON *tiles;
} entry;

typedef struct tuning {
    const sn_tuner *tuner;
    const sn_task *task;
    sn_arena *arena;
    const sn_graph_request *request;
    sn_compile_request compiling;
    const char *card;
    sn_sweep *sweeps;
    size_t sweep_count;
    entry *entries;
    size_t entry_count, done;
    sn_heat heat;
    sn_program base;
    double seconds; /* of the last heat's base */
} tuning;

static sn_status build_package(sn_program *program, sn_cubin **cubins, const tuning *t,
                               const cJSON *tiles, const char *path, sn_arena *arena, sn_error *err)
{
    sn_compile_request compiling = t->compiling;
    sn_package_contents contents = {.graph = sn_json_new(arena)};
    sn_task task = *t->task;

    task.arena = arena;
    compiling.tuned = tiles;
    SN_TRY(sn_compile(program, arena, &compiling, err));
    SN_TRY(sn_graph_task_link(&contents, cubins, &task, program, err));
    SN_TRY(sn_graph_task_identity(&contents.identity, &task, t->request, err));
    return path ? sn_package_write(path, &contents, err) : SN_OK;
}

static sn_status prepare(void *user, size_t index, const char *path, sn_arena *scratch,
                         sn_error *err)
{
    const tuning *t = user;
    const entry *e = &t->entries[index];
    sn_program program;
    sn_cubin *cubins;

    SN_TRY(build_package(&program, &cubins, t, e->tiles, path, scratch, err));
    for (size_t i = 0; e->sweep && i < program.site_count; i++)
        if (!strcmp(program.sites[i]->name, e->sweep->site) && !e->candidate->kernel.registers)
            e->candidate->kernel = cubins[program.sites[i]->kernel];
    return SN_OK;
}

static void settled(void *user, size_t index)
{
    tuning *t = user;
    const entry *e = &t->entries[index];
    const sn_entrant *entrant = &t->heat.entrants[index];

    t->seconds = entrant->fault ? t->seconds : entrant->base;
    if (e->sweep) {
        e->sweep->timing_seconds += entrant->spent;
        t->tuner->timing(t->tuner->user, e->sweep, ++t->done, t->entry_count);
    }
}

/* With `sweep`, that one takes `tile` instead. */
static cJSON *winners(const tuning *t, const sn_sweep *sweep, const char *tile)
{
    cJSON *tiles = sn_json_new(t->arena);

    for (size_t i = 0; i < t->sweep_count; i++) {
        const sn_sweep *leader = &t->sweeps[t->sweeps[i].leader];

        cJSON_AddStringToObject(tiles, t->sweeps[i].site, leader == sweep ? tile : leader->winner);
    }
    return tiles;
}

static void enter(tuning *t, sn_sweep *sweep, sn_candidate *candidate)
{
    *SN_PUSH(t->arena, t->entries, t->entry_count) =
        (entry){sweep, candidate, winners(t, sweep, sweep ? candidate->tile : NULL)};
}

/* Times the entries against the model with the tiles `base`. */
static sn_status run_heat(tuning *t, const cJSON *base, sn_error *err)
{
    sn_build *build = t->task->build;
    sn_cubin *cubins;
    sn_key common;
    sn_status st;

    t->heat = (sn_heat){
        build,           t->tuner->device, NULL,    SN_NEW(t->arena, sn_entrant, t->entry_count),
        t->entry_count,  prepare,          settled, t,
        t->tuner->afresh};
    t->done = 0;
    SN_TRY(sn_store_scratch(&t->heat.folder, t->arena, build->store, err));
    SN_TRY(sn_path_make_parents(sn_path_join(t->arena, t->heat.folder, ""), err));
    SN_TRY(build_package(&t->base, &cubins, t, base,
                         sn_path_join(t->arena, t->heat.folder, "base.snp"), t->arena, err));
    sn_key_start(&common, NULL);
    sn_key_add(&common, t->card, sn_bundled_kernels_digest);
    sn_key_add(&common, "plan", sn_json_print(t->arena, t->base.plan, false));
    for (size_t i = 0; i < t->base.kernel_count; i++)
        sn_hasher_add(&common.hasher, cubins[i].bytes.data, cubins[i].bytes.size);
    for (size_t i = 0; i < t->entry_count; i++) {
        sn_key key = common;

        sn_key_add(&key, "tiles", sn_json_print(t->arena, t->entries[i].tiles, false));
        t->heat.entrants[i].key = sn_key_finish(&key);
    }
    st = sn_heat_run(&t->heat, t->arena, err);
    sn_path_remove(t->heat.folder);
    return st;
}

static int by_estimate(const void *a, const void *b)
{
    const sn_candidate *x = a, *y = b;

    return x->estimate != y->estimate ? (x->estimate > y->estimate) - (x->estimate < y->estimate)
                                      : strcmp(x->tile, y->tile);
}

static int by_ratio(const void *a, const void *b)
{
    const sn_candidate *x = a, *y = b;

    return x->ratio != y->ratio ? (x->ratio > y->ratio) - (x->ratio < y->ratio) : by_estimate(a, b);
}

static void add_sweep(tuning *t, const sn_site *site, bool all)
{
    sn_sweep *sweep = SN_PUSH(t->arena, t->sweeps, t->sweep_count);

    *sweep = (sn_sweep){t->task->item->artifact->stem,
                        site->name,
                        site->shape,
                        site->tiles[site->chosen],
                        site->rows,
                        SN_NEW(t->arena, sn_candidate, site->tile_count),
                        site->tile_count,
                        t->sweep_count - 1};
    for (size_t i = 0; i < site->tile_count; i++)
        sweep->candidates[i] = (sn_candidate){site->tiles[i], .ratio = 1, site->costs[i]};
    qsort(sweep->candidates, sweep->count, sizeof *sweep->candidates, by_estimate);
    if (all || sweep->count <= t->tuner->breadth)
        return;
    /* The cost model knows little of the library or of parting a launch, so those are always timed.
     */
    sweep->count = t->tuner->breadth;
    for (size_t i = sweep->count; i < site->tile_count; i++)
        if (!strcmp(sweep->candidates[i].tile, SN_LIBRARY_TILE) ||
            !strcmp(sweep->candidates[i].tile, SN_APART_TILE))
            sweep->candidates[sweep->count++] = sweep->candidates[i];
}

/* A deep model has hundreds of sites, and each candidate runs all of it, so few are swept. */
static void thin_out(tuning *t)
{
    double *cycles = SN_NEW(t->arena, double, t->sweep_count), total = 0;
    sn_sweep *sweep = t->sweeps;

    for (size_t i = 0; i < t->base.site_count; i++) {
        const sn_site *site = t->base.sites[i];
        double own = site->costs[site->chosen] * (double)site->launches;

        total += own;
        if (site->pinned)
            continue;
        for (sweep->leader = 0; strcmp(t->sweeps[sweep->leader].shape, site->shape) != 0;)
            sweep->leader++;
        cycles[sweep++->leader] += own;
    }
    for (size_t i = 0; i < t->sweep_count; i++)
        if (cycles[i] < LEAST_SHARE * total)
            t->sweeps[i].count = 0;
}

/* Gives each sweep the best of its entries, if that beats the base. */
static void crown(tuning *t, bool first)
{
    for (sn_sweep *sweep = t->sweeps; sweep < t->sweeps + t->sweep_count; sweep++) {
        double best = 1 - LEAST_GAIN;

        for (size_t i = 0; i < t->entry_count; i++) {
            const sn_entrant *entrant = &t->heat.entrants[i];
            sn_candidate *candidate = t->entries[i].candidate;
            double ratio = entrant->fault ? INFINITY : entrant->seconds / entrant->base;

            if (t->entries[i].sweep != sweep)
                continue;
            if (first || entrant->fault)
                candidate->ratio = ratio, candidate->fault = entrant->fault,
                candidate->cached = entrant->cached;
            if (ratio < best)
                best = ratio, sweep->winner = candidate->tile;
        }
        qsort(sweep->candidates, sweep->count, sizeof *sweep->candidates, by_ratio);
    }
}

static sn_status run_round(tuning *t, bool first, sn_error *err)
{
    t->entries = NULL;
    t->entry_count = 0;
    for (sn_sweep *sweep = t->sweeps; sweep < t->sweeps + t->sweep_count; sweep++)
        for (size_t i = 0; i < sweep->count && (first || i < FINALISTS); i++)
            if (first || (!sweep->candidates[i].fault &&
                          strcmp(sweep->candidates[i].tile, sweep->winner) != 0))
                enter(t, sweep, &sweep->candidates[i]);
    SN_TRY(run_heat(t, winners(t, NULL, NULL), err));
    crown(t, first);
    return SN_OK;
}

/* Winners that are each right and faster alone must also be so together, or none is taken. */
static sn_status confirm(double *after, tuning *t, const cJSON *untuned, sn_error *err)
{
    const sn_entrant *all;

    t->entries = NULL;
    t->entry_count = 0;
    enter(t, NULL, NULL);
    SN_TRY(run_heat(t, untuned, err));
    all = t->heat.entrants;
    if (all->fault)
        sn_build_note(t->task->build,
                      "%s keeps the cost model's tiles, as the winners together are unusable: %s",
                      t->sweeps->stem, all->fault);
    *after = all->fault ? t->seconds : fmin(all->seconds, t->seconds);
    for (size_t i = 0; (all->fault || all->seconds > all->base) && i < t->sweep_count; i++)
        t->sweeps[i].winner = sn_json_get(untuned, t->sweeps[i].site)->valuestring;
    return SN_OK;
}

sn_status sn_tune_shape(sn_sweep **sweeps, size_t *count, const sn_tuner *tuner,
                        const sn_task *task, const sn_graph_request *request, const char *card,
                        sn_error *err)
{
    tuning t = {tuner, task, task->arena, request, sn_graph_task_target(task), card};
    bool dry = task->build->options.dry_run;
    const cJSON *untuned;
    double after = 0;

    SN_TRY(sn_graph_expand(&t.compiling.graph, t.arena, request, err));
    SN_TRY(sn_task_blame(task, "tiles", sn_compile(&t.base, t.arena, &t.compiling, err), err));
    for (size_t i = 0; i < t.base.site_count; i++)
        if (!t.base.sites[i]->pinned)
            add_sweep(&t, t.base.sites[i], dry);
    untuned = winners(&t, NULL, NULL);
    if (!dry && t.sweep_count) {
        thin_out(&t);
        SN_TRY(run_round(&t, true, err));
        SN_TRY(run_round(&t, false, err));
        SN_TRY(confirm(&after, &t, untuned, err));
    }
    for (sn_sweep *sweep = t.sweeps; sweep < t.sweeps + t.sweep_count; sweep++) {
        sweep->winner = t.sweeps[sweep->leader].winner;
        for (size_t i = 0; i < sweep->count; i++)
            sweep->compile_seconds +=
                sweep->candidates[i].kernel.fresh ? sweep->candidates[i].kernel.seconds : 0;
    }
    tuner->swept(tuner->user, *sweeps = t.sweeps, *count = t.sweep_count, t.seconds, after);
    return SN_OK;
}
