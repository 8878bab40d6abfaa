/* The ops that have no kernel, each in terms of those that do. */
#include <inttypes.h>
#include <string.h>

#include "builders/compiler/job.h"
#include "builders/compiler/redraft.h"
#include "runtime/base/dtype.h"
#include "runtime/base/expr.h"

/* A reduction over no more than this is fused as plain arithmetic. */
enum { MOST_UNROLLED = 9, LEAST_HEAD = 32, MOST_HEAD = 128 };

typedef const sn_value *value;

#define IN(...) (value[]){__VA_ARGS__}, sizeof((value[]){__VA_ARGS__}) / sizeof(value)
#define PLAIN(r, op, ...) sn_redraft_op(r, op, IN(__VA_ARGS__), " ")

static value cast(sn_redraft *r, value x, sn_dtype dtype)
{
    return sn_redraft_op(r, "cast", IN(x), "\"dtype\":\"%s\"", sn_dtype_name(dtype));
}

static value number(sn_redraft *r, double x)
{
    return sn_redraft_op(r, "constant", NULL, 0, "\"value\":%.17g", x);
}

static value cut(sn_redraft *r, value x, int axis, int64_t start, int64_t length)
{
    return sn_redraft_op(r, "slice", IN(x),
                         "\"axis\":%d,\"start\":\"%" PRId64 "\",\"stop\":\"%" PRId64 "\"", axis,
                         start, start + length);
}

static value transpose(sn_redraft *r, value x, const char *order)
{
    return sn_redraft_op(r, "transpose", IN(x), "\"order\":[%s]", order);
}

/* `op` with a shape: the first `kept` extents of `like`, and then `last`. */
static value shaped(sn_redraft *r, const char *op, value x, value like, int kept, int64_t last)
{
    const char *shape = "";

    for (int i = 0; like && i < kept; i++)
        shape = sn_arena_printf(r->draft.arena, "%s\"%s\",", shape, like->shape[i].text);
    return sn_redraft_op(r, op, IN(x), "\"shape\":[%s\"%" PRId64 "\"]", shape, last);
}

/* With zeros after each row. */
static value widen(sn_redraft *r, value x, int64_t width)
{
    int64_t more = x ? width - x->shape[x->rank - 1].value : 0;

    if (!more)
        return x;
    return sn_redraft_op(
        r, "concat",
        IN(x, shaped(r, "broadcast", cast(r, number(r, 0), x->dtype), x, x->rank - 1, more)),
        "\"axis\":-1");
}

/* Reductions */

/* Only a count that is a plain number is unrolled, so that all buckets are spelled alike. */
static int64_t unrolled_count(value x, int axis)
{
    int64_t count;

    return x && !sn_expr_eval(&count, x->shape[axis].text, NULL, 0, NULL) && count <= MOST_UNROLLED
               ? count
               : 0;
}

static value reduce(sn_redraft *r, const char *op, value x, int axis)
{
    int64_t count = unrolled_count(x, axis);
    value total;

    if (!count)
        return sn_redraft_op(r, op, IN(x), "\"axis\":%d", axis);
    total = cast(r, cut(r, x, axis, 0, 1), SN_F32);
    for (int64_t i = 1; i < count; i++)
        total = PLAIN(r, strcmp(op, "max") ? "add" : "maximum", total, cut(r, x, axis, i, 1));
    return strcmp(op, "mean") ? total : PLAIN(r, "div", total, number(r, (double)count));
}

static bool is_short(const sn_node *node)
{
    return unrolled_count(node->inputs[0], (int)sn_node_number(node, "axis"));
}

static value spell_reduction(sn_redraft *r, const sn_node *node, const value *in)
{
    return reduce(r, node->op->name, in[0], (int)sn_node_number(node, "axis"));
}

static value softmax(sn_redraft *r, value x, int axis)
{
    value powers = PLAIN(r, "exp", PLAIN(r, "sub", x, reduce(r, "max", x, axis)));

    return PLAIN(r, "div", powers, reduce(r, "sum", powers, axis));
}

static value spell_softmax(sn_redraft *r, const sn_node *node, const value *in)
{
    return cast(r, softmax(r, in[0], in[0]->rank - 1), node->outputs[0]->dtype);
}

/* Of x [batch, places, groups, channels]. */
static value group_mean(sn_redraft *r, value x)
{
    return reduce(r, "mean", reduce(r, "mean", x, 1), 3);
}

