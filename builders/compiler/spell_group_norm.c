/* A group norm as one pass for its moments, a small kernel, and a multiply-add that fuses. */
#include <inttypes.h>

#include "builders/compiler/job.h"
#include "builders/compiler/passes.h"
#include "runtime/graph/spell.h"

bool sn_has_moments(const sn_node *node)
{
    value x = node->inputs[0];

    return x->dtype != SN_F32 && x->shape[x->rank - 1].value % 8 == 0;
}

value sn_spell_moments(sn_redraft *r, const sn_node *node, const value *in)
{
    value x = in[0], terms[2];
    const sn_node *joined = sn_spell_pieces(x, 8);
    size_t count = joined ? joined->input_count : 1;
    value *moments = SN_NEW(r->draft.arena, value, count), both;
    int64_t channels = x->shape[x->rank - 1].value;
    const char *ones = "";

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
