#include "builders/compiler/choice.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/expr.h"
#include "runtime/base/suggest.h"

/* A range is judged at this many sizes. Each new tile is a kernel to compile, so it must earn that.
 */
enum { SAMPLES = 160 };
static const double TOLERATED = 1.05;

double sn_lowering_eval(const sn_lowering *l, const char *expression, const sn_binding *point)
{
    int64_t value;

    return sn_expr_eval(&value, expression, point, l->graph->axis_count, NULL) ? 1 : (double)value;
}

const char *sn_site_name(sn_arena *arena, const char *name)
{
    char *out = sn_arena_strdup(arena, name), *to = out;

    for (const char *at = name; *at && *at != '#';) {
        size_t digits = at == name || at[-1] == '.' ? strspn(at, "0123456789") : 0;

        if (digits && !isalpha((unsigned char)at[digits]))
            *to++ = '*', at += digits;
        else
            *to++ = *at++;
    }
    *to = 0;
    return out;
}

/* Every axis, the same part of the way from its least to its most on a log scale. */
static void point_at(sn_binding *point, const sn_graph *graph, double way)
{
    for (size_t i = 0; i < graph->axis_count; i++) {
        const sn_axis *axis = &graph->axes[i];
        double least = fmax(1, (double)axis->min);

        point[i] = (sn_binding){axis->name, llround(least * pow((double)axis->max / least, way))};
    }
}

static size_t cheapest(double *costs, const sn_tiles *tiles, const sn_lowering *l,
                       const sn_job *job, const sn_binding *point)
{
    size_t best = 0;

    for (size_t i = 0; i < tiles->count; i++)
        if ((costs[i] = tiles->items[i].kind->cost(l, job, &tiles->items[i], point)) < costs[best])
            best = i;
    return best;
}

static void add_stretch(sn_choice *choice, sn_arena *arena, const sn_tile *tile, int64_t rows)
{
    if (!choice->count || choice->stretches[choice->count - 1].tile != tile)
        SN_PUSH(arena, choice->stretches, choice->count)->tile = tile;
    choice->stretches[choice->count - 1].rows = rows;
}

/* Covers the range with few tiles: each goes as far as one can stay near the best. */
static void estimate(sn_choice *choice, const sn_tiles *tiles, const sn_lowering *l,
                     const sn_job *job, const char *rows)
{
    double *costs = SN_NEW(l->arena, double, tiles->count);
    double *excess = SN_NEW(l->arena, double, tiles->count); /* so far; infinite once too far off */
    sn_binding point[SN_MAX_AXES];
    int64_t reached = 0;
    size_t held = 0;

    for (int sample = 0; sample <= SAMPLES && reached < choice->site.rows; sample++) {
        int64_t size;
        size_t best, next = 0;

        point_at(point, l->graph, (double)sample / SAMPLES);
        if ((size = (int64_t)sn_lowering_eval(l, rows, point)) <= reached)
            continue;
        best = cheapest(costs, tiles, l, job, point);
        for (size_t i = 0; i < tiles->count; i++) {
            excess[i] += costs[i] > TOLERATED * costs[best] ? INFINITY : costs[i] / costs[best];
            next = excess[i] < excess[next] ? i : next;
        }
        if (isinf(excess[next])) {
            /* Costs step at whole tiles, so the last tile keeps a size that it only just began. */
            add_stretch(choice, l->arena, &tiles->items[held],
                        (reached + 63) / 64 * 64 < size ? (reached + 63) / 64 * 64 : reached);
            for (size_t i = 0; i < tiles->count; i++)
                excess[i] = costs[i] > TOLERATED * costs[best] ? INFINITY : costs[i] / costs[best];
            next = best;
        }
        held = next;
        reached = size;
    }
    add_stretch(choice, l->arena, &tiles->items[held], reached);
}

static sn_status add_named(sn_choice *choice, const sn_tiles *tiles, sn_arena *arena,
                           const cJSON *name, int64_t rows, sn_error *err)
{
    const char *text = cJSON_IsString(name) ? name->valuestring : "";

    if (rows <= (choice->count ? choice->stretches[choice->count - 1].rows : 0))
        return sn_fail(err, SN_ERR_INVALID, "the rows of the site %s must be rising numbers",
                       choice->site.name);
    for (size_t i = 0; i < tiles->count; i++)
        if (!strcmp(tiles->items[i].name, text)) {
            add_stretch(choice, arena, &tiles->items[i], rows);
            return SN_OK;
        }
    sn_error_set(err, SN_ERR_INVALID, "the site %s cannot take the tile \"%s\"", choice->site.name,
                 text);
    sn_error_suggest(err, text, choice->site.tiles);
    return SN_ERR_INVALID;
}

