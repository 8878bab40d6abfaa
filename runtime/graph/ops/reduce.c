/* Ops over all the elements along one axis. */
#include <math.h>
#include <string.h>

#include "runtime/graph/ops/rules.h"
#include "runtime/graph/spell.h"

static sn_status shape_reduce(sn_shaping *s)
{
    int axis;

    SN_TRY(sn_rule_axis(&axis, s));
    SN_NEED(s, s->outputs->dtype != SN_I64, "needs floats; cast integers first");
    s->outputs->dtype = SN_F32;
    s->outputs->shape[axis] = (sn_dim){"1", 1};
    return SN_OK;
}

static sn_status compute_reduce(const sn_computing *c)
{
    int axis = (int)sn_node_number(c->node, "axis");
    size_t count = (size_t)c->inputs->shape[axis], outer = sn_tensor_span(c->inputs, 0, axis);
    size_t inner = sn_tensor_span(c->inputs, axis + 1, c->inputs->rank);
    double *totals = SN_NEW(c->scratch, double, inner);
    bool most = c->node->op == &sn_op_max;
    const float *x = c->inputs->data;
    float *y = c->outputs->data;

    if (!totals)
        return sn_fail_memory(c->err);
    while (outer--) {
        for (size_t k = 0; k < count; k++)
            for (size_t i = 0; i < inner; i++, x++)
                if (!k || (most && (*x > totals[i] || isnan(*x))))
                    totals[i] = *x;
                else if (!most)
                    totals[i] += *x;
        for (size_t i = 0; i < inner; i++)
            *y++ = (float)(c->node->op == &sn_op_mean ? totals[i] / (double)count : totals[i]);
    }
    return SN_OK;
}

#define REDUCTION(name)                                                                            \
    const sn_op sn_op_##name = {#name,                                                             \
                                1,                                                                 \
                                1,                                                                 \
                                shape_reduce,                                                      \
                                compute_reduce,                                                    \
                                .attributes = {{"axis", SN_ATTRIBUTE_INT, true}}}

REDUCTION(sum);
REDUCTION(mean);
REDUCTION(max);

static sn_status shape_softmax(sn_shaping *s)
{
    const sn_value *x = s->node->inputs[0];

    SN_NEED(s, x->rank >= 1 && x->dtype != SN_I64, "needs floats [..., width]");
    sn_rule_like(s, x, x->dtype);
    return SN_OK;
}

static sn_status compute_softmax(const sn_computing *c)
{
    size_t width = (size_t)c->inputs->shape[c->inputs->rank - 1];
    const float *x = c->inputs->data;
    float *y = c->outputs->data;

    for (size_t rows = sn_tensor_count(c->inputs) / width; rows--; x += width, y += width) {
        float most = *x;
        double sum = 0;

        for (size_t i = 1; i < width; i++)
            most = fmaxf(most, x[i]);
        for (size_t i = 0; i < width; i++)
            sum += y[i] = expf(x[i] - most);
        for (size_t i = 0; i < width; i++)
            y[i] /= (float)sum;
    }
    return SN_OK;
}

static value spell_softmax(sn_redraft *r, const sn_node *node, const value *in)
{
    return sn_redraft_cast(r, sn_spell_softmax(r, in[0], in[0]->rank - 1, 1),
                           node->outputs[0]->dtype);
}

const sn_op sn_op_softmax = {"softmax", 1, 1, shape_softmax, compute_softmax, spell_softmax};
