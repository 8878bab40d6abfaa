/* Normalisation over the last dimension. */
#include <math.h>

#include "runtime/graph/ops/rules.h"

static sn_status shape(sn_shaping *s)
{
    const sn_value *x = s->node->inputs[0];

    SN_NEED(s, x->rank >= 1, "needs x [..., width]");
    SN_NEED(s, sn_node_number(s->node, "eps") >= 0, "needs an eps that is not negative");
    for (size_t i = 1; i < s->node->input_count; i++) {
        const sn_value *row = s->node->inputs[i];

        SN_NEED(s,
                !row || (row->rank == 1 &&
                         sn_dim_equal(s->graph, row->shape[0], x->shape[x->rank - 1])),
                "needs weights of the shape [%s]", x->shape[x->rank - 1].text);
    }
    sn_rule_like(s, x, SN_F32);
    return sn_rule_promote(s);
}

static sn_status compute(const sn_computing *c)
{
    bool centred = c->node->op == &sn_op_layer_norm;
    const float *x = c->inputs[0].data, *weight = c->inputs[1].data;
    const float *bias = centred ? c->inputs[2].data : NULL;
    size_t width = (size_t)c->inputs->shape[c->inputs->rank - 1];
    double eps = sn_node_number(c->node, "eps");
    float *y = c->outputs->data;

    for (size_t rows = sn_tensor_count(c->inputs) / width; rows--; x += width, y += width) {
        double mean = 0, squares = 0, scale;

        for (size_t i = 0; centred && i < width; i++)
            mean += x[i];
        mean /= (double)width;
        for (size_t i = 0; i < width; i++)
            squares += (x[i] - mean) * (x[i] - mean);
        scale = 1 / sqrt(squares / (double)width + eps);
        for (size_t i = 0; i < width; i++)
            y[i] = (float)((x[i] - mean) * scale) * (weight ? weight[i] : 1) + (bias ? bias[i] : 0);
    }
    return SN_OK;
}

const sn_op sn_op_layer_norm = {
    "layer_norm", 1, 3, shape, compute, .attributes = {{"eps", SN_ATTRIBUTE_NUMBER, true}},
};
const sn_op sn_op_rms_norm = {
    "rms_norm", 1, 2, shape, compute, .attributes = {{"eps", SN_ATTRIBUTE_NUMBER, true}},
};
