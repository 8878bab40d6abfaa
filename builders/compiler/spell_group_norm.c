/* A group norm as one pass for its moments, a small kernel, and a multiply-add that fuses. */
#include <inttypes.h>

#include "builders/compiler/spell.h"

/* Of x [batch, places, groups, channels]. */
static value group_mean(sn_redraft *r, value x)
{
    return sn_spell_reduce(r, "mean", sn_spell_reduce(r, "mean", x, 1), 3);
}

static value spell_plainly(sn_redraft *r, const sn_node *node, const value *in)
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

value sn_spell_group_norm(sn_redraft *r, const sn_node *node, const value *in)
{
    value x = in[0], terms[2];
    const sn_node *joined = sn_spell_pieces(x, 8);
    size_t count = joined ? joined->input_count : 1;
    value *moments = SN_NEW(r->draft.arena, value, count), both;
    int64_t channels = x->shape[x->rank - 1].value;
    const char *ones = "";

    if (x->dtype == SN_F32 || channels % 8)
        return spell_plainly(r, node, in);
    for (size_t i = 0; i < count; i++)
        moments[i] = SN_PLAIN(r, "moments", joined ? joined->inputs[i] : x);
    both = sn_redraft_op(
        r, "group_terms",
        SN_IN(joined ? sn_redraft_op(r, "concat", moments, count, "\"axis\":-1") : *moments, in[1],
              in[2]),
        "\"groups\":%.17g,\"eps\":%.17g,\"places\":\"%s\"", sn_node_number(node, "groups"),
        sn_node_number(node, "eps"),
        sn_dim_product(r->draft.arena, x->shape + 1, x->rank - 2).text);
    for (int i = 2; i < x->rank; i++)
        ones = sn_arena_printf(r->draft.arena, "%s\"1\",", ones);
    for (int i = 0; i < 2; i++)
        terms[i] =
            sn_redraft_op(r, "reshape", SN_IN(sn_redraft_cut(r, both, 1, i, 1)),
                          "\"shape\":[\"%s\",%s\"%" PRId64 "\"]", x->shape->text, ones, channels);
    return sn_redraft_cast(r, SN_PLAIN(r, "add", SN_PLAIN(r, "mul", x, terms[0]), terms[1]),
                           node->outputs[0]->dtype);
}
