/* Rotary position embedding. */
#include <math.h>
#include <string.h>

#include "runtime/graph/ops/rules.h"

float sn_rope_frequency(double theta, int64_t width, int64_t pair)
{
    return 1 / (float)pow((double)(float)theta, (double)((float)(2 * pair) / (float)width));
}

static sn_status shape(sn_shaping *s)
{
    const sn_value *x = s->node->inputs[0], *positions = s->node->inputs[1];
    const char *pairing = sn_node_text(s->node, "pairing");
    const sn_dim *rows = positions->shape;

    SN_NEED(s, x->rank == 4 && x->dtype != SN_I64 && x->shape[3].value % 2 == 0,
            "needs floats [batch, seq, heads, width] of a fixed, even width");
    SN_NEED(s,
            (sn_rule_is(positions, SN_I64, 1) ||
             (sn_rule_is(positions, SN_I64, 2) &&
              (rows->value == 1 || sn_dim_equal(s->graph, *rows, x->shape[0])))) &&
                sn_dim_equal(s->graph, positions->shape[positions->rank - 1], x->shape[1]),
            "needs i64 positions [seq], [1, seq] or [batch, seq]");
    SN_NEED(s, sn_node_number(s->node, "theta") > 0, "needs a positive theta");
    SN_NEED(s, !strcmp(pairing, "halves") || !strcmp(pairing, "neighbours"),
            "pairs \"halves\" or \"neighbours\", not \"%s\"", pairing);
    sn_rule_like(s, x, x->dtype);
    return SN_OK;
}

static sn_status compute(const sn_computing *c)
{
    size_t tokens = sn_tensor_span(c->inputs, 0, 2), known = sn_tensor_count(&c->inputs[1]);
    size_t row = sn_tensor_span(c->inputs, 2, 4), width = (size_t)c->inputs->shape[3];
    bool halves = !strcmp(sn_node_text(c->node, "pairing"), "halves");
    size_t step = halves ? 1 : 2, partner = halves ? width / 2 : 1;
    float *frequencies = SN_NEW(c->scratch, float, width / 2), *y = c->outputs->data;
    const int64_t *positions = c->inputs[1].data;
    const float *x = c->inputs->data;

    if (!frequencies)
        return sn_fail_memory(c->err);
    for (int64_t j = 0; j < (int64_t)width / 2; j++)
        frequencies[j] = sn_rope_frequency(sn_node_number(c->node, "theta"), (int64_t)width, j);
    for (size_t token = 0; token < tokens; token++, x += row, y += row)
        for (size_t j = 0; j < width / 2; j++) {
            float angle = (float)positions[token % known] * frequencies[j];
            float cosine = cosf(angle), sine = sinf(angle);

            for (size_t i = j * step; i < row; i += width) {
                y[i] = x[i] * cosine - x[i + partner] * sine;
                y[i + partner] = x[i] * sine + x[i + partner] * cosine;
            }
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
