/* Launches of kernels/gemm_portable.cuh. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "builders/compiler/gemm.h"

enum { MOST_STAGES = 4, LOOP_REGISTERS = 40 };

/* A block's sides, and a warp's. */
static const int shapes[][4] = {
    {128, 256, 64, 64}, {256, 128, 64, 64}, {128, 128, 64, 64}, {128, 128, 32, 128},
    {128, 64, 32, 64},  {64, 128, 32, 64},  {64, 128, 16, 128}, {64, 64, 32, 32},
    {64, 64, 16, 64},   {32, 64, 16, 32},   {64, 32, 16, 32},   {64, 256, 16, 256},
};

static void add(sn_tiles *out, const sn_lowering *l, const sn_gemm *gemm, const int *shape,
                int stages)
{
    sn_tile tile = {NULL, shape[0], shape[1], stages, .warp_m = shape[2], shape[3]};
    int sums = tile.warp_m * tile.warp_n / 32, operands = (tile.warp_m + tile.warp_n) / 2;

    tile.threads = tile.m / tile.warp_m * (tile.n / tile.warp_n) * 32;
    tile.shared = stages * (tile.m + tile.n) * SN_ROW_BYTES;
    sums += gemm->windows ? 2 * tile.m / (tile.threads / 8)
            : gemm->fp8   ? tile.warp_m / 4 * gemm->blocks + 8
                          : 0;
    tile.resident = sn_chip_resident(l->chip, tile.threads,
                                     MIN(255, sums + operands + LOOP_REGISTERS), tile.shared);
    tile.chunk = sn_gemm_chunk(gemm, tile.warp_n / gemm->products, operands);
    tile.name = sn_arena_printf(l->arena, "%dx%d w%dx%d s%d", tile.m, tile.n, tile.warp_m,
                                tile.warp_n, stages);
    if (tile.resident && (gemm->blocks <= 1 || sums + operands + LOOP_REGISTERS <= 255))
        *SN_PUSH(l->arena, out->items, out->count) = tile;
}

static void list(sn_tiles *out, const sn_lowering *l, const sn_job *job)
{
    const sn_gemm gemm = sn_gemm_of(l, job);
    int columns = gemm.span * gemm.products;

    for (size_t i = 0; i < SN_COUNT(shapes); i++)
        if (shapes[i][3] % columns == 0 && (shapes[i][3] <= 64 || shapes[i][3] == columns))
            for (int stages = 2; stages <= MOST_STAGES; stages++)
                add(out, l, &gemm, shapes[i], stages);
}

static double cost(const sn_lowering *l, const sn_job *job, const sn_tile *tile,
                   const sn_binding *point)
{
    const sn_gemm gemm = sn_gemm_of(l, job);
    double rows = sn_lowering_eval(l, gemm.rows, point), m = tile->m, n = tile->n;
    double turns = ceil(ceil(rows / m) * (double)sn_gemm_across(&gemm, tile->n) / l->chip->sms);
    double together = fmin(turns, tile->resident), warps = tile->threads / 32.0;
    double multiply =
        2 * SN_TILE_K * m * n / l->chip->operations * (warps * together > 4 ? 1.05 : 1.25);
    double shared = warps * (tile->warp_m + tile->warp_n) + m + n;
    /* A stage's copies start half a step after it is free. Other blocks fill the wait too. */
    double wait = 900 / (tile->stages - 1.5) / (together * together);
    double step = hypot(hypot(multiply, fmax(shared, (m + n) * SN_ROW_BYTES / 40) * 0.7), wait);
    double memory = 2 * (double)gemm.k * ((double)gemm.columns + rows) / l->chip->bandwidth;

    return 2500 + hypot(turns * (gemm.steps * step + (1200 + 0.08 * m * n) / together), memory / 2);
}

static void write_gemm(sn_unit *unit, const sn_job *job, const sn_tile *tile)
{
    const sn_gemm gemm = sn_gemm_of(unit->l, job);
    sn_words weights = {0};

    for (const sn_value *weight; (weight = sn_gemm_weight(&gemm, weights.count));)
        sn_words_add(
            &weights, unit->arena,
            sn_arena_printf(unit->arena, "(const real *)%s", sn_value_code(unit->l, weight)));
    sn_gemm_write(unit, &gemm, tile, sn_gemm_operand(unit, &gemm, sn_value_code(unit->l, gemm.x)),
                  weights);
    sn_unit_define(unit, "WARP_M", tile->warp_m);
    sn_unit_define(unit, "WARP_N", tile->warp_n);
    unit->header = "gemm_portable.cuh";
    unit->grid[0] = sn_arena_printf(unit->arena, "cdiv(%s,%d)*%" PRId64, gemm.rows, tile->m,
                                    sn_gemm_across(&gemm, tile->n));
}

const sn_job_kind sn_job_portable_gemm = {"gemm", sn_gemm_summarise, list, cost, write_gemm};
