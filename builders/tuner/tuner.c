#include "builders/tuner/tuner.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "builders/tuner/shape.h"
#include "builders/tuning.h"
#include "runtime/device/card.h"

/*
 * A range is tuned at shapes that grow fourfold from about a tile's worth of rows. Past the last
 * the card is full many times over, and the best tile no longer changes.
 */
enum { GROWTH = 4, LEAST_WORK = 64, MOST_WORK = 16384, ROWS_A_TILE = 64 };

/* The product of the axes that are ranges, when each is the same part of the way up on a log scale.
 */
static double set_way(sn_axis *fixed, const sn_graph_request *request, double way)
{
    double work = 1;

    for (size_t i = 0; i < request->axis_count; i++) {
        const sn_axis *axis = &request->axes[i];
        double least = fmax(1, (double)axis->min);

        fixed[i] = *axis;
        if (axis->min != axis->max)
            work *= (double)(fixed[i].min = fixed[i].max =
                                 llround(least * pow((double)axis->max / least, way)));
    }
    return work;
}

/* A site's last tile so far reaches halfway to this shape, where the new winner takes over. */
static void add_winner(cJSON *tiles, const sn_sweep *sweep, sn_arena *arena)
{
    cJSON *stretches = (cJSON *)sn_json_get(tiles, sweep->site),
          *last = stretches ? stretches->child->prev : NULL;
    int64_t before = last ? strtoll(last->string, NULL, 10) : 0;
    int64_t halfway =
        (int64_t)ceil(sqrt((double)before * (double)sweep->rows) / ROWS_A_TILE) * ROWS_A_TILE;

    if (before >= sweep->rows)
        return;
    if (last && halfway < sweep->rows && strcmp(last->valuestring, sweep->winner) != 0)
        cJSON_AddStringToObject(stretches, sn_arena_printf(arena, "%" PRId64, halfway),
                                last->valuestring);
    if (last && (halfway < sweep->rows || !strcmp(last->valuestring, sweep->winner)))
        cJSON_Delete(cJSON_DetachItemViaPointer(stretches, last));
    cJSON_AddStringToObject(stretches ? stretches : cJSON_AddObjectToObject(tiles, sweep->site),
                            sn_arena_printf(arena, "%" PRId64, sweep->rows), sweep->winner);
}

static sn_status tune_item(const sn_tuner *tuner, const sn_task *task, const char *card,
                           sn_error *err)
{
    cJSON *tiles = sn_json_new(task->arena), *plain = sn_json_new(task->arena);
    sn_graph_request ranged, fixed;
    double least, most, work;
    sn_axis *axes;

    SN_TRY(sn_graph_task_request(&ranged, task, err));
    fixed = ranged;
    fixed.axes = axes = SN_NEW(task->arena, sn_axis, ranged.axis_count);
    most = set_way(axes, &ranged, 1);
    least = set_way(axes, &ranged, 0);
    work = fmin(fmax(least, LEAST_WORK), most);
    for (bool last = false; !last; work = fmin(work * GROWTH, most)) {
        sn_sweep *sweeps;
        size_t count;

        last = work >= most || work >= fmax(MOST_WORK, least * GROWTH * GROWTH);
        set_way(axes, &ranged, most > least ? log(work / least) / log(most / least) : 0);
        SN_TRY(sn_tune_shape(&sweeps, &count, tuner, task, &fixed, card, err));
        for (size_t i = 0; i < count; i++)
            add_winner(tiles, &sweeps[i], task->arena);
    }
    for (const cJSON *site = tiles->child; site; site = site->next)
        cJSON_AddItemToObject(plain, site->string,
                              cJSON_Duplicate(site->child->next ? site : site->child, true));
    return task->build->options.dry_run ? SN_OK : sn_tuning_save(task, plain, card, err);
}

sn_status sn_tune(const sn_tuner *tuner, sn_build *build, const sn_item *item, sn_error *err)
{
    sn_arena arena = {0};
    sn_task task = sn_task_make(build, item, &arena);
    sn_card card = {0};
    sn_status st = build->options.dry_run ? SN_OK : sn_card_query(&card, tuner->device, err);

    if (!st && (st = tune_item(tuner, &task, card.name, err)))
        sn_error_prefix(err, "%s", item->artifact->stem);
    sn_arena_free(&arena);
    return st;
}
