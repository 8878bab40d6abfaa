/*
 * Products in e4m3. A weight has a scale for each of its rows, and is made when it is bound. x has
 * one for each block of a row, which any kernel that makes x can find by itself.
 */
#include <string.h>

#include "builders/compiler/job.h"
#include "builders/compiler/redraft.h"

static const double LARGEST = 448, LEAST_SCALE = 1e-30;

static bool is_of_weights(const sn_value *value)
{
    const sn_node *node = value->producer;

    return node ? node->input_count == 1 && is_of_weights(node->inputs[0])
                : value->kind == SN_VALUE_WEIGHT;
}

static bool can_narrow(const sn_node *node)
{
    return !strcmp(node->op->name, "linear") && sn_node_number(node, "precise") == 0 &&
           is_of_weights(node->inputs[1]) && !sn_value_is(node->inputs[0], "windows") &&
           node->inputs[1]->shape[0].value % 32 == 0 &&
           node->inputs[1]->shape[1].value % SN_FP8_BLOCK == 0;
}

typedef struct narrowed {
    const sn_value *bytes, *scales;
} narrowed;

const sn_value *sn_fp8_scales(sn_redraft *r, const sn_value *sizes, int axis)
{
    const sn_value *most = sn_redraft_op(r, "max", SN_IN(sizes), "\"axis\":%d", axis);

    return SN_PLAIN(r, "maximum", SN_PLAIN(r, "div", most, sn_redraft_number(r, LARGEST)),
                    sn_redraft_number(r, LEAST_SCALE));
}

static narrowed narrow_weight(sn_redraft *r, const sn_value *weight)
{
    const sn_value *scales = sn_fp8_scales(r, SN_PLAIN(r, "abs", weight), 1);

    return (narrowed){
        sn_redraft_op(r, "narrow", SN_IN(SN_PLAIN(r, "div", weight, scales)), "\"blocks\":false"),
        sn_redraft_shaped(r, "reshape", scales, NULL, 0, weight->shape[0].value)};
}

/* `user` has, by value id, each x that has been narrowed. */
static const sn_value *respell(sn_redraft *r, const sn_node *node, const sn_value *const *in,
                               void *user)
{
    const sn_value **x;
    narrowed weight;

    if (!can_narrow(node))
        return NULL;
    x = (const sn_value **)user + node->inputs[0]->id;
    weight = narrow_weight(r, in[1]);
    r->name = node->inputs[0]->name;
    *x = *x ? *x : sn_redraft_op(r, "narrow", in, 1, "\"blocks\":true");
    r->name = node->outputs[0]->name;
    return SN_PLAIN(r, "narrow_linear", *x, weight.bytes, in[2], weight.scales);
}

sn_status sn_take_fp8(const sn_graph **graph, sn_arena *arena, sn_error *err)
{
    return sn_redraft_each(graph, arena, respell,
                           SN_NEW(arena, const sn_value *, (*graph)->value_count), err);
}
