#include "runtime/graph/blas.h"
#include "runtime/graph/ops/rules.h"

static sn_status shape(sn_shaping *s)
{
    const sn_value *x = s->node->inputs[0], *weight = s->node->inputs[1];
    const sn_value *bias = s->node->inputs[2];
    sn_dtype dtype = s->graph->dtype;

    SN_NEED(s,
            x->dtype == dtype && x->rank >= 1 && sn_rule_is(weight, dtype, 2) &&
                sn_rule_is(bias, dtype, 1) &&
                sn_dim_equal(s->graph, x->shape[x->rank - 1], weight->shape[1]) &&
                (!bias || sn_dim_equal(s->graph, bias->shape[0], weight->shape[0])),
            "needs x [..., K], a weight [N, K] and perhaps a bias [N], all in %s",
            sn_dtype_name(dtype));
    sn_rule_like(s, x, dtype);
    s->outputs->shape[x->rank - 1] = weight->shape[0];
    return SN_OK;
}

static sn_status compute(const sn_computing *c)
{
    const sn_tensor *x = &c->inputs[0], *weight = &c->inputs[1];
    size_t m = sn_tensor_span(x, 0, x->rank - 1);
    size_t n = (size_t)weight->shape[0], k = (size_t)weight->shape[1];
    const float *bias = c->inputs[2].data;
    float *y = c->outputs->data;

    SN_TRY(sn_blas_multiply((sn_matrix){y, m, n, n}, (sn_matrix){x->data, m, k, k},
                            (sn_matrix){weight->data, n, k, k}, true, 1, c->err));
    for (size_t row = 0; bias && row < m; row++)
        for (size_t i = 0; i < n; i++)
            y[row * n + i] += bias[i];
    return SN_OK;
}

const sn_op sn_op_linear = {
    "linear", 2,       3,
    shape,    compute, .attributes = {{"precise", SN_ATTRIBUTE_BOOL, .fallback = "false"}}};