static value spell_group_norm(sn_redraft *r, const sn_node *node, const value *in)
{
    value x = in[0], variance;
    int64_t groups = (int64_t)sn_node_number(node, "groups"),
            channels = x->shape[x->rank - 1].value;

    x = sn_redraft_op(r, "reshape", IN(x),
                      "\"shape\":[\"%s\",\"%s\",\"%" PRId64 "\",\"%" PRId64 "\"]", x->shape->text,
                      sn_dim_product(r->draft.arena, x->shape + 1, x->rank - 2).text, groups,
                      channels / groups);
    x = PLAIN(r, "sub", x, group_mean(r, x));
    variance = group_mean(r, PLAIN(r, "mul", x, x));
    x = PLAIN(r, "mul", x,
              PLAIN(r, "rsqrt", PLAIN(r, "add", variance, number(r, sn_node_number(node, "eps")))));
    x = shaped(r, "reshape", x, in[0], in[0]->rank - 1, channels);
    x = in[1] ? PLAIN(r, "mul", x, in[1]) : x;
    return cast(r, in[2] ? PLAIN(r, "add", x, in[2]) : x, node->outputs[0]->dtype);
}

/* Convolutions */

static value windows(sn_redraft *r, value x, const sn_window *w)
{
    return sn_redraft_op(r, "windows", IN(x),
                         "\"size\":[%" PRId64 ",%" PRId64 "],\"stride\":[%" PRId64 ",%" PRId64
                         "],\"dilation\":[%" PRId64 ",%" PRId64 "],\"padding\":[%" PRId64
                         ",%" PRId64 ",%" PRId64 ",%" PRId64 "]",
                         w->size[0], w->size[1], w->stride[0], w->stride[1], w->dilation[0],
                         w->dilation[1], w->before[0], w->after[0], w->before[1], w->after[1]);
}

/* Rows are widened to a multiple of 8, which the GEMM's fast loads need. */
static value convolve(sn_redraft *r, const sn_node *node, value x, value weight, value bias,
                      const sn_window *w)
{
    int64_t taps = w->size[0] * w->size[1], depth = taps * node->inputs[1]->shape[1].value;
    int64_t whole = (depth + 7) / 8 * 8;

    if (taps * w->stride[0] * w->stride[1] > 1 ||
        w->before[0] + w->after[0] + w->before[1] + w->after[1])
        x = shaped(r, "reshape", windows(r, x, w), node->outputs[0], 3, depth);
    weight =
        shaped(r, "reshape", taps > 1 ? transpose(r, weight, "0,2,3,1") : weight, weight, 1, depth);
    return PLAIN(r, "linear", widen(r, x, whole), widen(r, weight, whole), bias);
}

static value convolve_depthwise(sn_redraft *r, const sn_node *node, const value *in,
                                const sn_window *w)
{
    value out = node->outputs[0],
          taps = shaped(r, "reshape", in[1], in[1], 1, w->size[0] * w->size[1]);
    value y = reduce(r, "sum", PLAIN(r, "mul", windows(r, in[0], w), transpose(r, taps, "1,0")), 3);

    y = shaped(r, "reshape", y, out, 3, out->shape[3].value);
    return cast(r, in[2] ? PLAIN(r, "add", y, in[2]) : y, out->dtype);
}

static value spell_conv(sn_redraft *r, const sn_node *node, const value *in)
{
    const sn_dim *shape = in[1]->shape;
    sn_window w = sn_node_window(node, (int64_t[]){shape[2].value, shape[3].value});
    int64_t groups = (int64_t)sn_node_number(node, "groups"), own = shape[0].value / groups;
    value *parts = SN_NEW(r->draft.arena, value, (size_t)groups);

    if (groups == 1)
        return convolve(r, node, in[0], in[1], in[2], &w);
    if (own == 1 && shape[1].value == 1)
        return convolve_depthwise(r, node, in, &w);
    for (int64_t i = 0; i < groups; i++)
        parts[i] = convolve(r, node, cut(r, in[0], 3, i * shape[1].value, shape[1].value),
                            cut(r, in[1], 0, i * own, own),
                            in[2] ? cut(r, in[2], 0, i * own, own) : NULL, &w);
    return sn_redraft_op(r, "concat", parts, (size_t)groups, "\"axis\":3");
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
        x = PLAIN(r, "matmul", transpose(r, in[Q], "0,2,1,3"), transpose(r, in[K], "0,2,1,3"));
        x = PLAIN(r, "mul", x, number(r, scale));
        x = cast(r, softmax(r, in[BIAS] ? PLAIN(r, "add", x, in[BIAS]) : x, 3), dtype);
        return cast(r,
                    transpose(r, PLAIN(r, "matmul", x, transpose(r, in[V], "0,2,3,1")), "0,2,1,3"),
                    dtype);
    }
    while (wider < width)
        wider *= 2;
    x = sn_redraft_op(r, "attention",
                      IN(widen(r, in[Q], wider), widen(r, in[K], wider), widen(r, in[V], wider),
                         in[MASK], in[SPANS], in[BIAS]),
                      "\"scale\":%.17g,\"causal\":%s", scale,
                      sn_node_number(node, "causal") != 0 ? "true" : "false");
    return cut(r, x, 3, 0, width);
}

