/* Ops that only the compiler's passes write. The CPU reference never meets them. */
#include <string.h>

#include "builders/compiler/kind.h"
#include "builders/compiler/passes.h"
#include "runtime/graph/ops/rules.h"

/* x [batch, ..., C] gives [batch, chunks, 2, C]: each chunk's mean, and its squares about that. */
static sn_status shape_moments(sn_shaping *s)
{
    const sn_value *x = s->node->inputs[0];
    const char *places = sn_dim_product(s->arena, x->shape + 1, x->rank - 2).text;

    *s->outputs =
        (sn_value){.dtype = SN_F32, 4, {x->shape[0], {0}, {"2", 2}, x->shape[x->rank - 1]}};
    return sn_dim_make(&s->outputs->shape[1], s->arena, s->graph,
                       sn_arena_printf(s->arena, "cdiv(%s,%d)", places, SN_MOMENTS_CHUNK), s->err);
}

/* Those, a weight and a bias give [batch, 2, C]: what a group norm multiplies by, and then adds. */
static sn_status shape_group_terms(sn_shaping *s)
{
    const sn_dim *moments = s->node->inputs[0]->shape;

    *s->outputs = (sn_value){.dtype = SN_F32, 3, {moments[0], moments[2], moments[3]}};
    return SN_OK;
}

/* An encoded weight as plain numbers. */
static sn_status shape_expand(sn_shaping *s)
{
    sn_rule_like(s, s->node->inputs[0], s->graph->dtype);
    return SN_OK;
}

/* x in e4m3: as it is, or by a scale for each `block` columns, SN_FP8_BLOCK or a whole row. */
static sn_status shape_narrow(sn_shaping *s)
{
    sn_rule_like(s, s->node->inputs[0], SN_U8);
    return SN_OK;
}

/* A linear of two of those, with a bias and then a scale for each of the weight's rows. */
static sn_status shape_narrow_linear(sn_shaping *s)
{
    sn_rule_like(s, s->node->inputs[0], s->graph->dtype);
    s->outputs->shape[s->outputs->rank - 1] = s->node->inputs[1]->shape[0];
    return SN_OK;
}

/*
 * An attention whose result is e4m3 if it is `narrow`. Its q and k may be so, with a scale for each
 * head of k in each batch, and then v may be too, with the terms that it was narrowed by.
 */
static sn_status shape_narrow_attention(sn_shaping *s)
{
    sn_rule_like(s, s->node->inputs[0],
                 sn_node_number(s->node, "narrow") != 0 ? SN_U8 : s->graph->dtype);
    return SN_OK;
}

/* v [batch, keys, heads, width] as kernels/narrow_values.cuh writes it. */
static sn_status shape_narrow_values(sn_shaping *s)
{
    const sn_dim *v = s->node->inputs[0]->shape;

    *s->outputs = (sn_value){.dtype = SN_U8, 4, {v[0], v[2]}};
    SN_TRY(sn_dim_make(&s->outputs->shape[2], s->arena, s->graph,
                       sn_arena_printf(s->arena, "%s+%d", v[3].text, SN_ONES_ROWS), s->err));
    return sn_dim_make(
        &s->outputs->shape[3], s->arena, s->graph,
        sn_arena_printf(s->arena, "cdiv(%s,%d)*%d", v[1].text, SN_VALUES_CHUNK, SN_VALUES_CHUNK),
        s->err);
}

static const struct {
    const char *key;
    sn_op op;
} inner[] = {
    {"moments", {"moments", 1, 1, shape_moments}},
    {"group_terms", {"group_terms", 1, 3, shape_group_terms}},
    {"expand", {"expand", 1, 1, shape_expand}},
    {"narrow", {"narrow", 1, 1, shape_narrow}},
    {"narrow_linear", {"linear", 2, 4, shape_narrow_linear}},
    {"narrow_attention", {"attention", 3, SN_VALUE_TERMS + 1, shape_narrow_attention}},
    {"narrow_values", {"narrow_values", 2, 2, shape_narrow_values}},
};

const sn_op *sn_redraft_find(const char *name)
{
    for (size_t i = 0; i < SN_COUNT(inner); i++)
        if (!strcmp(inner[i].key, name))
            return &inner[i].op;
    return sn_op_find(name);
}
