#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "builders/builder.h"
#include "builders/tuner/tuner.h"
#include "cli/model.h"
#include "cli/progress.h"
#include "cli/session.h"
#include "runtime/base/clock.h"
#include "runtime/base/target.h"

enum { USUAL_BREADTH = 12, MOST_BREADTH = 1000 };
static const double SLOW_COMPILE = 1;

typedef struct report {
    sn_cli *cli;
    cJSON *shapes;
    sn_map warned;
    double start;
} report;

static void on_timing(void *user, const sn_sweep *sweep, size_t done, size_t total)
{
    report *r = user;

    r->start = done == 1 ? sn_clock() : r->start;
    sn_progress_bar((double)(done - 1) / (double)total, r->start,
                    "%zu of %zu, %s at %" PRId64 " rows: %s", done, total, sweep->site, sweep->rows,
                    sweep->shape);
}

static bool is_news(report *r, const char *name, const char *kind)
{
    void **warned =
        sn_map_slot(&r->warned, r->cli->arena, sn_arena_printf(r->cli->arena, "%s %s", kind, name));
    bool first = !*warned;

    *warned = r;
    return first;
}

static void add_candidate(report *r, cJSON *node, const sn_sweep *sweep,
                          const sn_candidate *candidate)
{
    const sn_cubin *kernel = &candidate->kernel;
    const char *name = sn_arena_printf(r->cli->arena, "%s as %s", sweep->site, candidate->tile);

    cJSON_AddStringToObject(node, "tile", candidate->tile);
    cJSON_AddNumberToObject(node, "estimate", round(candidate->estimate));
    if (r->cli->dry_run)
        return;
    if (candidate->fault)
        cJSON_AddStringToObject(node, "fault", candidate->fault);
    else
        cJSON_AddNumberToObject(node, "ratio", candidate->ratio);
    cJSON_AddBoolToObject(node, "cached", candidate->cached);
    cJSON_AddNumberToObject(node, "registers", kernel->registers);
    cJSON_AddNumberToObject(node, "spilled", kernel->spilled);
    cJSON_AddNumberToObject(node, "compile_seconds", kernel->seconds);
    if (candidate->fault && is_news(r, name, "fault"))
        sn_progress_note("sn-build: %s is unusable: %s", name, candidate->fault);
    if (kernel->spilled && is_news(r, name, "spill"))
        sn_progress_note("sn-build: %s spills %d bytes of registers", name, kernel->spilled);
    if (kernel->fresh && kernel->seconds > SLOW_COMPILE && is_news(r, name, "compile"))
        sn_progress_note("sn-build: %s took %.1f s to compile", name, kernel->seconds);
}

static void add_sweep(report *r, cJSON *node, const sn_sweep *sweep)
{
    double best = INFINITY, worst = 0;
    size_t unusable = 0, cached = 0;
    int registers = 0;
    cJSON *list;

    cJSON_AddStringToObject(node, "site", sweep->site);
    cJSON_AddStringToObject(node, "shape", sweep->shape);
    cJSON_AddNumberToObject(node, "rows", (double)sweep->rows);
    cJSON_AddStringToObject(node, "winner", sweep->winner);
    list = cJSON_AddArrayToObject(node, "candidates");
    if (r->cli->dry_run && !r->cli->json)
        printf("  %s at %" PRId64 " rows:", sweep->site, sweep->rows);
    for (const sn_candidate *c = sweep->candidates; c < sweep->candidates + sweep->count; c++) {
        add_candidate(r, sn_json_append(list), sweep, c);
        unusable += c->fault != NULL, cached += c->cached;
        best = fmin(best, c->ratio), worst = c->fault ? worst : fmax(worst, c->ratio);
        registers = strcmp(c->tile, sweep->winner) ? registers : c->kernel.registers;
        if (r->cli->dry_run && !r->cli->json)
            printf(" %s%s", c->tile, c + 1 < sweep->candidates + sweep->count ? "," : "\n");
    }
    if (r->cli->dry_run)
        return;
    cJSON_AddNumberToObject(node, "spread", worst / best);
    cJSON_AddNumberToObject(node, "unusable", (double)unusable);
    cJSON_AddBoolToObject(node, "cached", cached == sweep->count);
    cJSON_AddNumberToObject(node, "compile_seconds", sweep->compile_seconds);
    cJSON_AddNumberToObject(node, "timing_seconds", sweep->timing_seconds);
    if (!r->cli->json)
        printf("  %s at %" PRId64 " rows: %s, %d registers; %zu candidates, %zu unusable, spread "
               "%.2f; compile %.1f s, timing %.1f s%s\n",
               sweep->site, sweep->rows, sweep->winner, registers, sweep->count, unusable,
               worst / best, sweep->compile_seconds, sweep->timing_seconds,
               cached == sweep->count ? ", cached" : "");
}

