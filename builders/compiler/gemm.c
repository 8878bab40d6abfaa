#include "builders/compiler/gemm.h"

#include <inttypes.h>
#include <sys/param.h>

#include "runtime/graph/op.h"

/* The limits are those of a TMA map of windows. */
static bool is_within_reach(sn_window w)
{
    bool within = true;

    for (int i = 0; i < 2; i++)
        within &= w.stride[i] <= 8 &&
                  MAX(MAX(w.before[i], w.after[i]), (w.size[i] - 1) * w.dilation[i]) < 128;
    return within;
}

const sn_value *sn_gemm_source(const sn_node *linear)
{
    const sn_value *x = linear->inputs[0], *windows = sn_value_base(x);
    const sn_node *node = windows->producer;

    return sn_value_is(x, "windows") && sn_node_number(node, "fill") == 0 &&
                   windows->shape[4].value % SN_TILE_K == 0 &&
                   windows->shape[3].value * windows->shape[4].value ==
                       x->shape[x->rank - 1].value &&
                   is_within_reach(sn_node_window(node, NULL))
               ? node->inputs[0]
               : x;
}

sn_gemm sn_gemm_of(const sn_lowering *l, const sn_job *job)
{
    const sn_part *first = job->parts[0];
    const sn_value *x = first->products[0]->inputs[0];
    int block = sn_fp8_block(x);
    sn_gemm gemm = {job,
                    sn_gemm_source(first->products[0]),
                    NULL,
                    x->dtype == SN_U8,
                    sn_size_text(l->arena, first->rows),
                    .blocks = block && block <= SN_FP8_BLOCK ? SN_FP8_BLOCK / block : 0,
                    .products = first->product_count,
                    .span = 32};

    gemm.windows = gemm.x == x ? NULL : sn_value_base(x)->producer;
    gemm.k = x->shape[x->rank - 1].value >> gemm.fp8;
    gemm.steps = (int)howmany(gemm.k, SN_TILE_K);
    for (size_t i = 0; i < job->part_count; i++) {
        gemm.columns += job->parts[i]->width * gemm.products;
        gemm.span = MAX(gemm.span, job->parts[i]->span);
        gemm.operands = MAX(gemm.operands, job->parts[i]->operands);
        gemm.held = MAX(gemm.held, 2 * job->parts[i]->operands - job->parts[i]->common);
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
    out->label = sn_arena_printf(l->arena, "%s %s%sx%" PRId64,
                                 gemm.windows ? "conv"
                                 : gemm.fp8   ? "fp8 gemm"
                                              : "gemm",
                                 gemm.products > 1 ? "2x" : "", widths, gemm.k << gemm.fp8);
    out->shape =
        sn_arena_printf(l->arena, "%s, span %d, %d operands", out->label, gemm.span, gemm.operands);
    if (gemm.fp8)
        out->shape =
            sn_arena_printf(l->arena, "%s, scales by %d", out->shape, sn_fp8_block(gemm.x));
    out->flops = sn_arena_printf(l->arena, "%s*%" PRId64, gemm.rows,
                                 (2 * gemm.k * gemm.columns) << gemm.fp8);
    return SN_OK;
}

int64_t sn_gemm_across(const sn_gemm *gemm, int n)
{
    int64_t tiles = 0;

    for (size_t i = 0; i < gemm->job->part_count; i++)
        tiles += howmany(gemm->job->parts[i]->width, n / gemm->products);
    return tiles;
}

int sn_gemm_registers(const sn_gemm *gemm, int chunk)
{
    /* A thread has a quarter of the columns, and a register holds two operands. */
    return chunk / 8 * gemm->held;
}

int sn_gemm_chunk(const sn_gemm *gemm, int columns, int spare)
{
    int chunk = columns;

    while (chunk > gemm->span && (columns % chunk || sn_gemm_registers(gemm, chunk) > spare))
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

static const char *windows_operand(sn_unit *unit, const sn_gemm *gemm, const char *source)
{
    const sn_window w = sn_node_window(gemm->windows, NULL);
    const sn_dim *in = gemm->x->shape, *out = gemm->windows->outputs[0]->shape;

    sn_unit_define(unit, "CHANNELS", in[3].value);
    sn_unit_define(unit, "TAPS_X", w.size[1]);
    for (int i = 0; i < 2; i++) {
        sn_unit_define(unit, i ? "STRIDE_X" : "STRIDE_Y", w.stride[i]);
        sn_unit_define(unit, i ? "DILATION_X" : "DILATION_Y", w.dilation[i]);
        sn_unit_define(unit, i ? "BEFORE_X" : "BEFORE_Y", w.before[i]);
    }
    return sn_arena_printf(unit->arena, "Windows<C>{%s, @{%s}, @{%s}, @{%s}, @{%s}}", source,
                           in[1].text, in[2].text, out[1].text, out[2].text);
}

const char *sn_gemm_operand(sn_unit *unit, const sn_gemm *gemm, const char *source)
{
    sn_unit_define(unit, "FP8", gemm->fp8);
    if (gemm->windows)
        return windows_operand(unit, gemm, source);
    return gemm->fp8 ? sn_arena_printf(unit->arena,
                                       "Matrix{%s, (const float *)(%s + (u64)@{%s} * 2 * C::K)}",
                                       source, sn_value_code(unit->l, gemm->x), gemm->rows)
                     : sn_arena_printf(unit->arena, "Matrix{%s}", source);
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
    sn_unit_define(unit, "BLOCKS", gemm->blocks);
    sn_unit_define(unit, "STAGES", tile->stages);
    sn_unit_define(unit, "PRODUCTS", gemm->products);
    sn_unit_define(unit, "CHUNK", tile->chunk);
    sn_unit_define(unit, "WEIGHTS_FIXED", fixed);
    unit->call =
        sn_arena_printf(unit->arena, "gemm<C%s>(%s, [&](int i) { return %s; }, @{%s}, args)",
                        sn_unit_parts(unit, gemm->job), x, choice, gemm->rows);
}