/* Slices of one product become products of their own, which then share a GEMM with no copy. */

enum { PART = 32 };

static bool is_part(const sn_node *node)
{
    value x = node->inputs[0], whole = sn_value_base(x);
    int64_t start, width = x->rank ? x->shape[x->rank - 1].value : 0;

    return !strcmp(node->op->name, "slice") && whole->producer &&
           !strcmp(whole->producer->op->name, "linear") &&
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
    return shaped(r, "reshape",
                  PLAIN(r, "linear", terms[0], cut(r, terms[1], 0, start, width),
                        terms[2] ? cut(r, terms[2], 0, start, width) : NULL),
                  out, out->rank - 1, width);
}

/* By value id: whether anything but such slices reads it. */
static bool *find_wholes(sn_arena *arena, const sn_graph *graph)
{
    bool *whole = SN_NEW(arena, bool, graph->value_count);

    for (const sn_function *f = graph->functions; f < graph->functions + graph->function_count;
         f++) {
        for (size_t i = 0; i < f->node_count; i++)
            for (size_t j = 0; j < f->nodes[i]->input_count; j++)
                if (f->nodes[i]->inputs[j] && strcmp(f->nodes[i]->op->name, "reshape") != 0)
                    whole[sn_value_base(f->nodes[i]->inputs[j])->id] |= !is_part(f->nodes[i]);
        for (size_t i = 0; i < f->output_count; i++)
            whole[sn_value_base(f->outputs[i].value)->id] = true;
    }
    return whole;
}

static const struct spelling {
    const char *op;
    value (*spell)(sn_redraft *r, const sn_node *node, const value *in);
    bool (*applies)(const sn_node *node); /* NULL for always */
} spellings[] = {
    {"conv", spell_conv},
    {"group_norm", spell_group_norm},
    {"slice", spell_part, is_part},
    {"softmax", spell_softmax},
    {"sum", spell_reduction, is_short},
    {"mean", spell_reduction, is_short},
    {"max", spell_reduction, is_short},
    {"attention", spell_attention, has_odd_heads},
};

static const struct spelling *spelling_of(const sn_node *node, const bool *whole)
{
    for (const struct spelling *s = spellings; node && s < spellings + SN_COUNT(spellings); s++)
        if (!strcmp(s->op, node->op->name) && (!s->applies || s->applies(node)))
            return s->spell == spell_part && whole[sn_value_base(node->inputs[0])->id] ? NULL : s;
    return NULL;
}

static void add_node(sn_redraft *r, const sn_node *node, const bool *whole)
{
    value *inputs = SN_NEW(r->draft.arena, value, node->input_count + 1);
    const struct spelling *spelling = spelling_of(node, whole);

    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = node->inputs[i] ? r->copies[node->inputs[i]->id] : NULL;
    r->name = node->outputs[0]->name;
    if (spelling)
        r->copies[node->outputs[0]->id] = spelling->spell(r, node, inputs);
    else
        sn_redraft_node(r, node, inputs);
    if (r->status)
        sn_error_prefix(r->err, "%s", r->name);
}

sn_status sn_spell_out(const sn_graph **graph, sn_arena *arena, sn_error *err)
{
    const sn_graph *from = *graph;
    const bool *whole = find_wholes(arena, from);
    bool any = false;
    sn_redraft r;

    for (size_t i = 0; !any && i < from->value_count; i++)
        any = spelling_of(from->values[i]->producer, whole);
    if (!any)
        return SN_OK;
    sn_redraft_begin(&r, from, arena, err);
    for (const sn_function *f = from->functions; f < from->functions + from->function_count; f++) {
        sn_redraft_function(&r, f);
        for (size_t i = 0; !r.status && i < f->node_count; i++)
            add_node(&r, f->nodes[i], whole);
        sn_redraft_results(&r, f);
    }
    return sn_redraft_finish(graph, &r);
}
