/* A convolution as a product of its windows, which the GEMM may read where they lie. */
#include <inttypes.h>

#include "builders/compiler/spell.h"

static value windows(sn_redraft *r, value x, const sn_window *w)
{
    return sn_redraft_op(r, "windows", SN_IN(x),
                         "\"size\":[%" PRId64 ",%" PRId64 "],\"stride\":[%" PRId64 ",%" PRId64
                         "],\"dilation\":[%" PRId64 ",%" PRId64 "],\"padding\":[%" PRId64
                         ",%" PRId64 ",%" PRId64 ",%" PRId64 "]",
                         w->size[0], w->size[1], w->stride[0], w->stride[1], w->dilation[0],
                         w->dilation[1], w->before[0], w->after[0], w->before[1], w->after[1]);
}

static bool slides(const sn_window *w)
{
    return w->size[0] * w->size[1] * w->stride[0] * w->stride[1] > 1 ||
           w->before[0] + w->after[0] + w->before[1] + w->after[1];
}

/* Rows are widened to a multiple of 8, which the GEMM's fast loads need. */
static value convolve(sn_redraft *r, const sn_node *node, value x, value weight, value bias,
                      const sn_window *w)
{
    int64_t taps = w->size[0] * w->size[1], depth = taps * node->inputs[1]->shape[1].value;
    int64_t whole = (depth + 7) / 8 * 8;

    if (slides(w))
        x = sn_redraft_shaped(r, "reshape", windows(r, x, w), node->outputs[0], 3, depth);
    weight = sn_redraft_shaped(r, "reshape",
                               taps > 1 ? sn_spell_transpose(r, weight, "0,2,3,1") : weight, weight,
                               1, depth);
    return SN_PLAIN(r, "linear", sn_spell_widen(r, x, whole), sn_spell_widen(r, weight, whole),
                    bias);
}

static value convolve_depthwise(sn_redraft *r, const sn_node *node, const value *in,
                                const sn_window *w)
{
    value out = node->outputs[0],
          taps = sn_redraft_shaped(r, "reshape", in[1], in[1], 1, w->size[0] * w->size[1]);
    value y = sn_spell_reduce(
        r, "sum", SN_PLAIN(r, "mul", windows(r, in[0], w), sn_spell_transpose(r, taps, "1,0")), 3);

    y = sn_redraft_shaped(r, "reshape", y, out, 3, out->shape[3].value);
    return sn_redraft_cast(r, in[2] ? SN_PLAIN(r, "add", y, in[2]) : y, out->dtype);
}

/* A 1 x 1 convolution of joined channels is the sum of its pieces' own, so they need no joining. */
static value convolve_pieces(sn_redraft *r, const sn_node *joined, value weight, value bias)
{
    value sum = NULL;
    int64_t first = 0;

    weight = sn_redraft_shaped(r, "reshape", weight, weight, 1, weight->shape[1].value);
    for (size_t i = 0; i < joined->input_count; i++) {
        int64_t width = joined->inputs[i]->shape[3].value;
        value own = SN_PLAIN(r, "linear", joined->inputs[i],
                             sn_redraft_cut(r, weight, 1, first, width), i ? NULL : bias);

        sum = i ? SN_PLAIN(r, "add", sum, own) : own;
        first += width;
    }
    return sum;
}

value sn_spell_conv(sn_redraft *r, const sn_node *node, const value *in)
{
    const sn_dim *shape = in[1]->shape;
    sn_window w = sn_node_window(node, (int64_t[]){shape[2].value, shape[3].value});
    int64_t groups = (int64_t)sn_node_number(node, "groups"), own = shape[0].value / groups;
    value *parts = SN_NEW(r->draft.arena, value, (size_t)groups);

    if (groups == 1 && !slides(&w) && sn_spell_pieces(in[0], 64))
        return convolve_pieces(r, in[0]->producer, in[1], in[2]);
    if (groups == 1)
        return convolve(r, node, in[0], in[1], in[2], &w);
    if (own == 1 && shape[1].value == 1)
        return convolve_depthwise(r, node, in, &w);
    for (int64_t i = 0; i < groups; i++)
        parts[i] =
            convolve(r, node, sn_redraft_cut(r, in[0], 3, i * shape[1].value, shape[1].value),
                     sn_redraft_cut(r, in[1], 0, i * own, own),
                     in[2] ? sn_redraft_cut(r, in[2], 0, i * own, own) : NULL, &w);
    return sn_redraft_op(r, "concat", parts, (size_t)groups, "\"axis\":3");
}
