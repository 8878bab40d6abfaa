/* Arithmetic with NumPy's broadcasting, activations, and casts. */
#include "runtime/graph/ops/elementwise.h"

#include <math.h>
#include <string.h>

#include "runtime/graph/ops/strided.h"

sn_status sn_elementwise_shape(sn_shaping *s)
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

sn_status sn_elementwise_compute(const sn_computing *c)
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

SN_ELEMENTWISE(add, 2, a + b);
SN_ELEMENTWISE(sub, 2, a - b);
SN_ELEMENTWISE(mul, 2, (a * b));
SN_ELEMENTWISE(div, 2, a / b);
SN_ELEMENTWISE(tanh, 1, tanhf(a));
SN_ELEMENTWISE(exp, 1, expf(a));
SN_ELEMENTWISE(sqrt, 1, sqrtf(a));
SN_ELEMENTWISE(log, 1, logf(a));
SN_ELEMENTWISE(abs, 1, fabsf(a));
SN_ELEMENTWISE(erf, 1, erff(a));
SN_ELEMENTWISE(floor, 1, floorf(a));
SN_ELEMENTWISE(pow, 2, powf(a, b));
SN_ELEMENTWISE(less, 2, a < b);
SN_ELEMENTWISE(equal, 2, a == b);
SN_ELEMENTWISE(where, 3, a != 0 ? b : c);
SN_ELEMENTWISE_AS(gelu, 1, 0.5f * a * (1 + erff(a * (float)M_SQRT1_2)), "gelu(a)");
SN_ELEMENTWISE_AS(gelu_tanh, 1,
                  a / (1 +
                       expf(-2 * (float)(M_2_SQRTPI * M_SQRT1_2) * (a + 0.044715f * a * a * a))),
                  "gelu_tanh(a)");
SN_ELEMENTWISE_AS(silu, 1, a / (1 + expf(-a)), "a * sigmoid(a)");
SN_ELEMENTWISE_AS(sigmoid, 1, 1 / (1 + expf(-a)), "sigmoid(a)");
SN_ELEMENTWISE_AS(relu, 1, a < 0 ? 0 : a, "maximum(a, 0)");
SN_ELEMENTWISE_AS(sin, 1, sinf(a), "sine(a)");
SN_ELEMENTWISE_AS(cos, 1, cosf(a), "cosine(a)");
SN_ELEMENTWISE_AS(rsqrt, 1, 1 / sqrtf(a), "rsqrtf(a)");
SN_ELEMENTWISE_AS(maximum, 2, a > b || isnan(a) ? a : b, "maximum(a, b)");
SN_ELEMENTWISE_AS(minimum, 2, a < b || isnan(a) ? a : b, "minimum(a, b)");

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
