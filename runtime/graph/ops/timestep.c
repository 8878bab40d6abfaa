/* The cosines and sines that a diffusion model takes its time as. */
#include <math.h>

#include "runtime/graph/ops/rules.h"
#include "runtime/graph/spell.h"

enum { PERIOD = 10000 }; /* the ratio that the frequencies span */

static sn_status shape(sn_shaping *s)
{
    const sn_value *times = s->node->inputs[0];
    int width = (int)sn_node_number(s->node, "width");

    SN_NEED(s, times->dtype == SN_F32 && times->rank < SN_MAX_RANK, "needs times in fp32");
    SN_NEED(s, width > 0 && width % 2 == 0, "needs an even width");
    sn_rule_like(s, times, s->graph->dtype);
    s->outputs->shape[s->outputs->rank++] = (sn_dim){sn_arena_printf(s->arena, "%d", width), width};
    return s->outputs->shape[times->rank].text ? SN_OK : sn_fail_memory(s->err);
}

static sn_status compute(const sn_computing *c)
{
    int half = (int)sn_node_number(c->node, "width") / 2;
    const float *times = c->inputs->data;
    float *y = c->outputs->data;

    for (size_t i = 0; i < sn_tensor_count(c->inputs); i++, y += half)
        for (int j = 0; j < half; j++, y++) {
            float angle = times[i] * expf(-logf(PERIOD) * (float)j / (float)half);

            y[0] = cosf(angle), y[half] = sinf(angle);
        }
    return SN_OK;
}

static value spell(sn_redraft *r, const sn_node *node, const value *in)
{
    double half = sn_node_number(node, "width") / 2;
    value x =
        sn_redraft_cast(r, sn_redraft_op(r, "arange", NULL, 0, "\"count\":\"%.0f\"", half), SN_F32);

    x = SN_PLAIN(r, "mul", x, sn_redraft_number(r, -log(PERIOD)));
    x = SN_PLAIN(r, "exp", SN_PLAIN(r, "div", x, sn_redraft_number(r, half)));
    x = SN_PLAIN(r, "mul", sn_redraft_shaped(r, "reshape", in[0], in[0], in[0]->rank, 1), x);
    x = sn_redraft_op(r, "concat", SN_IN(SN_PLAIN(r, "cos", x), SN_PLAIN(r, "sin", x)),
                      "\"axis\":-1");
    return sn_redraft_cast(r, x, node->outputs[0]->dtype);
}

const sn_op sn_op_timestep = {
    "timestep", 1, 1, shape, compute, spell, .attributes = {{"width", SN_ATTRIBUTE_INT, true}}};
