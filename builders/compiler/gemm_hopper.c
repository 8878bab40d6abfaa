/* Launches of kernels/gemm_hopper.cuh. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "builders/compiler/gemm.h"
#include "runtime/graph/op.h"

enum { KB = 1024, MOST_STAGES = 12, LOOP_REGISTERS = 32, LENDING_THREADS = 384 };

bool sn_gemm_suits_tma(const sn_node *linear)
{
    const sn_dim *weight = linear->inputs[1]->shape;

    return weight[0].value >= 32 && weight[1].value % 8 == 0;
}

/* The columns of one wgmma. With scales in blocks its sums are apart from the tile's, so a wide
 * tile takes two. */
static int piece_of(const sn_gemm *gemm, int n)
{
    return gemm->blocks && n > 160 ? n / 2 : n;
}

/* Those that a thread has for its epilogue's operands. */
static int spare_registers(const sn_tile *tile)
{
    int all = tile->threads == LENDING_THREADS ? sn_chip_lent_registers(tile->m)
                                               : sn_chip_registers(tile->threads, tile->resident);

    return all - tile->n / 2 - LOOP_REGISTERS - 8;
}

/* Completes a tile that has its sides, stages, split and pairing, and adds it if it can run. */
static void add(sn_tiles *out, const sn_lowering *l, const sn_gemm *gemm, sn_tile tile)
{
    int ring = tile.stages * (tile.m + tile.n) * SN_ROW_BYTES;
    int sums = (tile.n + (gemm->blocks ? piece_of(gemm, tile.n) : 0)) / 2;
    int least = sums + LOOP_REGISTERS + sn_gemm_registers(gemm, gemm->span),
        columns = tile.n / gemm->products;

    if (tile.stages < 2 || (tile.split - 1) * tile.m / tile.split * tile.n * 4 > ring)
        return;
    tile.shared = ring + 16 * tile.stages + 8;
    tile.threads = tile.m * 2 + 32;
    tile.resident = MAX(1, sn_chip_resident(l->chip, tile.threads, least, tile.shared));
    if (tile.m == 128 && tile.resident == 1 &&
        (least + 32 > sn_chip_registers(tile.threads, 1) ||
         2 * sn_gemm_chunk(gemm, columns, spare_registers(&tile)) < columns))
        tile.threads = LENDING_THREADS;
    tile.chunk = sn_gemm_chunk(gemm, columns, spare_registers(&tile));
    tile.name = sn_arena_printf(l->arena, "%dx%d s%d%s", tile.m, tile.n, tile.stages,
                                tile.pair        ? " pair"
                                : tile.split > 1 ? sn_arena_printf(l->arena, " split%d", tile.split)
                                                 : "");
    *SN_PUSH(l->arena, out->items, out->count) = tile;
    if (tile.m == 128 && tile.resident == 1 && gemm->steps <= tile.stages && tile.split == 1 &&
        !tile.pair && !gemm->blocks) {
        tile.turns = true, tile.name = sn_arena_printf(l->arena, "%s turns", tile.name);
        *SN_PUSH(l->arena, out->items, out->count) = tile;
    }
}

/* As many stages as fit beside no other block, beside one, and beside two. */
static void add_depths(sn_tiles *out, const sn_lowering *l, const sn_gemm *gemm, sn_tile tile)
{
    int steps = gemm->steps / tile.split,
        useful = MIN(MOST_STAGES, MAX(steps, tile.split > 1 ? 2 : 4));

    for (int blocks = 1; blocks <= 3; blocks++) {
        int room = (l->chip->shared + KB) / blocks - KB - KB / 4;
        int stages = MIN(useful, room / ((tile.m + tile.n) * SN_ROW_BYTES));

        if (stages != tile.stages && (stages >= MIN(3, useful))) {
            tile.stages = stages;
            add(out, l, gemm, tile);
        }
    }
}

/* A weight that ends inside a group of 32 rows must hold a whole tile, which is moved back. */
static bool holds_a_tile(const sn_gemm *gemm, int n)
{
    bool holds = n % (gemm->span * gemm->products) == 0;

    for (size_t i = 0; i < gemm->job->part_count; i++)
        holds &= gemm->job->parts[i]->width % 32 == 0 ||
                 gemm->job->parts[i]->width >= n / gemm->products;
    return holds;
}

