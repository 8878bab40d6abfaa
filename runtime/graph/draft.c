#include "runtime/graph/draft.h"

#include <math.h>
#include <string.h>

#include "runtime/base/dtype.h"
#include "runtime/base/expr.h"

/* Adds `item` to a growing array of the draft's, or returns from the caller. */
#define APPEND(draft, array, count, item)                                                          \
    do {                                                                                           \
        if (!SN_PUSH((draft)->arena, array, count))                                                \
            return sn_fail_memory(err);                                                            \
        (array)[(count)-1] = (item);                                                               \
    } while (0)

sn_status sn_draft_begin(sn_draft *out, sn_arena *arena, sn_dtype dtype, const sn_axis *axes,
                         size_t axis_count, sn_error *err)
{
    *out = (sn_draft){arena, SN_NEW(arena, sn_graph, 1)};
    if (!out->graph)
        return sn_fail_memory(err);
    if (dtype != SN_F16 && dtype != SN_BF16 && dtype != SN_F32)
        return sn_fail(err, SN_ERR_UNSUPPORTED, "a graph cannot compute in %s",
                       sn_dtype_name(dtype));
    if (axis_count > SN_MAX_AXES)
        return sn_fail(err, SN_ERR_INVALID, "a graph has at most %d axes", SN_MAX_AXES);
    out->graph->dtype = dtype;
    for (size_t i = 0; i < axis_count; i++) {
        if (axes[i].min < 0 || axes[i].min > axes[i].max)
            return sn_fail(err, SN_ERR_INVALID, "the axis %s has no values", axes[i].name);
        APPEND(out, out->graph->axes, out->graph->axis_count, axes[i]);
    }
    return SN_OK;
}

sn_status sn_draft_function(sn_draft *draft, const char *name, sn_error *err)
{
    sn_graph *graph = draft->graph;

    if (!(draft->function = SN_PUSH(draft->arena, graph->functions, graph->function_count)))
        return sn_fail_memory(err);
    draft->function->name = name;
    return SN_OK;
}

static sn_status add_value(const sn_value **out, sn_draft *draft, const sn_value *like,
                           sn_error *err)
{
    sn_value *value = SN_NEW(draft->arena, sn_value, 1);

    if (!value)
        return sn_fail_memory(err);
    if (draft->graph->value_count == SN_MAX_VALUES)
        return sn_fail(err, SN_ERR_INVALID, "the graph has over %d values", SN_MAX_VALUES);
    *value = *like;
    value->id = draft->graph->value_count;
    APPEND(draft, draft->graph->values, draft->graph->value_count, value);
    *out = value;
    return SN_OK;
}

/* Weights and states are shared by all of a model's packages, whatever their axes. */
static sn_status add_shared(const sn_value **out, sn_draft *draft, const sn_value *value,
                            sn_error *err)
{
    void **slot = sn_map_slot(&draft->shared, draft->arena, value->name);
    int64_t extent;

    if (!slot)
        return sn_fail_memory(err);
    for (int i = 0; i < value->rank; i++)
        if (sn_expr_eval(&extent, value->shape[i].text, NULL, 0, NULL))
            return sn_fail(err, SN_ERR_INVALID, "the shape of %s cannot depend on an axis",
                           value->name);
    if (value->kind == SN_VALUE_WEIGHT && value->dtype == SN_I64)
        return sn_fail(err, SN_ERR_INVALID, "the weight %s must be a float", value->name);
    if ((*out = *slot)) {
        if ((*out)->kind == value->kind && (*out)->dtype == value->dtype &&
            sn_value_shapes_equal(draft->graph, *out, value))
            return SN_OK;
        sn_error_set(err, SN_ERR_INVALID, "this differs from the earlier ");
        sn_error_append_value(err, *out);
        return SN_ERR_INVALID;
    }
    SN_TRY(add_value(out, draft, value, err));
    *slot = (void *)*out;
    if (value->kind == SN_VALUE_STATE)
        APPEND(draft, draft->graph->states, draft->graph->state_count, *out);
    return SN_OK;
}

sn_status sn_draft_value(const sn_value **out, sn_draft *draft, const sn_value *value,
                         sn_error *err)
{
    double fills[] = {value->fill, value->pad_fill}, converted[2];

    if (!sn_graph_allows(draft->graph, value->dtype) && !(draft->lowered && value->dtype == SN_U8))
        return sn_fail(err, SN_ERR_INVALID, "%s cannot be %s in a graph of %s", value->name,
                       sn_dtype_name(value->dtype), sn_dtype_name(draft->graph->dtype));
    if (value->kind != SN_VALUE_INPUT)
        return add_shared(out, draft, value, err);
    SN_TRY(sn_dtype_convert(converted, value->dtype, fills, SN_F64, 2, err));
    SN_TRY(add_value(out, draft, value, err));
    APPEND(draft, draft->function->inputs, draft->function->input_count, *out);
    return SN_OK;
}

