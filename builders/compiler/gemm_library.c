/* A GEMM as a call of cuBLASLt for each weight, and then kernels/gemm_library.cuh. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "builders/compiler/gemm.h"
#include "runtime/base/dtype.h"
#include "runtime/device/cublas.h"

/* The workspace is what the library's manual advises for Hopper and later. */
enum { ROWS = 32, THREADS = 4 * ROWS, WORKSPACE = 32 << 20 };

static void list(sn_tiles *out, const sn_lowering *l, const sn_job *job)
{
    const sn_gemm gemm = sn_gemm_of(l, job);
    int chunk = MAX(64, gemm.span);
    bool aligned = gemm.k % 8 == 0 && !gemm.windows && !gemm.fp8;

    for (size_t i = 0; i < job->part_count; i++)
        aligned &= job->parts[i]->width % 8 == 0;
    if (aligned)
        *SN_PUSH(l->arena, out->items, out->count) = (sn_tile){
            SN_LIBRARY_TILE,    ROWS,          chunk * gemm.products,       .chunk = chunk,
            .threads = THREADS, .resident = 1, .kind = &sn_job_library_gemm};
}

/* Launches that overlap nothing, the products near the card's peak, and one more pass. */
static double cost(const sn_lowering *l, const sn_job *job, const sn_tile *tile,
                   const sn_binding *point)
{
    const sn_gemm gemm = sn_gemm_of(l, job);
    double rows = sn_lowering_eval(l, gemm.rows, point), columns = (double)gemm.columns;
    double products = 2 * MAX(rows, 128) * columns * (double)gemm.k / l->chip->sms / l->chip->peak;
    double reads = 2 * (double)gemm.k * (columns + rows) / l->chip->bandwidth;

    (void)tile;
    return 6000 * (double)(job->part_count * (size_t)gemm.products + 1) + hypot(products, reads) +
           4 * rows * columns / l->chip->bandwidth;
}

/* Gives the buffer that gets the sums. */
static const sn_buffer *add_product(sn_unit *unit, const sn_gemm *gemm, size_t i)
{
    const sn_value *weight = sn_gemm_weight(gemm, i);
    const int64_t sizes[] = {weight->shape[0].value, gemm->k, WORKSPACE};
    const sn_buffer *sums = sn_spare_slot(
        unit->l, i + 1, gemm->x,
        sn_arena_printf(unit->arena, "%s*%" PRId64, gemm->rows, 2 * weight->shape[0].value));
    cJSON *launch = sn_json_append(unit->before);
    sn_unit call = {unit->l, unit->arena, .args = cJSON_AddArrayToObject(launch, "args")};

    cJSON_AddStringToObject(launch, "library", SN_CUBLAS);
    cJSON_AddStringToObject(launch, "dtype", sn_dtype_name(unit->l->graph->dtype));
    cJSON_AddStringToObject(
        launch, "flops",
        sn_arena_printf(unit->arena, "%s*%" PRId64, gemm->rows, 2 * sizes[0] * gemm->k));
    sn_unit_pointer(&call, sn_lowering_buffer(unit->l, gemm->x));
    sn_unit_pointer(&call, sn_lowering_buffer(unit->l, weight));
    sn_unit_pointer(&call, sums);
    sn_unit_pointer(
        &call, sn_spare_slot(unit->l, 0, gemm->x, sn_arena_printf(unit->arena, "%d", WORKSPACE)));
    sn_unit_integer(&call, "i64", gemm->rows);
    for (size_t j = 0; j < SN_COUNT(sizes); j++)
        sn_unit_integer(&call, "i64", sn_arena_printf(unit->arena, "%" PRId64, sizes[j]));
    return sums;
}

static void write_gemm(sn_unit *unit, const sn_job *job, const sn_tile *tile)
{
    const sn_gemm gemm = sn_gemm_of(unit->l, job);
    sn_words sums = {0};

    while (sn_gemm_weight(&gemm, sums.count))
        sn_words_add(&sums, unit->arena,
                     sn_buffer_code(unit->arena, add_product(unit, &gemm, sums.count)));
    sn_gemm_write(unit, &gemm, tile, "nullptr", sums);
    unit->header = "gemm_library.cuh";
    unit->grid[0] = sn_arena_printf(unit->arena, "cdiv(%s,%d)*%" PRId64, gemm.rows, tile->m,
                                    sn_gemm_across(&gemm, tile->n));
}

const sn_job_kind sn_job_library_gemm = {"gemm", sn_gemm_summarise, list, cost, write_gemm};
