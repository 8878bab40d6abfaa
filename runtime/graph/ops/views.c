/* Ops that only rearrange elements, of any dtype. */
#include <string.h>

#include "runtime/base/expr.h"
#include "runtime/graph/ops/rules.h"

static sn_status shape_reshape(sn_shaping *s)
{
    const sn_value *x = s->node->inputs[0];
    sn_dim before = sn_dim_product(s->arena, x->shape, x->rank), after;

    s->outputs->dtype = x->dtype;
    SN_TRY(sn_rule_shape(s->outputs, s, sn_json_get(s->node->attributes, "shape")));
    after = sn_dim_product(s->arena, s->outputs->shape, s->outputs->rank);
    if (!before.text || !after.text)
        return sn_fail_memory(s->err);
    SN_NEED(s, sn_dim_equal(s->graph, before, after), "cannot make %s elements of %s", after.text,
            before.text);
    return SN_OK;
}

static sn_status compute_reshape(const sn_computing *c)
{
    memcpy(c->outputs->data, c->inputs->data, sn_tensor_bytes(c->outputs));
    return SN_OK;
}

const sn_op sn_op_reshape = {
    "reshape",
    1,
    1,
    shape_reshape,
    compute_reshape,
    .attributes = {{"shape", SN_ATTRIBUTE_EXPRS, true}},
};

/* Starts the output as the first input, and reads `axis`, which counts from the end if negative. */
static sn_status along_axis(int *out, sn_shaping *s)
{
    const sn_value *x = s->node->inputs[0];
    double axis = sn_node_number(s->node, "axis");

    SN_NEED(s, axis >= -x->rank && axis < x->rank, "has no axis %g", axis);
    sn_rule_like(s, x, x->dtype);
    *out = (int)axis + (axis < 0 ? x->rank : 0);
    return axis < 0 ? sn_rule_set(s, "axis", cJSON_CreateNumber(*out)) : SN_OK;
}

/* Reads an end of a slice. It is `extent` if absent, and counts back from there if negative. */
static sn_status slice_end(const char **out, sn_shaping *s, const char *key, const char *extent)
{
    const char *text = sn_node_text(s->node, key);
    int64_t number = 0;

    if (!text || (!sn_expr_eval(&number, text, NULL, 0, NULL) && number < 0)) {
        text = text ? sn_arena_printf(s->arena, "(%s)%lld", extent, (long long)number) : extent;
        SN_TRY(sn_rule_set(s, key, text ? cJSON_CreateString(text) : NULL));
    }
    *out = sn_dim_operand(s->arena, text);
    return *out ? SN_OK : sn_fail_memory(s->err);
}

static sn_status shape_slice(sn_shaping *s)
{
    const char *extent, *start, *stop, *within, *length;
    int axis;

    SN_TRY(along_axis(&axis, s));
    extent = s->outputs->shape[axis].text;
    SN_TRY(slice_end(&start, s, "start", extent));
    SN_TRY(slice_end(&stop, s, "stop", extent));
    within = sn_arena_printf(s->arena, "0<=%s&&%s<%s&&%s<=(%s)", start, start, stop, stop, extent);
    length = strcmp(start, "0") ? sn_arena_printf(s->arena, "%s-%s", stop, start) : stop;
    if (!within || !length)
        return sn_fail_memory(s->err);
    SN_NEED(s, sn_graph_holds(s->graph, within), "cannot take %s to %s out of %s", start, stop,
            extent);
    return sn_dim_make(&s->outputs->shape[axis], s->arena, s->graph, length, s->err);
}

/* Copies `part` out of `whole`, or into it, where it starts at `start` along `axis`. */
static void copy_part(const sn_tensor *part, const sn_tensor *whole, int axis, size_t start,
                      bool into)
{
    size_t unit = sn_tensor_span(whole, axis + 1, whole->rank) * sn_dtype_size(whole->dtype);
    size_t bytes = (size_t)part->shape[axis] * unit;

    for (size_t i = sn_tensor_span(whole, 0, axis); i--;) {
        char *there = (char *)whole->data + (i * (size_t)whole->shape[axis] + start) * unit;
        char *here = (char *)part->data + i * bytes;

        memcpy(into ? there : here, into ? here : there, bytes);
    }
}

static sn_status compute_slice(const sn_computing *c)
{
    const char *text = sn_arena_printf(c->scratch, "(%s)+1", sn_node_text(c->node, "start"));
    sn_dim after;

    if (!text)
        return sn_fail_memory(c->err);
    SN_TRY(sn_dim_make(&after, c->scratch, c->graph, text, c->err));
    copy_part(c->outputs, c->inputs, (int)sn_node_number(c->node, "axis"), (size_t)after.value - 1,
              false);
    return SN_OK;
}

const sn_op sn_op_slice = {
    "slice",
    1,
    1,
    shape_slice,
    compute_slice,
    .attributes = {{"axis", SN_ATTRIBUTE_INT, true},
                   {"start", SN_ATTRIBUTE_EXPR, .fallback = "\"0\""},
                   {"stop", SN_ATTRIBUTE_EXPR}},
};

static sn_status shape_concat(sn_shaping *s)
{
    const char *sum = "";
    int axis;

    SN_TRY(along_axis(&axis, s));
    for (size_t i = 0; i < s->node->input_count; i++) {
        const sn_value *part = s->node->inputs[i];
        const char *extent;

        s->outputs->shape[axis] = part->shape[axis];
        SN_NEED(s,
                part->dtype == s->outputs->dtype &&
                    sn_value_shapes_equal(s->graph, part, s->outputs),
                "needs inputs of one dtype that differ only along axis %d", axis);
        if (!(extent = sn_dim_operand(s->arena, part->shape[axis].text)) ||
            !(sum = sn_arena_printf(s->arena, "%s%s%s", sum, i ? "+" : "", extent)))
            return sn_fail_memory(s->err);
    }
    return sn_dim_make(&s->outputs->shape[axis], s->arena, s->graph, sum, s->err);
}

static sn_status compute_concat(const sn_computing *c)
{
    int axis = (int)sn_node_number(c->node, "axis");

    for (size_t i = 0, start = 0; i < c->node->input_count;
         start += (size_t)c->inputs[i++].shape[axis])
        copy_part(&c->inputs[i], c->outputs, axis, start, true);
    return SN_OK;
}

const sn_op sn_op_concat = {
    "concat",       1,
    SN_MANY_INPUTS, shape_concat,
    compute_concat, .attributes = {{"axis", SN_ATTRIBUTE_INT, true}},
};
