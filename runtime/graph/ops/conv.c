/* Ops that slide a window over an image whose channels come last. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "runtime/graph/blas.h"
#include "runtime/graph/ops/rules.h"
#include "runtime/graph/spell.h"

enum { BATCH, HEIGHT, WIDTH, CHANNELS };
enum { BAND = 1024 }; /* positions whose windows are held at once */

sn_window sn_node_window(const sn_node *node, const int64_t *size)
{
    sn_window window;

    for (int i = 0; i < 2; i++) {
        window.size[i] = size ? size[i] : sn_node_item(node, "size", i);
        window.stride[i] = sn_node_item(node, "stride", i);
        window.dilation[i] = sn_node_item(node, "dilation", i);
        window.before[i] = sn_node_item(node, "padding", 2 * i);
        window.after[i] = sn_node_item(node, "padding", 2 * i + 1);
    }
    return window;
}

static int length_of(const sn_node *node, const char *key)
{
    return cJSON_GetArraySize(sn_json_get(node->attributes, key));
}

/* Gives the output the image's dtype and batch, and the height and width of the window's places. */
static sn_status slide(sn_shaping *s, sn_window w)
{
    const sn_value *x = s->node->inputs[0];

    SN_NEED(s, x->rank == 4 && x->dtype != SN_I64, "needs floats [batch, height, width, channels]");
    SN_NEED(s,
            length_of(s->node, "stride") == 2 && length_of(s->node, "dilation") == 2 &&
                length_of(s->node, "padding") == 4,
            "needs two numbers each for stride and dilation, and four for padding");
    sn_rule_like(s, x, x->dtype);
    for (int i = 0; i < 2; i++) {
        sn_dim *side = &s->outputs->shape[HEIGHT + i];
        int64_t more;
        const char *text;

        SN_NEED(s,
                MIN(MIN(w.size[i], w.stride[i]), w.dilation[i]) > 0 &&
                    MIN(w.before[i], w.after[i]) >= 0 && w.size[i] <= UINT16_MAX,
                "needs a positive size, stride and dilation, and padding that is not negative");
        more = w.before[i] + w.after[i] - w.dilation[i] * (w.size[i] - 1) - 1 + w.stride[i];
        text = more ? sn_arena_printf(s->arena, "(%s)%+" PRId64, side->text, more) : side->text;
        if (text && w.stride[i] > 1)
            text = sn_arena_printf(s->arena, "(%s)/%" PRId64, text, w.stride[i]);
        SN_TRY(text ? sn_dim_make(side, s->arena, s->graph, text, s->err) : sn_fail_memory(s->err));
    }
    return SN_OK;
}

/* The channels under one tap of the window at the output's `place`; NULL in the padding. */
static const float *under(const sn_computing *c, const sn_window *w, int64_t place, int64_t tap)
{
    const int64_t *in = c->inputs->shape, *out = c->outputs->shape;
    int64_t y = place / out[WIDTH] % out[HEIGHT] * w->stride[0] +
                tap / w->size[1] * w->dilation[0] - w->before[0];
    int64_t x =
        place % out[WIDTH] * w->stride[1] + tap % w->size[1] * w->dilation[1] - w->before[1];

    if (y < 0 || y >= in[HEIGHT] || x < 0 || x >= in[WIDTH])
        return NULL;
    return (const float *)c->inputs->data +
           ((place / out[WIDTH] / out[HEIGHT] * in[HEIGHT] + y) * in[WIDTH] + x) * in[CHANNELS];
}

static sn_status shape_windows(sn_shaping *s)
{
    sn_window w = sn_node_window(s->node, NULL);
    const char *taps = sn_arena_printf(s->arena, "%" PRId64, w.size[0] * w.size[1]);

    SN_NEED(s, length_of(s->node, "size") == 2, "needs two numbers as its size");
    SN_TRY(slide(s, w));
    s->outputs->shape[s->outputs->rank++] = s->outputs->shape[CHANNELS];
    s->outputs->shape[CHANNELS] = (sn_dim){taps, w.size[0] * w.size[1]};
    return taps ? SN_OK : sn_fail_memory(s->err);
}

static sn_status compute_windows(const sn_computing *c)
{
    sn_window w = sn_node_window(c->node, NULL);
    float fill = (float)sn_node_number(c->node, "fill"), *y = c->outputs->data;

    for (int64_t place = 0; place < (int64_t)sn_tensor_span(c->outputs, 0, 3); place++)
        for (int64_t tap = 0; tap < w.size[0] * w.size[1]; tap++) {
            const float *x = under(c, &w, place, tap);

            for (int64_t i = 0; i < c->inputs->shape[CHANNELS]; i++)
                *y++ = x ? x[i] : fill;
        }
    return SN_OK;
}

#define SLIDING                                                                                    \
    {"stride", SN_ATTRIBUTE_INTS, .fallback = "[1,1]"},                                            \
        {"dilation", SN_ATTRIBUTE_INTS, .fallback = "[1,1]"},                                      \
    {                                                                                              \
        "padding", SN_ATTRIBUTE_INTS, .fallback = "[0,0,0,0]"                                      \
    }

const sn_op sn_op_windows = {
    "windows",
    1,
    1,
    shape_windows,
    compute_windows,
    .attributes = {{"size", SN_ATTRIBUTE_INTS, true},
                   {"fill", SN_ATTRIBUTE_NUMBER, .fallback = "0"},
                   SLIDING},
};