static void list(sn_tiles *out, const sn_lowering *l, const sn_job *job)
{
    static const int widths[] = {32, 64, 96, 128, 160, 192, 224, 256};
    const sn_gemm gemm = sn_gemm_of(l, job);

    for (int m = 64; m <= 128; m *= 2)
        for (size_t i = 0; i < SN_COUNT(widths); i++) {
            int n = widths[i];

            if (!holds_a_tile(&gemm, n))
                continue;
            for (int split = 1; split <= 8 && gemm.steps % split == 0; split *= 2)
                if (split == 1 || n <= 128)
                    add_depths(out, l, &gemm, (sn_tile){.m = m, .n = n, .split = split});
            if (n >= 128)
                add_depths(out, l, &gemm, (sn_tile){.m = m, .n = n, .split = 1, .pair = true});
        }
}

/* About the larger of the two, and a little more where they are close. */
static double soft_max(double a, double b)
{
    return sqrt(hypot(a * a, b * b));
}

/* Only the first chunk's operands are fetched ahead, and those that have no registers spill. */
static double epilogue_cost(const sn_gemm *gemm, const sn_tile *tile)
{
    int late = tile->n / gemm->products / tile->chunk - 1;
    int spilled = MAX(0, sn_gemm_registers(gemm, tile->chunk) - spare_registers(tile));

    return (double)tile->m * tile->n / tile->split * (0.19 + 0.012 * gemm->operands) +
           310 * sqrt(late) * MIN(3, gemm->operands) + 1.5 * spilled * spilled;
}

/*
 * The numbers are fitted to 1,600 timings of launches within whole models on an H200, and then
 * adjusted so that large products keep the tiles that timed best.
 */
static double cost(const sn_lowering *l, const sn_job *job, const sn_tile *tile,
                   const sn_binding *point)
{
    const sn_gemm gemm = sn_gemm_of(l, job);
    double rows = sn_lowering_eval(l, gemm.rows, point), m = tile->m, n = tile->n;
    double paired = tile->pair ? 2 : 1, steps = (double)gemm.steps / tile->split;
    double down = ceil(rows / m);
    double blocks =
        ceil(down * (double)sn_gemm_across(&gemm, tile->n) / paired) * paired * tile->split;
    /* Of the tiles in a column, an odd one shares its weights with none. */
    double own = ceil(down / paired) / down;
    /* Large clusters leave some multiprocessors out, as each stays within one group of them. */
    double waves = ceil(blocks / (l->chip->sms * (tile->split > 2 ? 0.91 : 1)));
    double together = fmin(waves, tile->resident), busy = blocks / waves;
    double loaded = fmin(m, rows) + n * own, read = m / 64 * (64 + n), load = busy / l->chip->sms;

    /* A step is bound by the tensor cores or shared memory, or by its own or the shared path from
     * L2. */
    double multiply = fmax(m * n / 32, read) + (gemm.blocks ? 300 : 0);
    double step = soft_max(multiply, loaded * SN_ROW_BYTES * hypot(1.0 / 130, busy / 13000)) +
                  load * (0.22 * loaded + 0.13 * read);
    /* Once the first round of stages is used up, a step may also wait out the memory's latency. */
    double waits = fmax(0, waves * steps - tile->stages * together) *
                   (soft_max(step, 2000 / (tile->stages - 1.0) / together) - step);
    /* A full card slows its clock. */
    double loop = waves * steps * step * (0.83 + 0.17 * load);
    /* All epilogues but the last are partly hidden by the next tile's loads and products. */
    double shown = together > 1 ? 0.53 : m == 64 || n > 192 ? 0.7 : 0.51;
    double cluster = tile->pair        ? 1300 + 400 * waves
                     : tile->split > 1 ? 500 + 0.18 * m * n * waves
                                       : 0;
    /* Turns hide a long epilogue and slow a short one, and only a timing tells which this is. */
    double doubt = !tile->turns ? 0 : waves > 1 ? 100 : loop;

    return 1500 + 5 * busy + loop + waits + epilogue_cost(&gemm, tile) * (1 + (waves - 1) * shown) +
           cluster + doubt;
}

/* The rows of a weight that one copy takes. The blocks of a pair take every other copy. */
static int box_of(const sn_gemm *gemm, const sn_tile *tile)
{
    return !tile->pair ? tile->n / gemm->products : tile->n % 64 ? 32 : tile->n / 2;
}

static const char *map_weight(sn_unit *unit, const sn_gemm *gemm, const sn_tile *tile,
                              const sn_value *weight)
{
    static const int64_t strides[] = {2, 16, 4, 64}; /* bytes for each of K: gemm.cuh's shuffle */
    int64_t rows = weight->shape[0].value;
    sn_tensor_map map = {sn_lowering_buffer(unit->l, weight),
                         5,
                         128,
                         {sn_arena_printf(unit->arena, "%" PRId64, gemm->k),
                          sn_arena_printf(unit->arena, "%" PRId64, 2 + rows % 32), "4", "4",
                          sn_arena_printf(unit->arena, "%" PRId64, rows / 32)},
                         .box = {SN_TILE_K, 2, 4, 4, box_of(gemm, tile) / 32}};

    for (size_t i = 0; i < SN_COUNT(strides); i++)
        map.strides[i] = sn_arena_printf(unit->arena, "%" PRId64, strides[i] * gemm->k);
    return sn_unit_map(unit, &map);
}

