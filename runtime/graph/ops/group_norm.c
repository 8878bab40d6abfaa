/* Normalisation of each sample over all its places and one group of its channels, which come last.
 */
#include <inttypes.h>
#include <math.h>

#include "runtime/graph/ops/rules.h"
#include "runtime/graph/spell.h"

static sn_status shape(sn_shaping *s)
{
    const sn_value *x = s->node->inputs[0];
    int64_t groups = (int64_t)sn_node_number(s->node, "groups");
    int64_t channels = x->rank < 2 ? 0 : x->shape[x->rank - 1].value;

    SN_NEED(
        s, groups > 0 && channels > 0 && channels % groups == 0,
        "needs x [batch, ..., channels], with a fixed number of channels that \"groups\" divides");
    SN_NEED(s, sn_node_number(s->node, "eps") >= 0, "needs an eps that is not negative");
    for (size_t i = 1; i < s->node->input_count; i++)
        SN_NEED(s,
                !s->node->inputs[i] ||
                    (s->node->inputs[i]->rank == 1 && s->node->inputs[i]->shape->value == channels),
                "needs weights of the shape [channels]");
    sn_rule_like(s, x, SN_F32);
    return sn_rule_promote(s);
}

/* The group's channels are those from `first` to before `end`, in rows that start at `base`. */
static void normalise(const sn_computing *c, size_t base, size_t first, size_t end)
{
    size_t channels = (size_t)c->inputs->shape[c->inputs->rank - 1];
    size_t size = sn_tensor_span(c->inputs, 1, c->inputs->rank), places = size / channels;
    const float *x = (const float *)c->inputs[0].data + base, *weight = c->inputs[1].data,
                *bias = c->inputs[2].data;
    double count = (double)(places * (end - first)), mean = 0, squares = 0, scale;
    float *y = (float *)c->outputs->data + base;

    for (size_t row = 0; row < size; row += channels)
        for (size_t i = first; i < end; i++)
            mean += x[row + i];
    mean /= count;
    for (size_t row = 0; row < size; row += channels)
        for (size_t i = first; i < end; i++)
            squares += (x[row + i] - mean) * (x[row + i] - mean);
    scale = 1 / sqrt(squares / count + sn_node_number(c->node, "eps"));
    for (size_t row = 0; row < size; row += channels)
        for (size_t i = first; i < end; i++)
            y[row + i] = (float)((x[row + i] - mean) * scale) * (weight ? weight[i] : 1) +
                         (bias ? bias[i] : 0);
}

static sn_status compute(const sn_computing *c)
{
    size_t channels = (size_t)c->inputs->shape[c->inputs->rank - 1];
    size_t own = channels / (size_t)sn_node_number(c->node, "groups");

    for (size_t base = 0; base < sn_tensor_count(c->inputs);
         base += sn_tensor_span(c->inputs, 1, c->inputs->rank))
        for (size_t first = 0; first < channels; first += own)
            normalise(c, base, first, first + own);
    return SN_OK;
}

/* Of x [batch, places, groups, channels]. */
static value group_mean(sn_redraft *r, value x)
{
    return sn_spell_reduce(r, "mean", sn_spell_reduce(r, "mean", x, 1), 3);
}

static value spell(sn_redraft *r, const sn_node *node, const value *in)
{
    value x = in[0], variance;
    int64_t groups = (int64_t)sn_node_number(node, "groups"),
            channels = x->shape[x->rank - 1].value;

    x = sn_redraft_op(r, "reshape", SN_IN(x),
                      "\"shape\":[\"%s\",\"%s\",\"%" PRId64 "\",\"%" PRId64 "\"]", x->shape->text,
                      sn_dim_product(r->draft.arena, x->shape + 1, x->rank - 2).text, groups,
                      channels / groups);
    x = SN_PLAIN(r, "sub", x, group_mean(r, x));
    variance = group_mean(r, SN_PLAIN(r, "mul", x, x));
    x = SN_PLAIN(
        r, "mul", x,
        SN_PLAIN(r, "rsqrt",
                 SN_PLAIN(r, "add", variance, sn_redraft_number(r, sn_node_number(node, "eps")))));
    x = sn_redraft_shaped(r, "reshape", x, in[0], in[0]->rank - 1, channels);
    x = in[1] ? SN_PLAIN(r, "mul", x, in[1]) : x;
    return sn_redraft_cast(r, in[2] ? SN_PLAIN(r, "add", x, in[2]) : x, node->outputs[0]->dtype);
}

const sn_op sn_op_group_norm = {
    "group_norm",
    1,
    3,
    shape,
    compute,
    spell,
    .attributes = {{"groups", SN_ATTRIBUTE_INT, true}, {"eps", SN_ATTRIBUTE_NUMBER, true}},
};
