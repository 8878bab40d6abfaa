#include "runtime/graph/spell.h"

#include <string.h>

#include "runtime/base/expr.h"

enum { MOST_UNROLLED = 9 };

value sn_spell_transpose(sn_redraft *r, value x, const char *order)
{
    return sn_redraft_op(r, "transpose", SN_IN(x), "\"order\":[%s]", order);
}

value sn_spell_widen(sn_redraft *r, value x, int64_t width)
{
    int64_t more = x ? width - x->shape[x->rank - 1].value : 0;

    if (!more)
        return x;
    return sn_redraft_op(
        r, "concat",
        SN_IN(x, sn_redraft_shaped(r, "broadcast",
                                   sn_redraft_cast(r, sn_redraft_number(r, 0), x->dtype), x,
                                   x->rank - 1, more)),
        "\"axis\":-1");
}

const sn_node *sn_spell_pieces(value x, int64_t run)
{
    const sn_node *node = x->producer;
    bool fits = sn_node_is(node, "concat") && sn_node_number(node, "axis") == x->rank - 1;

    for (size_t i = 0; fits && i < node->input_count; i++)
        fits = node->inputs[i]->dtype == x->dtype &&
               node->inputs[i]->shape[x->rank - 1].value % run == 0;
    return fits ? node : NULL;
}

/* Only a count that is a plain number is unrolled, so that all buckets are spelled alike. */
int64_t sn_spell_unrolled(value x, int axis)
{
    int64_t count;

    return x && !sn_expr_eval(&count, x->shape[axis].text, NULL, 0, NULL) && count <= MOST_UNROLLED
               ? count
               : 0;
}

value sn_spell_reduce(sn_redraft *r, const char *op, value x, int axis)
{
    int64_t count = sn_spell_unrolled(x, axis);
    value total;

    if (!count)
        return sn_redraft_op(r, op, SN_IN(x), "\"axis\":%d", axis);
    total = sn_redraft_cast(r, sn_redraft_cut(r, x, axis, 0, 1), SN_F32);
    for (int64_t i = 1; i < count; i++)
        total = SN_PLAIN(r, strcmp(op, "max") ? "add" : "maximum", total,
                         sn_redraft_cut(r, x, axis, i, 1));
    return strcmp(op, "mean") ? total
                              : SN_PLAIN(r, "div", total, sn_redraft_number(r, (double)count));
}

value sn_spell_softmax(sn_redraft *r, value x, int axis, double scale)
{
    value powers = SN_PLAIN(r, "sub", x, sn_spell_reduce(r, "max", x, axis));

    powers = SN_PLAIN(
        r, "exp", scale == 1 ? powers : SN_PLAIN(r, "mul", powers, sn_redraft_number(r, scale)));

    return SN_PLAIN(r, "div", powers, sn_spell_reduce(r, "sum", powers, axis));
}