static sn_status read_choice(sn_choice *choice, const sn_tiles *tiles, sn_arena *arena,
                             const cJSON *given, sn_error *err)
{
    const cJSON *item;

    if (!cJSON_IsObject(given) || !given->child)
        return add_named(choice, tiles, arena, given, INT64_MAX, err);
    cJSON_ArrayForEach (item, given) {
        char *end;
        int64_t rows = strtoll(item->string, &end, 10);

        SN_TRY(add_named(choice, tiles, arena, item, *end ? 0 : rows, err));
    }
    return SN_OK;
}

/* Only a timing or a pin parts a launch, so its cost is beyond any other's. */
static double cost_apart(const sn_lowering *l, const sn_job *job, const sn_tile *tile,
                         const sn_binding *point)
{
    (void)l, (void)job, (void)tile, (void)point;
    return 1e15;
}

static sn_status decide(sn_choice *choice, const sn_compile_request *request, const sn_lowering *l,
                        const sn_job *job, const char *rows)
{
    static const sn_job_kind apart = {.cost = cost_apart};
    sn_site *site = &choice->site;
    const cJSON *pin = sn_json_get(request->pins, site->name);
    const cJSON *tuned = sn_json_get(request->tuned, site->name);
    sn_binding top[SN_MAX_AXES];
    sn_tiles tiles = {0};

    job->kind->list(&tiles, l, job);
    for (size_t i = 0; i < tiles.count; i++)
        tiles.items[i].kind = job->kind;
    if (request->cublaslt && job->part_count && job->parts[0]->product_count)
        sn_job_library_gemm.list(&tiles, l, job);
    if (!tiles.count)
        return sn_fail(l->err, SN_ERR_UNSUPPORTED, "%s: no tile fits %s", site->name,
                       request->target);
    if (job->part_count > 1 && job->parts[0]->product_count)
        *SN_PUSH(l->arena, tiles.items, tiles.count) = (sn_tile){SN_APART_TILE, .kind = &apart};
    point_at(top, l->graph, 1);
    site->rows = (int64_t)sn_lowering_eval(l, rows, top);
    site->tiles = SN_NEW(l->arena, const char *, tiles.count + 1);
    site->costs = SN_NEW(l->arena, double, tiles.count);
    for (; site->tile_count < tiles.count; site->tile_count++)
        site->tiles[site->tile_count] = tiles.items[site->tile_count].name;
    cheapest(site->costs, &tiles, l, job, top);
    if ((site->pinned = pin)) {
        SN_TRY(read_choice(choice, &tiles, l->arena, pin, l->err));
    } else if (!(site->tuned = tuned && !read_choice(choice, &tiles, l->arena, tuned, NULL))) {
        *choice = (sn_choice){*site};
        estimate(choice, &tiles, l, job, rows);
    }
    while (choice->count > 1 && choice->stretches[choice->count - 2].rows >= site->rows)
        choice->count--;
    site->chosen = (size_t)(choice->stretches[choice->count - 1].tile - tiles.items);
    return SN_OK;
}

sn_status sn_choose(sn_choice **out, sn_chooser *chooser, const sn_lowering *l, const sn_job *job,
                    const sn_job_summary *summary)
{
    const char *base = sn_site_name(l->arena, summary->name), *name = base;
    const char *shape = sn_arena_printf(l->arena, "%s, %s rows", summary->shape, summary->rows);
    sn_program *program = chooser->program;
    sn_choice *choice;

    for (int n = 2;
         (choice = sn_map_get(&chooser->choices, name)) && strcmp(choice->site.shape, shape) != 0;
         n++)
        name = sn_arena_printf(l->arena, "%s#%d", base, n);
    if (!choice) {
        *sn_map_slot(&chooser->choices, l->arena, name) = choice = SN_NEW(l->arena, sn_choice, 1);
        choice->site = (sn_site){name, shape};
        *SN_PUSH(l->arena, program->sites, program->site_count) = &choice->site;
        SN_TRY(decide(choice, chooser->request, l, job, summary->rows));
    }
    choice->site.launches++;
    *out = choice;
    return SN_OK;
}

sn_status sn_chooser_finish(const sn_chooser *chooser, sn_arena *arena, sn_error *err)
{
    sn_words names = {0};
    const cJSON *pin;

    for (size_t i = 0; i < chooser->program->site_count; i++)
        sn_words_add(&names, arena, chooser->program->sites[i]->name);
    cJSON_ArrayForEach (pin, chooser->request->pins)
        if (!sn_words_has(names, pin->string)) {
            sn_error_set(err, SN_ERR_INVALID, "the graph has no site called %s", pin->string);
            if (names.count)
                sn_error_suggest(err, pin->string, names.items);
            return SN_ERR_INVALID;
        }
    return SN_OK;
}
