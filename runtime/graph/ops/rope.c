/* Rotary position embedding. */
#include <math.h>
#include <string.h>

#include "runtime/graph/ops/rules.h"

float sn_rope_frequency(double theta, int64_t width, int64_t pair)
{
    return 1 / (float)pow((double)(float)theta, (double)((float)(2 * pair) / (float)width));
}

static sn_status shape_pairs(sn_shaping *s)
{
    const sn_value *x = s->node->inputs[0];
    const char *pairing = sn_node_text(s->node, "pairing");

    SN_NEED(s, x->rank == 4 && x->dtype != SN_I64 && x->shape[3].value % 2 == 0,
            "needs floats [batch, seq, heads, width] of a fixed, even width");
    SN_NEED(s, !strcmp(pairing, "halves") || !strcmp(pairing, "neighbours"),
            "pairs \"halves\" or \"neighbours\", not \"%s\"", pairing);
    sn_rule_like(s, x, x->dtype);
    return SN_OK;
}

static sn_status shape_rotate(sn_shaping *s)
{
    const sn_value *x = s->node->inputs[0], *angles = s->node->inputs[1];

    SN_TRY(shape_pairs(s));
    SN_NEED(s,
            sn_rule_is(angles, SN_F32, 2) &&
                sn_dim_equal(s->graph, angles->shape[0], x->shape[1]) &&
                angles->shape[1].value == x->shape[3].value,
            "needs fp32 angles [seq, width]");
    return SN_OK;
}

/* Turns each head of one token, by an angle for each column. */
static void turn(const sn_computing *c, size_t token, const float *angles)
{
    size_t row = sn_tensor_span(c->inputs, 2, 4), width = (size_t)c->inputs->shape[3];
    bool halves = !strcmp(sn_node_text(c->node, "pairing"), "halves");
    size_t distance = halves ? width / 2 : 1;
    const float *x = (const float *)c->inputs->data + token * row;
    float *y = (float *)c->outputs->data + token * row;

    for (size_t j = 0; j < width; j++) {
        bool second = halves ? j >= distance : j % 2;
        float cosine = cosf(angles[j]), sine = sinf(angles[j]);

        for (size_t i = j; i < row; i += width)
            y[i] = x[i] * cosine + (second ? x[i - distance] : -x[i + distance]) * sine;
    }
}

static sn_status compute_rotate(const sn_computing *c)
{
    const sn_tensor *angles = &c->inputs[1];

    for (size_t token = 0; token < sn_tensor_span(c->inputs, 0, 2); token++)
        turn(c, token,
             (const float *)angles->data +
                 token % (size_t)angles->shape[0] * (size_t)angles->shape[1]);
    return SN_OK;
}

const sn_op sn_op_rotate = {"rotate",
                            2,
                            2,
                            shape_rotate,
                            compute_rotate,
                            .attributes = {{"pairing", SN_ATTRIBUTE_WORD, true}}};

static sn_status shape(sn_shaping *s)
{
    const sn_value *x = s->node->inputs[0], *positions = s->node->inputs[1];
    const sn_dim *rows = positions->shape;

    SN_TRY(shape_pairs(s));
    SN_NEED(s,
            (sn_rule_is(positions, SN_I64, 1) ||
             (sn_rule_is(positions, SN_I64, 2) &&
              (rows->value == 1 || sn_dim_equal(s->graph, *rows, x->shape[0])))) &&
                sn_dim_equal(s->graph, positions->shape[positions->rank - 1], x->shape[1]),
            "needs i64 positions [seq], [1, seq] or [batch, seq]");
    SN_NEED(s, sn_node_number(s->node, "theta") > 0, "needs a positive theta");
    return SN_OK;
}

static sn_status compute(const sn_computing *c)
{
    int64_t width = c->inputs->shape[3];
    bool halves = !strcmp(sn_node_text(c->node, "pairing"), "halves");
    float *frequencies = SN_NEW(c->scratch, float, 2 * (size_t)width), *angles;
    const int64_t *positions = c->inputs[1].data;

    if (!frequencies)
        return sn_fail_memory(c->err);
    angles = frequencies + width;
    for (int64_t j = 0; j < width; j++)
        frequencies[j] = sn_rope_frequency(sn_node_number(c->node, "theta"), width,
                                           halves ? j % (width / 2) : j / 2);
    for (size_t token = 0; token < sn_tensor_span(c->inputs, 0, 2); token++) {
        for (int64_t j = 0; j < width; j++)
            angles[j] = (float)positions[token % sn_tensor_count(&c->inputs[1])] * frequencies[j];
        turn(c, token, angles);
    }
    return SN_OK;
}

const sn_op sn_op_rope = {
    "rope",
    2,
    2,
    shape,
    compute,
    .attributes = {{"theta", SN_ATTRIBUTE_NUMBER, true}, {"pairing", SN_ATTRIBUTE_WORD, true}},
};
