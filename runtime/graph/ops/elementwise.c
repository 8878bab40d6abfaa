/* Arithmetic with NumPy's broadcasting, activations, and casts. */
#include <math.h>
#include <string.h>

#include "runtime/graph/ops/rules.h"
#include "runtime/graph/ops/strided.h"

static sn_status shape(sn_shaping *s)
{
    const sn_value *const *inputs = s->node->inputs, *longest = *inputs;

    for (size_t i = 1; i < s->node->input_count; i++)
        longest = inputs[i]->rank > longest->rank ? inputs[i] : longest;
    sn_rule_like(s, longest, SN_F32);
    for (size_t i = 0; i < s->node->input_count; i++)
        for (int j = 0; j < inputs[i]->rank; j++) {
            sn_dim *out = &s->outputs->shape[longest->rank - inputs[i]->rank + j];
            sn_dim other = inputs[i]->shape[j];

            /* An axis that happens to be 1 keeps its name, for packages that pad along it. */
            if (!strcmp(out->text, "1") || (out->value == 1 && other.value != 1))
                *out = other;
            SN_NEED(s, other.value == 1 || sn_dim_equal(s->graph, *out, other),
                    "cannot broadcast %s with %s", out->text, other.text);
        }
    return sn_rule_promote(s);
}

static sn_status compute(const sn_computing *c)
{
    enum { MOST = 3 };
    float (*scalar)(float, float, float) = c->node->op->scalar;
    const sn_tensor *out = c->outputs;
    size_t steps[MOST], width;
    float *y = out->data;
    sn_view views[MOST];

    for (size_t i = 0; i < MOST; i++) {
        views[i] = sn_view_of(&c->inputs[i < c->node->input_count ? i : 0], out);
        steps[i] = sn_view_step(&views[i], out) / sizeof(float);
    }
    for (size_t row = sn_view_rows(&width, out); row--;) {
        const float *x[MOST];

        for (size_t i = 0; i < MOST; i++)
            x[i] = (const float *)sn_view_row(&views[i], out, row);
        for (size_t i = 0; i < width; i++)
            y[row * width + i] = scalar(x[0][i * steps[0]], x[1][i * steps[1]], x[2][i * steps[2]]);
    }
    return SN_OK;
}

/* `card` may use kernels/row_ops.cuh. */
#define TWO_WAYS(name, inputs, formula, card)                                                      \
    static float scalar_##name(float a, float b, float c)                                          \
    {                                                                                              \
        (void)b, (void)c;                                                                          \
        return formula;                                                                            \
    }                                                                                              \
    const sn_op sn_op_##name = {#name, inputs, inputs, shape, compute, NULL, scalar_##name, card}

#define ELEMENTWISE(name, inputs, formula) TWO_WAYS(name, inputs, formula, #formula)

ELEMENTWISE(add, 2, a + b);
ELEMENTWISE(sub, 2, a - b);
ELEMENTWISE(mul, 2, (a * b));
ELEMENTWISE(div, 2, a / b);
ELEMENTWISE(tanh, 1, tanhf(a));
ELEMENTWISE(exp, 1, expf(a));
ELEMENTWISE(sqrt, 1, sqrtf(a));
ELEMENTWISE(log, 1, logf(a));
ELEMENTWISE(abs, 1, fabsf(a));
ELEMENTWISE(erf, 1, erff(a));
ELEMENTWISE(floor, 1, floorf(a));
ELEMENTWISE(pow, 2, powf(a, b));
ELEMENTWISE(less, 2, a < b);
ELEMENTWISE(equal, 2, a == b);
ELEMENTWISE(where, 3, a != 0 ? b : c);
TWO_WAYS(gelu, 1, 0.5f * a * (1 + erff(a * (float)M_SQRT1_2)), "gelu(a)");
TWO_WAYS(gelu_tanh, 1,
         a / (1 + expf(-2 * (float)(M_2_SQRTPI * M_SQRT1_2) * (a + 0.044715f * a * a * a))),
         "gelu_tanh(a)");
TWO_WAYS(silu, 1, a / (1 + expf(-a)), "a * sigmoid(a)");
TWO_WAYS(sigmoid, 1, 1 / (1 + expf(-a)), "sigmoid(a)");
TWO_WAYS(relu, 1, a < 0 ? 0 : a, "maximum(a, 0)");
TWO_WAYS(sin, 1, sinf(a), "sine(a)");
TWO_WAYS(cos, 1, cosf(a), "cosine(a)");
TWO_WAYS(rsqrt, 1, 1 / sqrtf(a), "rsqrtf(a)");
TWO_WAYS(maximum, 2, a > b || isnan(a) ? a : b, "maximum(a, b)");
TWO_WAYS(minimum, 2, a < b || isnan(a) ? a : b, "minimum(a, b)");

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

static sn_status shape_integer(sn_shaping *s)
{
    SN_NEED(s, s->node->inputs[0]->dtype == SN_F32, "needs fp32");
    sn_rule_like(s, s->node->inputs[0], SN_I64);
    return SN_OK;
}

/* What no integer can hold becomes the least. */
static sn_status compute_integer(const sn_computing *c)
{
    const float *x = c->inputs->data;

    for (size_t i = sn_tensor_count(c->inputs); i--;)
        ((int64_t *)c->outputs->data)[i] = fabsf(x[i]) < 0x1p63f ? (int64_t)x[i] : INT64_MIN;
    return SN_OK;
}

const sn_op sn_op_integer = {"integer", 1, 1, shape_integer, compute_integer};