static sn_status shape_conv(sn_shaping *s)
{
    const sn_value *x = s->node->inputs[0], *weight = s->node->inputs[1],
                   *bias = s->node->inputs[2];
    int64_t groups = (int64_t)sn_node_number(s->node, "groups");
    const sn_dim *w = weight->shape;
    sn_dtype dtype = s->graph->dtype;

    SN_NEED(
        s,
        sn_rule_is(x, dtype, 4) && sn_rule_is(weight, dtype, 4) && sn_rule_is(bias, dtype, 1) &&
            groups > 0 && w[0].value > 0 && w[0].value % groups == 0 && w[1].value > 0 &&
            x->shape[CHANNELS].value / groups == w[1].value &&
            x->shape[CHANNELS].value % groups == 0 && (!bias || bias->shape->value == w[0].value),
        "needs x [batch, height, width, C], a weight [N, C/groups, rows, columns] and perhaps a "
        "bias [N], all in %s",
        sn_dtype_name(dtype));
    SN_TRY(slide(s, sn_node_window(s->node, (int64_t[]){w[2].value, w[3].value})));
    s->outputs->shape[CHANNELS] = w[0];
    return SN_OK;
}

/* One group's outputs at up to BAND places. `room` gets their windows in the weight's order. */
static sn_status convolve(float *room, const sn_computing *c, size_t group, size_t first)
{
    const sn_tensor *weight = &c->inputs[1];
    sn_window w = sn_node_window(c->node, &weight->shape[2]);
    size_t taps = sn_tensor_span(weight, 2, 4), channels = (size_t)weight->shape[1];
    size_t all = (size_t)weight->shape[0], own = all / (size_t)sn_node_number(c->node, "groups");
    size_t places = MIN(BAND, sn_tensor_span(c->outputs, 0, 3) - first), depth = taps * channels;

    for (size_t place = 0; place < places; place++)
        for (size_t tap = 0; tap < taps; tap++) {
            const float *x = under(c, &w, (int64_t)(first + place), (int64_t)tap);

            for (size_t i = 0; i < channels; i++)
                room[place * depth + i * taps + tap] = x ? x[group * channels + i] : 0;
        }
    return sn_blas_multiply(
        (sn_matrix){(float *)c->outputs->data + first * all + group * own, places, own, all},
        (sn_matrix){room, places, depth, depth},
        (sn_matrix){(float *)weight->data + group * own * depth, own, depth, depth}, true, 1,
        c->err);
}

static sn_status compute_conv(const sn_computing *c)
{
    size_t places = sn_tensor_span(c->outputs, 0, 3), width = (size_t)c->outputs->shape[CHANNELS];
    float *room =
        SN_NEW(c->scratch, float, MIN(BAND, places) * sn_tensor_span(&c->inputs[1], 1, 4));
    const float *bias = c->inputs[2].data;
    float *y = c->outputs->data;

    if (!room)
        return sn_fail_memory(c->err);
    for (size_t first = 0; first < places; first += BAND)
        for (size_t group = 0; group < (size_t)sn_node_number(c->node, "groups"); group++)
            SN_TRY(convolve(room, c, group, first));
    for (size_t place = 0; bias && place < places; place++)
        for (size_t i = 0; i < width; i++)
            *y++ += bias[i];
    return SN_OK;
}

/* On the card it is a product of its windows, which the GEMM may read where they lie. */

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
static value spell_group(sn_redraft *r, const sn_node *node, value x, value weight, value bias,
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

static value spell_depthwise(sn_redraft *r, const sn_node *node, const value *in,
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
static value spell_pieces(sn_redraft *r, const sn_node *joined, value weight, value bias)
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

static value spell_conv(sn_redraft *r, const sn_node *node, const value *in)
{
    const sn_dim *shape = in[1]->shape;
    sn_window w = sn_node_window(node, (int64_t[]){shape[2].value, shape[3].value});
    int64_t groups = (int64_t)sn_node_number(node, "groups"), own = shape[0].value / groups;
    value *parts = SN_NEW(r->draft.arena, value, (size_t)groups);

    if (groups == 1 && !slides(&w) && sn_spell_pieces(in[0], 64))
        return spell_pieces(r, in[0]->producer, in[1], in[2]);
    if (groups == 1)
        return spell_group(r, node, in[0], in[1], in[2], &w);
    if (own == 1 && shape[1].value == 1)
        return spell_depthwise(r, node, in, &w);
    for (int64_t i = 0; i < groups; i++)
        parts[i] =
            spell_group(r, node, sn_redraft_cut(r, in[0], 3, i * shape[1].value, shape[1].value),
                        sn_redraft_cut(r, in[1], 0, i * own, own),
                        in[2] ? sn_redraft_cut(r, in[2], 0, i * own, own) : NULL, &w);
    return sn_redraft_op(r, "concat", parts, (size_t)groups, "\"axis\":3");
}

const sn_op sn_op_conv = {
    "conv",
    2,
    3,
    shape_conv,
    compute_conv,
    spell_conv,
    .attributes = {{"groups", SN_ATTRIBUTE_INT, .fallback = "1"}, SLIDING},
};