static bool is_kind(const cJSON *item, sn_attribute_kind kind);

static bool is_list(const cJSON *list, bool (*is)(const cJSON *, sn_attribute_kind),
                    sn_attribute_kind kind)
{
    bool all = cJSON_IsArray(list);

    for (const cJSON *item = all ? list->child : NULL; item; item = item->next)
        all = all && is(item, kind);
    return all;
}

static bool is_tensor(const cJSON *item, sn_attribute_kind shape_kind)
{
    return cJSON_IsString(sn_json_get(item, "dtype")) &&
           is_kind(sn_json_get(item, "shape"), shape_kind);
}

static bool is_kind(const cJSON *item, sn_attribute_kind kind)
{
    switch (kind) {
    case SN_ATTRIBUTE_NUMBER:
        return cJSON_IsNumber(item) && isfinite((float)item->valuedouble);
    case SN_ATTRIBUTE_INT:
        return cJSON_IsNumber(item) && item->valuedouble == item->valueint;
    case SN_ATTRIBUTE_INTS:
        return is_list(item, is_kind, SN_ATTRIBUTE_INT);
    case SN_ATTRIBUTE_BOOL:
        return cJSON_IsBool(item);
    case SN_ATTRIBUTE_EXPRS:
        return is_list(item, is_kind, SN_ATTRIBUTE_EXPR);
    case SN_ATTRIBUTE_TENSORS:
        return is_list(item, is_tensor, SN_ATTRIBUTE_EXPRS);
    case SN_ATTRIBUTE_GRAPH:
        return cJSON_IsObject(item);
    default:
        return cJSON_IsString(item);
    }
}

static sn_status complete_attributes(cJSON *attributes, const sn_op *op, sn_error *err)
{
    for (const sn_attribute *a = op->attributes; a->name; a++) {
        const cJSON *item = sn_json_get(attributes, a->name);
        cJSON *fallback;

        if (item ? !is_kind(item, a->kind) : a->required)
            return sn_fail(err, SN_ERR_INVALID, "%s needs %s\"%s\"", op->name,
                           item ? "another value for " : "", a->name);
        if (!item && a->fallback &&
            !cJSON_AddItemToObject(attributes, a->name, fallback = cJSON_Parse(a->fallback))) {
            cJSON_Delete(fallback);
            return sn_fail_memory(err);
        }
    }
    return SN_OK;
}

static sn_status take_inputs(sn_node *node, sn_arena *arena, const sn_value *const *inputs,
                             size_t count, sn_error *err)
{
    const sn_op *op = node->op;
    bool many = op->most_inputs == SN_MANY_INPUTS;

    if (count > op->most_inputs)
        return sn_fail(err, SN_ERR_INVALID, "%s takes at most %zu inputs, not %zu", op->name,
                       op->most_inputs, count);
    for (size_t i = 0; i < op->least_inputs || (many && i < count); i++)
        if (i >= count || !inputs[i])
            return sn_fail(err, SN_ERR_INVALID, "%s lacks its input number %zu", op->name, i + 1);
    node->input_count = many ? count : op->most_inputs;
    if (!(node->inputs = SN_NEW(arena, const sn_value *, node->input_count)))
        return sn_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        node->inputs[i] = inputs[i];
    return SN_OK;
}

sn_status sn_draft_node(const sn_node **out, sn_draft *draft, const sn_op *op,
                        const sn_value *const *inputs, size_t input_count, cJSON *attributes,
                        sn_error *err)
{
    sn_node *node = SN_NEW(draft->arena, sn_node, 1);
    sn_shaping s = {draft->graph, node, draft->arena, err};

    if (!node)
        return sn_fail_memory(err);
    *node = (sn_node){.op = op, .attributes = attributes};
    SN_TRY(take_inputs(node, draft->arena, inputs, input_count, err));
    SN_TRY(complete_attributes(attributes, op, err));
    SN_TRY(sn_op_shape(&s));
    if (!(node->outputs = SN_NEW(draft->arena, const sn_value *, s.output_count)))
        return sn_fail_memory(err);
    for (sn_value *result = s.outputs; result < s.outputs + s.output_count; result++) {
        result->kind = SN_VALUE_RESULT;
        result->name = op->name;
        result->producer = node;
        SN_TRY(add_value(&node->outputs[node->output_count++], draft, result, err));
    }
    APPEND(draft, draft->function->nodes, draft->function->node_count, node);
    *out = node;
    return SN_OK;
}

