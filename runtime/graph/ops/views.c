/* Ops that only rearrange elements, of any dtype. */
#include <string.h>

#include "runtime/base/expr.h"
#include "runtime/graph/ops/rules.h"
#include "runtime/graph/ops/strided.h"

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
    int axis, step = (int)sn_node_number(s->node, "step");

    SN_NEED(s, step > 0, "needs a positive step");
    SN_TRY(sn_rule_axis(&axis, s));
    extent = s->outputs->shape[axis].text;
    SN_TRY(slice_end(&start, s, "start", extent));
    SN_TRY(slice_end(&stop, s, "stop", extent));
    within = sn_arena_printf(s->arena, "0<=%s&&%s<%s&&%s<=(%s)", start, start, stop, stop, extent);
    length = strcmp(start, "0") ? sn_arena_printf(s->arena, "%s-%s", stop, start) : stop;
    if (length && step > 1)
        length = sn_arena_printf(s->arena, "cdiv(%s,%d)", length, step);
    if (!within || !length)
        return sn_fail_memory(s->err);
    SN_NEED(s, sn_graph_holds(s->graph, within), "cannot take %s to %s out of %s", start, stop,
            extent);
    return sn_dim_make(&s->outputs->shape[axis], s->arena, s->graph, length, s->err);
}

static sn_status compute_slice(const sn_computing *c)
{
    const char *text = sn_arena_printf(c->scratch, "(%s)+1", sn_node_text(c->node, "start"));
    int axis = (int)sn_node_number(c->node, "axis");
    sn_view view = sn_view_of(c->inputs, c->inputs);
    sn_dim after;

    if (!text)
        return sn_fail_memory(c->err);
    SN_TRY(sn_dim_make(&after, c->scratch, c->graph, text, c->err));
    view.data += (size_t)(after.value - 1) * view.strides[axis];
    view.strides[axis] *= (size_t)sn_node_number(c->node, "step");
    sn_view_copy(sn_view_of(c->outputs, c->outputs), view, c->outputs);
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
                   {"stop", SN_ATTRIBUTE_EXPR},
                   {"step", SN_ATTRIBUTE_INT, .fallback = "1"}},
};

static sn_status shape_concat(sn_shaping *s)
{
    const char *sum = "";
    int axis;

    SN_TRY(sn_rule_axis(&axis, s));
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
    sn_view to = sn_view_of(c->outputs, c->outputs);

    for (const sn_tensor *part = c->inputs; part < c->inputs + c->node->input_count; part++) {
        sn_view_copy(to, sn_view_of(part, part), part);
        to.data += (size_t)part->shape[axis] * to.strides[axis];
    }
    return SN_OK;
}

const sn_op sn_op_concat = {
    "concat",       1,
    SN_MANY_INPUTS, shape_concat,
    compute_concat, .attributes = {{"axis", SN_ATTRIBUTE_INT, true}},
};

static sn_status shape_transpose(sn_shaping *s)
{
    const sn_value *x = s->node->inputs[0];
    bool fits = cJSON_GetArraySize(sn_json_get(s->node->attributes, "order")) == x->rank;
    unsigned taken = 0;

    sn_rule_like(s, x, x->dtype);
    for (int i = 0; fits && i < x->rank; i++) {
        int64_t from = sn_node_item(s->node, "order", i);

        if ((fits = from >= 0 && from < x->rank && !(taken >> from & 1)))
            s->outputs->shape[i] = x->shape[from], taken |= 1u << from;
    }
    SN_NEED(s, fits, "needs an order with each number from 0 to %d once", x->rank - 1);
    return SN_OK;
}

static sn_status compute_transpose(const sn_computing *c)
{
    sn_view plain = sn_view_of(c->inputs, c->inputs), turned = plain;

    for (int i = 0; i < c->inputs->rank; i++)
        turned.strides[i] = plain.strides[sn_node_item(c->node, "order", i)];
    sn_view_copy(sn_view_of(c->outputs, c->outputs), turned, c->outputs);
    return SN_OK;
}

const sn_op sn_op_transpose = {
    "transpose",
    1,
    1,
    shape_transpose,
    compute_transpose,
    .attributes = {{"order", SN_ATTRIBUTE_INTS, true}},
};

static sn_status shape_broadcast(sn_shaping *s)
{
    const sn_value *x = s->node->inputs[0];
    sn_value *out = s->outputs;

    out->dtype = x->dtype;
    SN_TRY(sn_rule_shape(out, s, sn_json_get(s->node->attributes, "shape")));
    SN_NEED(s, out->rank >= x->rank, "cannot take dimensions away");
    for (int i = 0, j = out->rank - x->rank; i < x->rank; i++, j++)
        SN_NEED(s, x->shape[i].value == 1 || sn_dim_equal(s->graph, x->shape[i], out->shape[j]),
                "cannot stretch %s to %s", x->shape[i].text, out->shape[j].text);
    return SN_OK;
}

static sn_status compute_broadcast(const sn_computing *c)
{
    sn_view_copy(sn_view_of(c->outputs, c->outputs), sn_view_of(c->inputs, c->outputs), c->outputs);
    return SN_OK;
}

const sn_op sn_op_broadcast = {
    "broadcast",
    1,
    1,
    shape_broadcast,
    compute_broadcast,
    .attributes = {{"shape", SN_ATTRIBUTE_EXPRS, true}},
};
