/*
 * Attention whose scores are a product in e4m3. q has scales as a linear's x does. Each key loses
 * the keys' mean, which no softmax notices, and a head's keys then share one scale. The Hopper loop
 * takes the values so too. They lose their mean, which the result gets back, and have a scale for
 * each channel.
 */
#include "builders/compiler/job.h"
#include "builders/compiler/kind.h"
#include "builders/compiler/passes.h"
#include "runtime/graph/op.h"
#include "runtime/graph/spell.h"

enum { BATCH, TOKENS, HEADS, WIDTH };
/* With fewer, narrowing moves more bytes than the product saves time for. */
enum { LEAST_KEYS = 4096 };

static int64_t row_of(value x)
{
    return x->shape[HEADS].value * x->shape[WIDTH].value;
}

/* A hidden key must not reach a result through the mean or the scale, so none may be hidden. */
static bool can_narrow(const sn_graph *graph, const sn_node *node)
{
    const value *in = node->inputs;
    int64_t keys;

    if (!sn_node_is(node, "attention") || in[SN_MASK] || in[SN_SPANS] || in[SN_BIAS] ||
        sn_node_number(node, "causal") != 0)
        return false;
    return (in[SN_Q]->shape[WIDTH].value == 64 || in[SN_Q]->shape[WIDTH].value == 128) &&
           row_of(in[SN_Q]) % SN_FP8_BLOCK == 0 &&
           !sn_graph_eval_largest(&keys, graph, in[SN_K]->shape[TOKENS].text, NULL) &&
           keys >= LEAST_KEYS;
}

static value in_rows(sn_redraft *r, value x, value like)
{
    return sn_redraft_shaped(r, "reshape", x, like, HEADS, row_of(like));
}

static value in_heads(sn_redraft *r, value x, value like, const char *tokens)
{
    return sn_redraft_op(r, "reshape", SN_IN(x), "\"shape\":[\"%s\",\"%s\",\"%s\",\"%s\"]",
                         like->shape[BATCH].text, tokens, like->shape[HEADS].text,
                         like->shape[WIDTH].text);
}

static value narrow(sn_redraft *r, value x, value like, int block)
{
    x = sn_redraft_op(r, "narrow", SN_IN(in_rows(r, x, like)), "\"block\":%d", block);
    return in_heads(r, x, like, like->shape[TOKENS].text);
}

/* Of each channel, as [batch, 1, heads, width]: about the tokens' mean, and how far any lies from
 * it. */
typedef struct spread {
    value centre, reach;
} spread;

/*
 * One pass gives each chunk's mean and squares, and those bound its distance from the centre. The
 * bound is up to 16 times too high, which e4m3's range has room for.
 */
static spread spread_of(sn_redraft *r, value x)
{
    value moments = SN_PLAIN(r, "moments", in_rows(r, x, x));
    value means = sn_redraft_cut(r, moments, 2, 0, 1),
          squares = sn_redraft_cut(r, moments, 2, 1, 1);
    /* The last chunk may be a few tokens, which must not count as much as a whole one. */
    value whole = sn_redraft_op(r, "slice", SN_IN(means),
                                "\"axis\":1,\"start\":\"0\",\"stop\":\"max(1,%s-1)\"",
                                moments ? moments->shape[1].text : "");
    value centre = sn_redraft_op(r, "mean", SN_IN(whole), "\"axis\":1");
    value reach = SN_PLAIN(r, "add", SN_PLAIN(r, "abs", SN_PLAIN(r, "sub", means, centre)),
                           SN_PLAIN(r, "sqrt", SN_PLAIN(r, "abs", squares)));

    reach = in_heads(r, sn_redraft_op(r, "max", SN_IN(reach), "\"axis\":1"), x, "1");
    return (spread){in_heads(r, centre, x, "1"), reach};
}

static value narrow_keys(value *scales, sn_redraft *r, value k)
{
    spread own = spread_of(r, k);

    *scales = sn_fp8_scales(r, sn_redraft_op(r, "max", SN_IN(own.reach), "\"axis\":%d", WIDTH));
    return narrow(r, SN_PLAIN(r, "div", SN_PLAIN(r, "sub", k, own.centre), *scales), k, 0);
}

static value narrow_values(value *terms, sn_redraft *r, value v)
{
    spread own = spread_of(r, v);

    *terms =
        sn_redraft_op(r, "concat", SN_IN(sn_fp8_scales(r, own.reach), own.centre), "\"axis\":1");
    return SN_PLAIN(r, "narrow_values", v, *terms);
}

static value respell(sn_redraft *r, const sn_node *node, const value *in, void *user)
{
    const sn_chip *chip = user;
    value q, k, v, scales, terms = NULL;
    if (!can_narrow(r->from, node))
        return NULL;
    r->name = node->inputs[SN_Q]->name;
    q = narrow(r, in[SN_Q], in[SN_Q], SN_FP8_BLOCK);
    r->name = node->inputs[SN_K]->name;
    k = narrow_keys(&scales, r, in[SN_K]);
    r->name = node->inputs[SN_V]->name;
    v = chip->hopper ? narrow_values(&terms, r, in[SN_V]) : in[SN_V];
    r->name = node->outputs[0]->name;
    return sn_redraft_op(r, "narrow_attention", SN_IN(q, k, v, NULL, NULL, NULL, scales, terms),
                         "\"scale\":%.17g,\"causal\":0,\"narrow\":0",
                         sn_node_number(node, "scale"));
}

sn_status sn_take_fp8_attention(const sn_graph **graph, const sn_chip *chip, sn_arena *arena,
                                sn_error *err)
{
    return sn_redraft_each(graph, arena, respell, (void *)chip, err);
}