sn_status sn_draft_name(sn_draft *draft, const sn_value *result, const char *name, sn_error *err)
{
    sn_value *value = (sn_value *)result;

    APPEND(draft, value->names, value->name_count, name);
    value->name = value->names[0];
    return SN_OK;
}

sn_status sn_draft_output(sn_draft *draft, const char *name, const sn_value *value, sn_error *err)
{
    APPEND(draft, draft->function->outputs, draft->function->output_count,
           ((sn_output){name, value}));
    return SN_OK;
}

sn_status sn_draft_update(sn_draft *draft, const sn_value *state, const sn_value *value,
                          sn_error *err)
{
    if (state->kind != SN_VALUE_STATE)
        return sn_fail(err, SN_ERR_INVALID, "%s is not a state", state->name);
    if (value->kind != SN_VALUE_RESULT || value->dtype != state->dtype ||
        !sn_value_shapes_equal(draft->graph, state, value)) {
        sn_error_set(err, SN_ERR_INVALID,
                     "only an op's result of the same dtype and shape can replace ");
        sn_error_append_value(err, state);
        sn_error_append(err, "; this is ");
        sn_error_append_value(err, value);
        return SN_ERR_INVALID;
    }
    APPEND(draft, draft->function->updates, draft->function->update_count,
           ((sn_update){state, value}));
    return SN_OK;
}

/* Marks the values that the function needs, and drops its other nodes. */
static void prune(sn_function *function, bool *live)
{
    size_t kept = 0;

    for (size_t i = 0; i < function->input_count; i++)
        live[function->inputs[i]->id] = !function->lean;
    for (size_t i = 0; i < function->output_count; i++)
        live[function->outputs[i].value->id] = true;
    for (size_t i = 0; i < function->update_count; i++)
        live[function->updates[i].value->id] = true;
    for (size_t i = function->node_count; i--;) {
        const sn_node *node = function->nodes[i];
        bool needed = false;

        for (size_t j = 0; j < node->output_count; j++)
            needed |= live[node->outputs[j]->id];
        for (size_t j = 0; j < node->output_count; j++)
            live[node->outputs[j]->id] = needed;
        for (size_t j = 0; needed && j < node->input_count; j++)
            if (node->inputs[j])
                live[node->inputs[j]->id] = true;
    }
    for (size_t i = 0; i < function->node_count; i++)
        if (live[function->nodes[i]->outputs[0]->id])
            function->nodes[kept++] = function->nodes[i];
    function->node_count = kept;
    kept = 0;
    for (size_t i = 0; i < function->input_count; i++)
        if (live[function->inputs[i]->id])
            function->inputs[kept++] = function->inputs[i];
    function->input_count = kept;
}

/* A result whose name is taken gets its number added. Other values keep theirs, so they go first.
 */
static sn_status make_names_unique(sn_draft *draft, sn_error *err)
{
    sn_map taken = {0};

    for (int results = 0; results <= 1; results++)
        for (size_t i = 0; i < draft->graph->value_count; i++) {
            sn_value *value = (sn_value *)draft->graph->values[i];
            void **slot;

            if ((value->kind == SN_VALUE_RESULT) != results)
                continue;
            if (!(slot = sn_map_slot(&taken, draft->arena, value->name)))
                return sn_fail_memory(err);
            if (results && (*slot || !value->name_count) &&
                !(value->name = sn_arena_printf(draft->arena, "%s#%zu", value->name, i)))
                return sn_fail_memory(err);
            *slot = value;
        }
    return SN_OK;
}

sn_status sn_draft_finish(const sn_graph **out, sn_draft *draft, sn_error *err)
{
    sn_graph *graph = draft->graph;
    bool *live = SN_NEW(draft->arena, bool, graph->value_count);
    size_t functions = 0, values = 0;

    if (!live)
        return sn_fail_memory(err);
    for (size_t i = 0; i < graph->function_count; i++)
        if (graph->functions[i].output_count || graph->functions[i].update_count) {
            prune(&graph->functions[i], live);
            graph->functions[functions++] = graph->functions[i];
        }
    if (!(graph->function_count = functions))
        return sn_fail(err, SN_ERR_INVALID, "the graph has no outputs");
    for (size_t i = 0; i < graph->value_count; i++)
        if (live[i] || graph->values[i]->kind == SN_VALUE_STATE) {
            ((sn_value *)graph->values[i])->id = values;
            graph->values[values++] = graph->values[i];
        }
    graph->value_count = values;
    *out = graph;
    return make_names_unique(draft, err);
}
