#include "builders/compiler/gemm.h"

#include <inttypes.h>
#include <sys/param.h>

sn_gemm sn_gemm_of(const sn_lowering *l, const sn_job *job)
{
    const sn_part *first = job->parts[0];
    sn_gemm gemm = {job, first->products[0]->inputs[0], sn_size_text(l->arena, first->rows),
                    .products = first->product_count, .span = 32};

    gemm.k = gemm.x->shape[gemm.x->rank - 1].value;
    gemm.steps = (int)howmany(gemm.k, SN_TILE_K);
    for (size_t i = 0; i < job->part_count; i++) {
        gemm.columns += job->parts[i]->width * gemm.products;
        gemm.span = MAX(gemm.span, job->parts[i]->span);
        gemm.operands = MAX(gemm.operands, job->parts[i]->operands);
    }
    return gemm;
}

sn_status sn_gemm_summarise(sn_job_summary *out, const sn_lowering *l, const sn_job *job)
{
    sn_gemm gemm = sn_gemm_of(l, job);
    const char *widths = "";

    for (size_t i = 0; i < job->part_count; i++)
        widths =
            sn_arena_printf(l->arena, "%s%s%" PRId64, widths, i ? "+" : "", job->parts[i]->width);
    *out = (sn_job_summary){job->parts[0]->products[gemm.products - 1]->outputs[0]->name,
                            .rows = gemm.rows};
    out->label = sn_arena_printf(l->arena, "gemm %s%sx%" PRId64, gemm.products > 1 ? "2x" : "",
                                 widths, gemm.k);
    out->shape =
        sn_arena_printf(l->arena, "%s, span %d, %d operands", out->label, gemm.span, gemm.operands);
    out->flops = sn_arena_printf(l->arena, "%s*%" PRId64, gemm.rows, 2 * gemm.k * gemm.columns);
    return SN_OK;
}

int64_t sn_gemm_across(const sn_gemm *gemm, int n)
{
    int64_t tiles = 0;

    for (size_t i = 0; i < gemm->job->part_count; i++)
        tiles += howmany(gemm->job->parts[i]->width, n / gemm->products);
    return tiles;
}

int sn_gemm_chunk(const sn_gemm *gemm, int columns, int spare)
{
    int chunk = columns;

    /* A thread has a quarter of the columns in two rows, and a register holds two operands. */
    while (chunk > gemm->span && (columns % chunk || chunk / 4 * gemm->operands > spare))
        chunk -= gemm->span;
    return chunk;
}

const sn_value *sn_gemm_weight(const sn_gemm *gemm, size_t i)
{
    size_t products = (size_t)gemm->products;

    return i < gemm->job->part_count * products
               ? gemm->job->parts[i / products]->products[i % products]->inputs[1]
               : NULL;
}

void sn_gemm_write(sn_unit *unit, const sn_gemm *gemm, const sn_tile *tile, const char *x,
                   sn_words weights)
{
    const char *choice = weights.items[weights.count - 1];
    bool fixed = true;

    for (size_t i = weights.count; i--;) {
        fixed &= sn_value_base(sn_gemm_weight(gemm, i))->kind == SN_VALUE_WEIGHT;
        if (i + 1 < weights.count)
            choice =
                sn_arena_printf(unit->arena, "i == %zu ? %s : %s", i, weights.items[i], choice);
    }
    sn_unit_define(unit, "M", tile->m);
    sn_unit_define(unit, "N", tile->n);
    sn_unit_define(unit, "K", gemm->k);
    sn_unit_define(unit, "STAGES", tile->stages);
    sn_unit_define(unit, "PRODUCTS", gemm->products);
    sn_unit_define(unit, "CHUNK", tile->chunk);
    sn_unit_define(unit, "WEIGHTS_FIXED", fixed);
    unit->call =
        sn_arena_printf(unit->arena, "gemm<C%s>(%s, [&](int i) { return %s; }, @{%s}, args)",
                        sn_unit_parts(unit, gemm->job), x, choice, gemm->rows);
}
