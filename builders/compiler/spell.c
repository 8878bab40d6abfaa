/* Writes each op that has no kernel in its own spelling, and some others in ones that run faster.
 */
#include <string.h>

#include "builders/compiler/job.h"
#include "builders/compiler/passes.h"
#include "runtime/base/expr.h"
#include "runtime/graph/spell.h"

enum { LEAST_HEAD = 32, MOST_HEAD = 128 };

/* Reductions */

static bool is_short(const sn_node *node)
{
    return sn_spell_unrolled(node->inputs[0], (int)sn_node_number(node, "axis"));
}

static value spell_reduction(sn_redraft *r, const sn_node *node, const value *in)
{
    return sn_spell_reduce(r, node->op->name, in[0], (int)sn_node_number(node, "axis"));
}

/* Attention */

enum { Q, K, V, MASK, SPANS, BIAS };

static bool has_odd_heads(const sn_node *node)
{
    const value *in = node->inputs;
    int64_t width = in[Q]->shape[3].value;

    if (width <= MOST_HEAD)
        return width < LEAST_HEAD || width & (width - 1);
    return !in[MASK] && !in[SPANS] && sn_node_number(node, "causal") == 0 &&
           in[Q]->shape[2].value == in[K]->shape[2].value;
}

static value spell_attention(sn_redraft *r, const sn_node *node, const value *in)
{
    int64_t width = in[Q]->shape[3].value, wider = LEAST_HEAD;
    double scale = sn_node_number(node, "scale");
    sn_dtype dtype = in[Q]->dtype;
    value x;

    if (width > MOST_HEAD) {
        x = SN_PLAIN(r, "matmul", sn_spell_transpose(r, in[Q], "0,2,1,3"),
                     sn_spell_transpose(r, in[K], "0,2,1,3"));
        if (in[BIAS] || scale <= 0)
            x = SN_PLAIN(r, "mul", x, sn_redraft_number(r, scale)), scale = 1;
        x = sn_redraft_cast(
            r, sn_spell_softmax(r, in[BIAS] ? SN_PLAIN(r, "add", x, in[BIAS]) : x, 3, scale),
            dtype);
        return sn_redraft_cast(
            r,
            sn_spell_transpose(r, SN_PLAIN(r, "matmul", x, sn_spell_transpose(r, in[V], "0,2,3,1")),
                               "0,2,1,3"),
            dtype);
    }
    while (wider < width)
        wider *= 2;
    x = sn_redraft_op(r, "attention",
                      SN_IN(sn_spell_widen(r, in[Q], wider), sn_spell_widen(r, in[K], wider),
                            sn_spell_widen(r, in[V], wider), in[MASK], in[SPANS], in[BIAS]),
                      "\"scale\":%.17g,\"causal\":%s", scale,
                      sn_node_number(node, "causal") != 0 ? "true" : "false");
    return sn_redraft_cut(r, x, 3, 0, width);
}

/* Slices of one product become products of their own, which then share a GEMM with no copy. */

enum { PART = 32 };

static bool is_part(const sn_node *node)
{
    value x = node->inputs[0], whole;
    int64_t start, width;

    if (!sn_node_is(node, "slice") || !x)
        return false;
    whole = sn_value_base(x);
    width = x->shape[x->rank - 1].value;
    return sn_node_is(whole->producer, "linear") &&
           whole->producer->inputs[1]->shape->value == width &&
           sn_node_number(node, "axis") == x->rank - 1 && sn_node_number(node, "step") == 1 &&
           !sn_expr_eval(&start, sn_node_text(node, "start"), NULL, 0, NULL) &&
           !sn_expr_eval(&width, node->outputs[0]->shape[x->rank - 1].text, NULL, 0, NULL) &&
           width % PART == 0;
}

static value spell_part(sn_redraft *r, const sn_node *node, const value *in)
{
    const value *terms = sn_value_base(in[0])->producer->inputs;
    value out = node->outputs[0];
    int64_t start = 0, width = out->shape[out->rank - 1].value;

    sn_expr_eval(&start, sn_node_text(node, "start"), NULL, 0, NULL);
    return sn_redraft_shaped(
        r, "reshape",
        sn_redraft_op(r, "linear",
                      SN_IN(terms[0], sn_redraft_cut(r, terms[1], 0, start, width),
                            terms[2] ? sn_redraft_cut(r, terms[2], 0, start, width) : NULL),
                      "\"precise\":%s",
                      sn_node_number(sn_value_base(in[0])->producer, "precise") != 0 ? "true"
                                                                                     : "false"),
        out, out->rank - 1, width);
}

/* Notes, by value id, whether anything but such slices reads it. */
static void note_whole(value x, const sn_node *reader, size_t at, void *user)
{
    bool *whole = user;

    (void)at;
    whole[sn_value_base(x)->id] |= !reader || !(is_part(reader) || sn_node_is(reader, "reshape"));
}

static const struct spelling {
    const char *op;
    sn_spelling *spell;
    bool (*applies)(const sn_node *node);
} faster[] = {
    {"group_norm", sn_spell_moments, sn_has_moments},
    {"slice", spell_part, is_part},
    {"sum", spell_reduction, is_short},
    {"mean", spell_reduction, is_short},
    {"max", spell_reduction, is_short},
    {"attention", spell_attention, has_odd_heads},
};

static sn_spelling *spelling_of(const sn_node *node, const bool *whole)
{
    for (const struct spelling *s = faster; node && s < faster + SN_COUNT(faster); s++)
        if (!strcmp(s->op, node->op->name) && s->applies(node) &&
            !(s->spell == spell_part && whole[sn_value_base(node->inputs[0])->id]))
            return s->spell;
    return node ? node->op->spell : NULL;
}

static value respell(sn_redraft *r, const sn_node *node, const value *in, void *whole)
{
    sn_spelling *spell = spelling_of(node, whole);
    value made = spell ? spell(r, node, in) : NULL, wanted = node->outputs[0];

    if (made && spell == node->op->spell &&
        (node->output_count > 1 || made->dtype != wanted->dtype || made->rank != wanted->rank))
        SN_STEP(r, sn_fail(r->err, SN_ERR_FAILED, "the spelling of %s does not give its result",
                           node->op->name));
    return made;
}

static bool has_spelled_op(const sn_graph *graph)
{
    for (size_t i = 0; i < graph->value_count; i++)
        if (graph->values[i]->producer && graph->values[i]->producer->op->spell)
            return true;
    return false;
}

static sn_status spell_once(const sn_graph **graph, sn_arena *arena, sn_error *err)
{
    bool *whole = SN_NEW(arena, bool, (*graph)->value_count);

    sn_each_reading(*graph, note_whole, whole);
    for (size_t i = 0; i < (*graph)->value_count; i++)
        if (spelling_of((*graph)->values[i]->producer, whole))
            return sn_redraft_each(graph, arena, respell, whole, err);
    return SN_OK;
}

/* A spelling may use ops that have their own. One that never ends is left with no form. */
sn_status sn_spell_out(const sn_graph **graph, sn_arena *arena, sn_error *err)
{
    enum { DEEPEST = 8 };

    for (int depth = 0; !depth || (depth < DEEPEST && has_spelled_op(*graph)); depth++)
        SN_TRY(spell_once(graph, arena, err));
    return SN_OK;
}