/* A map of an image's windows walks their corners, which lie within its edges moved by so much. */
static const char *map_x(sn_unit *unit, const sn_gemm *gemm, const sn_tile *tile)
{
    const sn_dim *shape = gemm->x->shape;
    int64_t width = gemm->windows ? shape[3].value : gemm->k;
    sn_tensor_map map = {sn_lowering_buffer(unit->l, gemm->x),
                         2,
                         128,
                         {sn_arena_printf(unit->arena, "%" PRId64, width), gemm->rows},
                         {sn_arena_printf(unit->arena, "%" PRId64, 2 * width)},
                         {SN_TILE_K, tile->m}};
    sn_window w;

    if (!gemm->windows)
        return sn_unit_map(unit, &map);
    w = sn_node_window(gemm->windows, NULL);
    map.rank = 4, map.box[2] = map.box[3] = 1;
    map.dims[3] = shape[0].text;
    for (int i = 0; i < 2; i++) {
        map.dims[1 + i] = shape[2 - i].text;
        map.strides[1 + i] =
            sn_arena_printf(unit->arena, "%s*(%s)", map.strides[i], map.dims[1 + i]);
        map.steps[i] = (int)w.stride[1 - i];
        map.corners[i] = (int)-w.before[1 - i];
        map.corners[2 + i] = (int)(w.after[1 - i] - (w.size[1 - i] - 1) * w.dilation[1 - i]);
    }
    return sn_unit_map(unit, &map);
}

/* A kernel that is sure of this has less code to start with, which saves 1% of a UNet's step. */
static bool fills_pairs(const sn_lowering *l, const sn_gemm *gemm, const sn_tile *tile)
{
    sn_dim rows;

    return !sn_dim_make(&rows, l->arena, l->graph, gemm->rows, NULL) && rows.value > 0 &&
           rows.value % (2L * tile->m) == 0;
}

static void write_gemm(sn_unit *unit, const sn_job *job, const sn_tile *tile)
{
    const sn_gemm gemm = sn_gemm_of(unit->l, job);
    const char *x = sn_gemm_operand(unit, &gemm, map_x(unit, &gemm, tile));
    int paired = tile->pair ? 2 : 1;
    const char *tiles = sn_arena_printf(unit->arena, "cdiv(%s,%d)*%" PRId64, gemm.rows, tile->m,
                                        sn_gemm_across(&gemm, tile->n));
    sn_words weights = {0};

    for (const sn_value *weight; (weight = sn_gemm_weight(&gemm, weights.count));)
        sn_words_add(&weights, unit->arena, map_weight(unit, &gemm, tile, weight));
    sn_gemm_write(unit, &gemm, tile, x, weights);
    sn_unit_define(unit, "THREADS", tile->threads);
    sn_unit_define(unit, "LENT", sn_chip_lent_registers(tile->m));
    sn_unit_define(unit, "PAIR", tile->pair);
    sn_unit_define(unit, "RAGGED", tile->pair && !fills_pairs(unit->l, &gemm, tile));
    sn_unit_define(unit, "BOXES", tile->n / box_of(&gemm, tile));
    sn_unit_define(unit, "SPLIT", tile->split);
    sn_unit_define(unit, "TURNS", tile->turns);
    sn_unit_define(unit, "EARLY",
                   !gemm.fp8 || (!gemm.blocks &&
                                 sn_gemm_registers(&gemm, tile->chunk) <= spare_registers(tile)));
    unit->header = "gemm_hopper.cuh";
    unit->wgmma[0] = piece_of(&gemm, tile->n);
    unit->fp8 = gemm.fp8;
    sn_unit_define(unit, "PIECE", unit->wgmma[0]);
    unit->cluster = paired * tile->split;
    unit->grid[0] = tile->split > 1 ? sn_arena_printf(unit->arena, "%s*%d", tiles, tile->split)
                                    : sn_arena_printf(unit->arena, "cdiv(min(%s,sms*%d),%d)*%d",
                                                      tiles, tile->resident, paired, paired);
}

const sn_job_kind sn_job_hopper_gemm = {"gemm", sn_gemm_summarise, list, cost, write_gemm};
