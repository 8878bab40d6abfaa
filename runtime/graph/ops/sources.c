/* Ops with no inputs. */
#include "runtime/graph/ops/rules.h"

static sn_status shape_constant(sn_shaping *s)
{
    s->outputs->dtype = SN_F32;
    return SN_OK;
}

static sn_status compute_constant(const sn_computing *c)
{
    *(float *)c->outputs->data = (float)sn_node_number(c->node, "value");
    return SN_OK;
}

const sn_op sn_op_constant = {
    "constant",
    0,
    0,
    shape_constant,
    compute_constant,
    .attributes = {{"value", SN_ATTRIBUTE_NUMBER, true}},
};

static sn_status shape_arange(sn_shaping *s)
{
    s->outputs->dtype = SN_I64;
    s->outputs->rank = 1;
    return sn_dim_make(s->outputs->shape, s->arena, s->graph, sn_node_text(s->node, "count"),
                       s->err);
}

static sn_status compute_arange(const sn_computing *c)
{
    for (int64_t i = 0; i < c->outputs->shape[0]; i++)
        ((int64_t *)c->outputs->data)[i] = i;
    return SN_OK;
}

const sn_op sn_op_arange = {
    "arange",
    0,
    0,
    shape_arange,
    compute_arange,
    .attributes = {{"count", SN_ATTRIBUTE_EXPR, true}},
};