static void on_swept(void *user, const sn_sweep *sweeps, size_t count, double before, double after)
{
    report *r = user;
    cJSON *shape = count ? sn_json_append(r->shapes) : NULL, *list;

    if (!shape)
        return;
    sn_progress_end();
    cJSON_AddStringToObject(shape, "stem", sweeps->stem);
    if (!r->cli->dry_run) {
        cJSON_AddNumberToObject(shape, "untuned_seconds", before);
        cJSON_AddNumberToObject(shape, "tuned_seconds", after);
    }
    if (!r->cli->json)
        printf(r->cli->dry_run ? "%s\n" : "%s: %.4f ms, tuned %.4f ms\n", sweeps->stem,
               1e3 * before, 1e3 * after);
    list = cJSON_AddArrayToObject(shape, "sweeps");
    for (size_t i = 0; i < count; i++)
        if (sweeps[i].count)
            add_sweep(r, sn_json_append(list), &sweeps[i]);
    fflush(stdout);
}

static bool runs_on(const sn_item *item, const sn_card *card)
{
    sn_target target;

    return sn_builder_of(item->artifact->model) == &sn_builder_graph &&
           sn_target_parse(&target, sn_artifact_axis(item->artifact, "arch")->text) &&
           (!card->capability || sn_target_fit(target, card->capability));
}

static sn_status run(sn_cli *cli, sn_error *err)
{
    cJSON *root = sn_json_new(cli->arena);
    report r = {cli, cJSON_AddArrayToObject(root, "shapes")};
    sn_tuner tuner = {0, 0, on_timing, on_swept, &r, sn_cli_flag(cli, "force")};
    int64_t breadth = USUAL_BREADTH;
    sn_build_options options;
    sn_card card = {0};
    size_t tuned = 0, failed = 0;
    sn_build *build;

    SN_TRY(sn_cli_int(&breadth, cli, "candidates", 1, MOST_BREADTH, err));
    tuner.breadth = (size_t)breadth;
    if (sn_cli_flag(cli, "device"))
        SN_TRY(sn_cli_refuse(cli, sn_card_parse(&tuner.device, sn_cli_value(cli, "device"), err)));
    if (tuner.device == SN_DEVICE_CPU)
        return sn_fail_usage(cli, err, "tuning times kernels on a card, so --device cannot be cpu");
    SN_TRY(sn_session_options(&options, cli, SN_MODE_COMPILE, err));
    options.unpinned = true;
    SN_TRY(sn_session_plan(&build, cli, &options, err));
    if (!cli->dry_run && sn_card_query(&card, tuner.device, err)) {
        sn_error_prefix(err, "tuning needs a card");
        return SN_ERR_NO_DEVICE;
    }
    cJSON_AddStringToObject(root, "card", card.name);
    for (size_t i = 0; i < build->item_count; i++)
        if (runs_on(&build->items[i], &card) && ++tuned &&
            sn_tune(&tuner, build, &build->items[i], err)) {
            if (!options.keep_going)
                return err->status;
            sn_progress_note("sn-build: %s", err->message);
            failed++;
        }
    if (!tuned)
        return sn_fail(err, SN_ERR_NOT_FOUND,
                       "none of the chosen artifacts is a graph for this card");
    if (cli->json)
        puts(sn_json_print(cli->arena, root, true));
    if (failed)
        return sn_fail(err, SN_ERR_FAILED, "%zu of %zu artifacts could not be tuned", failed,
                       tuned);
    if (!cli->dry_run)
        sn_progress_note("%s has the winners; commit it, and run `sn-build`",
                         sn_build_companion(build, "tune"));
    return SN_OK;
}

const sn_verb sn_verb_tune = {
    "tune",
    "[STEM-GLOB...]",
    0,
    SIZE_MAX,
    "time each kernel's tiles on this card, and write the winners to sn-build.tune",
    "With -n it needs no card, and lists each site's tiles in the cost model's order.",
    (const sn_option[]){{"candidates", "N", "time the cost model's best N tiles of each site (12)"},
                        {"force", NULL, "time again what the store has timings of"},
                        SN_DEVICE_OPTION,
                        {0}},
    run,
};
