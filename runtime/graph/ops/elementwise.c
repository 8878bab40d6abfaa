/* Arithmetic with NumPy's broadcasting, activations, and casts. */
#include <math.h>
#include <string.h>

#include "runtime/graph/ops/rules.h"

static sn_status shape(sn_shaping *s)
{
    const sn_value *a = s->node->inputs[0], *b = s->node->inputs[s->node->input_count - 1];
    const sn_value *shorter = a->rank < b->rank ? a : b;

    sn_rule_like(s, shorter == a ? b : a, SN_F32);
    for (int i = 0; i < shorter->rank; i++) {
        sn_dim *out = &s->outputs->shape[s->outputs->rank - shorter->rank + i];
        sn_dim other = shorter->shape[i];

        /* An axis that happens to be 1 keeps its name, for packages that pad along it. */
        if (!strcmp(out->text, "1") || (out->value == 1 && other.value != 1))
            *out = other;
        SN_NEED(s, other.value == 1 || sn_dim_equal(s->graph, *out, other),
                "cannot broadcast %s with %s", out->text, other.text);
    }
    return sn_rule_promote(s);
}

/* The row of `x` that broadcasts to row `row` of `out`. */
static const float *row_of(const sn_tensor *x, const sn_tensor *out, size_t row)
{
    size_t offset = 0, stride = x->rank ? (size_t)x->shape[x->rank - 1] : 1;

    for (int i = x->rank - 2, j = out->rank - 2; i >= 0; i--, j--) {
        offset += row % (size_t)x->shape[i] * stride;
        stride *= (size_t)x->shape[i];
        row /= (size_t)out->shape[j];
    }
    return (const float *)x->data + offset;
}

static sn_status compute(const sn_computing *c)
{
    const sn_tensor *a = c->inputs, *b = &c->inputs[c->node->input_count - 1], *out = c->outputs;
    size_t width = out->rank ? (size_t)out->shape[out->rank - 1] : 1;
    size_t a_step = a->rank && a->shape[a->rank - 1] > 1;
    size_t b_step = b->rank && b->shape[b->rank - 1] > 1;
    float (*scalar)(float, float) = c->node->op->scalar;
    float *y = out->data;

    for (size_t row = sn_tensor_span(out, 0, out->rank - 1); row--;) {
        const float *u = row_of(a, out, row), *v = row_of(b, out, row);

        for (size_t i = 0; i < width; i++)
            y[row * width + i] = scalar(u[i * a_step], v[i * b_step]);
    }
    return SN_OK;
}

#define ELEMENTWISE(name, inputs, formula)                                                         \
    static float scalar_##name(float a, float b)                                                   \
    {                                                                                              \
        (void)b;                                                                                   \
        return formula;                                                                            \
    }                                                                                              \
    const sn_op sn_op_##name = {#name, inputs, inputs, shape, compute, scalar_##name}

ELEMENTWISE(add, 2, a + b);
ELEMENTWISE(sub, 2, a - b);
ELEMENTWISE(mul, 2, (a * b));
ELEMENTWISE(div, 2, a / b);
ELEMENTWISE(gelu, 1, 0.5f * a * (1 + erff(a * (float)M_SQRT1_2)));
ELEMENTWISE(gelu_tanh, 1,
            a / (1 + expf(-2 * (float)(M_2_SQRTPI * M_SQRT1_2) * (a + 0.044715f * a * a * a))));
ELEMENTWISE(silu, 1, a / (1 + expf(-a)));
ELEMENTWISE(relu, 1, a < 0 ? 0 : a);
ELEMENTWISE(tanh, 1, tanhf(a));
ELEMENTWISE(sigmoid, 1, 1 / (1 + expf(-a)));
ELEMENTWISE(exp, 1, expf(a));
ELEMENTWISE(sin, 1, sinf(a));
ELEMENTWISE(cos, 1, cosf(a));

static sn_status shape_cast(sn_shaping *s)
{
    sn_rule_like(s, s->node->inputs[0], SN_F32);
    SN_TRY(sn_rule_dtype(&s->outputs->dtype, s, sn_node_text(s->node, "dtype")));
    SN_NEED(s, s->outputs->dtype != SN_I64, "gives only floats");
    return SN_OK;
}

static sn_status compute_cast(const sn_computing *c)
{
    return sn_dtype_convert(c->outputs->data, SN_F32, c->inputs->data, c->inputs->dtype,
                            sn_tensor_count(c->inputs), c->err);
}

const sn_op sn_op_cast = {
    "cast", 1, 1, shape_cast, compute_cast, .attributes = {{"dtype", SN_ATTRIBUTE_DTYPE, true}},
};
