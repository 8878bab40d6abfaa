/*
 * Products in e4m3. A weight has a scale for each of its rows, and is made when it is bound. x has
 * one for each block of a row, which any kernel that makes x can find by itself. An attention's
 * kernel has one head at a time, so its blocks are its heads. A norm's has whole rows, and a short
 * row takes one scale, so that the Hopper loop can leave all of its sum to the tensor cores.
 */
#include "builders/compiler/job.h"
#include "builders/compiler/passes.h"
#include "runtime/graph/op.h"

static const double LARGEST = 448, LEAST_SCALE = 1e-30;
/* Tensor cores keep 14 bits of a sum, which over so many terms loses far less than e4m3 does. */
enum { LONGEST_SUM = 2048 };

static bool is_of_weights(const sn_value *value)
{
    const sn_node *node = value->producer;

    return node ? node->input_count == 1 && is_of_weights(node->inputs[0])
                : value->kind == SN_VALUE_WEIGHT;
}

static bool can_narrow(const sn_node *node)
{
    return sn_node_is(node, "linear") && sn_node_number(node, "precise") == 0 &&
           is_of_weights(node->inputs[1]) && !sn_value_is(node->inputs[0], "windows") &&
           node->inputs[1]->shape[0].value % 32 == 0 &&
           node->inputs[1]->shape[1].value % SN_FP8_BLOCK == 0;
}

typedef struct narrowed {
    const sn_value *bytes, *scales;
} narrowed;

const sn_value *sn_fp8_scales(sn_redraft *r, const sn_value *most)
{
    return SN_PLAIN(r, "maximum", SN_PLAIN(r, "div", most, sn_redraft_number(r, LARGEST)),
                    sn_redraft_number(r, LEAST_SCALE));
}

static narrowed narrow_weight(sn_redraft *r, const sn_value *weight)
{
    const sn_value *scales =
        sn_fp8_scales(r, sn_redraft_op(r, "max", SN_IN(SN_PLAIN(r, "abs", weight)), "\"axis\":1"));

    return (narrowed){
        sn_redraft_op(r, "narrow", SN_IN(SN_PLAIN(r, "div", weight, scales)), "\"block\":0"),
        sn_redraft_shaped(r, "reshape", scales, NULL, 0, weight->shape[0].value)};
}

int sn_fp8_block(const sn_value *value)
{
    const sn_value *base = sn_value_base(value);

    if (value->dtype == SN_U8 && sn_value_is(base, "attention"))
        return (int)base->shape[3].value;
    return sn_value_is(base, "narrow") ? (int)sn_node_number(base->producer, "block") : 0;
}

typedef struct use {
    bool wide;              /* something needs it in 16 bits, or in rows that part its heads */
    bool other;             /* something but a narrowed product reads it */
    const sn_value *narrow; /* once that is made */
} use;

typedef struct pass {
    use *uses; /* by value id */
    const sn_chip *chip;
} pass;

static bool takes_heads(const sn_node *node, size_t at)
{
    const sn_value *x = node->inputs[at], *heads = sn_value_base(x);

    return at == 0 && can_narrow(node) && sn_value_is(x, "attention") &&
           heads->shape[3].value <= SN_FP8_BLOCK &&
           heads->shape[2].value * heads->shape[3].value == x->shape[x->rank - 1].value;
}

static void note_use(const sn_value *x, const sn_node *reader, size_t at, void *uses)
{
    use *own = (use *)uses + sn_value_base(x)->id;

    if (sn_node_is(reader, "reshape"))
        return;
    own->wide |= !reader || !takes_heads(reader, at);
    own->other |= !reader || at || !can_narrow(reader);
}

/* A norm that is also kept in 16 bits, as a residual, is made a second time. The two share a
 * launch. */
static const sn_value *narrow_rows(sn_redraft *r, const sn_chip *chip, const sn_value *x,
                                   bool shared)
{
    bool norm =
        x == sn_value_base(x) && (sn_value_is(x, "layer_norm") || sn_value_is(x, "rms_norm"));
    int width = (int)x->shape[x->rank - 1].value;

    if (shared && norm)
        x = sn_redraft_op(r, x->producer->op->name, x->producer->inputs, x->producer->input_count,
                          "\"eps\":%.17g", sn_node_number(x->producer, "eps"));
    return sn_redraft_op(r, "narrow", SN_IN(x), "\"block\":%d",
                         norm && chip->hopper && width <= LONGEST_SUM ? width : SN_FP8_BLOCK);
}

static const sn_value *narrow_x(sn_redraft *r, const pass *p, const sn_value *old)
{
    const sn_value *x = r->copies[old->id];
    const sn_node *node = sn_value_base(x)->producer;
    use *base = &p->uses[sn_value_base(old)->id];

    if (base->wide) {
        const sn_value **own = &p->uses[old->id].narrow;

        r->name = old->name;
        return *own ? *own : (*own = narrow_rows(r, p->chip, x, base->other));
    }
    r->name = node->outputs[0]->name;
    if (!base->narrow)
        base->narrow =
            sn_redraft_op(r, "narrow_attention", node->inputs, node->input_count,
                          "\"scale\":%.17g,\"causal\":%d,\"narrow\":1",
                          sn_node_number(node, "scale"), sn_node_number(node, "causal") != 0);
    return sn_redraft_shaped(r, "reshape", base->narrow, x, x->rank - 1,
                             x->shape[x->rank - 1].value);
}

static const sn_value *respell(sn_redraft *r, const sn_node *node, const sn_value *const *in,
                               void *user)
{
    const sn_value *x;
    narrowed weight;

    if (!can_narrow(node))
        return NULL;
    weight = narrow_weight(r, in[1]);
    x = narrow_x(r, user, node->inputs[0]);
    r->name = node->outputs[0]->name;
    return SN_PLAIN(r, "narrow_linear", x, weight.bytes, in[2], weight.scales);
}

sn_status sn_take_fp8(const sn_graph **graph, const sn_chip *chip, sn_arena *arena, sn_error *err)
{
    use *uses = SN_NEW(arena, use, (*graph)->value_count);

    sn_each_reading(*graph, note_use, uses);
    return sn_redraft_each(graph, arena, respell, &(pass){uses, chip}, err);
}
