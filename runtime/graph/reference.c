#include "runtime/graph/reference.h"

#include <string.h>
#include <sys/param.h>

#include "runtime/base/dtype.h"
#include "runtime/graph/op.h"

#define TO_THE_END SIZE_MAX

/* One of the graph's values during a call. */
typedef struct cell {
    sn_value value; /* with its extents at this call's sizes */
    sn_tensor tensor;
    sn_arena memory;
    size_t last_use; /* a place among the function's nodes */
} cell;

typedef struct run {
    const sn_reference_call *call;
    const sn_function *function;
    sn_graph graph; /* with every axis fixed */
    sn_axis axes[SN_MAX_AXES];
    cell *cells;
    sn_arena arena, scratch;
    sn_error *err;
} run;

/* Gives `out` the value's shape, and the dtype that the reference holds it in. */
static sn_status describe(sn_tensor *out, const sn_value *value, sn_error *err)
{
    *out = sn_value_tensor(value);
    out->dtype = value->dtype == SN_I64 ? SN_I64 : SN_F32;
    return sn_tensor_is_sound(out) ? SN_OK
                                   : sn_fail(err, SN_ERR_INVALID, "%s is too large", value->name);
}

static sn_status allocate(sn_tensor *out, sn_arena *arena, const sn_value *value, sn_error *err)
{
    SN_TRY(describe(out, value, err));
    out->data = sn_arena_alloc(arena, sn_tensor_bytes(out), 1);
    return out->data ? SN_OK : sn_fail_memory(err);
}

/* Takes a tensor from outside as `value`, with no copy where it will do as it is. */
static sn_status adopt(sn_tensor *out, sn_arena *arena, const sn_value *value,
                       const sn_tensor *given, bool any_dtype, sn_error *err)
{
    sn_status st;

    SN_TRY(describe(out, value, err));
    if (!sn_tensor_same_shape(given, out)) {
        sn_error_set(err, SN_ERR_INVALID, "%s has the shape ", value->name);
        sn_error_append_shape(err, given);
        sn_error_append(err, ", but must be ");
        sn_error_append_shape(err, out);
        return SN_ERR_INVALID;
    }
    out->data = given->data;
    out->dtype = any_dtype ? given->dtype : out->dtype;
    if (given->dtype == out->dtype && (uintptr_t)given->data % sn_dtype_size(out->dtype) == 0)
        return SN_OK;
    SN_TRY(allocate(out, arena, value, err));
    if ((st = sn_dtype_convert(out->data, out->dtype, given->data, given->dtype,
                               sn_tensor_count(out), err)))
        sn_error_prefix(err, "%s", value->name);
    return st;
}

static const sn_tensor *given_input(const sn_reference_call *call, const char *name)
{
    for (size_t i = 0; i < call->input_count; i++)
        if (!strcmp(call->inputs[i].name, name))
            return &call->inputs[i];
    return NULL;
}

static sn_status check_given(const run *r, const sn_tensor *given)
{
    const sn_function *function = r->function;

    if (given->on_device || !given->data || !sn_tensor_is_sound(given))
        return sn_fail(r->err, SN_ERR_INVALID, "the CPU reference needs %s as a host tensor",
                       given->name);
    if (given_input(r->call, given->name) != given)
        return sn_fail(r->err, SN_ERR_INVALID, "the input %s is given twice", given->name);
    for (size_t i = 0; i < function->input_count; i++) {
        if (strcmp(function->inputs[i]->name, given->name) != 0)
            continue;
        if (function->inputs[i]->rank == given->rank)
            return SN_OK;
        sn_error_set(r->err, SN_ERR_INVALID, "the shape ");
        sn_error_append_shape(r->err, given);
        sn_error_append(r->err, " does not fit ");
        sn_error_append_value(r->err, function->inputs[i]);
        return SN_ERR_INVALID;
    }
    sn_error_set(r->err, SN_ERR_INVALID, "there is no input \"%s\"", given->name);
    for (size_t i = 0; i < function->input_count; i++)
        sn_error_append(r->err, "%s%s", i ? ", " : "; the inputs are ", function->inputs[i]->name);
    return SN_ERR_INVALID;
}

/* The size that the call gives an axis. Any will do for one that its function does not use. */
static int64_t size_of(const run *r, const sn_axis *axis)
{
    for (size_t i = 0; i < r->call->axis_count; i++)
        if (!strcmp(r->call->axes[i].name, axis->name))
            return r->call->axes[i].value;
    for (size_t i = 0; i < r->function->input_count; i++) {
        const sn_value *input = r->function->inputs[i];
        const sn_tensor *given = given_input(r->call, input->name);

        for (int j = 0; given && j < input->rank; j++)
            if (!strcmp(input->shape[j].text, axis->name))
                return given->shape[j];
    }
    return axis->max;
}

static sn_status fix_axes(run *r)
{
    r->graph = *r->call->graph;
    r->graph.axes = r->axes;
    for (size_t i = 0; i < r->graph.axis_count; i++) {
        const sn_axis *axis = &r->call->graph->axes[i];
        int64_t size = size_of(r, axis), least = axis->pad ? 1 : axis->min;

        if (size < least || size > axis->max)
            return sn_fail(r->err, SN_ERR_INVALID, "%s is %lld, but the graph takes %lld to %lld",
                           axis->name, (long long)size, (long long)least, (long long)axis->max);
        r->axes[i] = (sn_axis){axis->name, size, size};
    }
    return SN_OK;
}

static sn_status bind_input(run *r, cell *input)
{
    const sn_tensor *given = given_input(r->call, input->value.name);
    sn_tensor *tensor = &input->tensor;
    sn_value *value = &input->value;
    size_t size;

    for (int i = 0; i < value->rank; i++)
        SN_TRY(sn_dim_make(&value->shape[i], &r->arena, &r->graph, value->shape[i].text, r->err));
    if (given)
        return adopt(tensor, &input->memory, value, given, false, r->err);
    if (!value->optional)
        return sn_fail(r->err, SN_ERR_INVALID, "the input %s is missing", value->name);
    SN_TRY(allocate(tensor, &input->memory, value, r->err));
    size = sn_dtype_size(tensor->dtype);
    for (size_t i = sn_tensor_count(tensor); i--;)
        SN_TRY(sn_dtype_convert((char *)tensor->data + i * size, tensor->dtype, &value->fill,
                                SN_F64, 1, r->err));
    return SN_OK;
}

static void find_last_uses(run *r)
{
    const sn_function *function = r->function;

    for (size_t i = 0; i < function->node_count; i++)
        for (size_t j = 0; j < function->nodes[i]->input_count; j++)
            if (function->nodes[i]->inputs[j])
                r->cells[function->nodes[i]->inputs[j]->id].last_use = i;
    for (size_t i = 0; i < function->output_count; i++)
        r->cells[function->outputs[i].value->id].last_use = TO_THE_END;
    for (size_t i = 0; i < function->update_count; i++)
        r->cells[function->updates[i].value->id].last_use = TO_THE_END;
}

static sn_status prepare(run *r)
{
    const sn_graph *graph = r->call->graph;
    sn_tensor *states = r->call->states;

    SN_TRY(sn_graph_function(&r->function, graph, r->call->function, r->err));
    for (size_t i = 0; i < r->call->input_count; i++)
        SN_TRY(check_given(r, &r->call->inputs[i]));
    SN_TRY(fix_axes(r));
    if (!(r->cells = SN_NEW(&r->arena, cell, graph->value_count)))
        return sn_fail_memory(r->err);
    for (size_t i = 0; i < graph->value_count; i++)
        r->cells[i].value = *graph->values[i];
    if (!states)
        SN_TRY(sn_reference_states(&states, &r->arena, graph, r->err));
    for (size_t i = 0; i < graph->state_count; i++)
        r->cells[graph->states[i]->id].tensor = states[i];
    for (size_t i = 0; i < r->function->input_count; i++)
        SN_TRY(bind_input(r, &r->cells[r->function->inputs[i]->id]));
    find_last_uses(r);
    return SN_OK;
}

/* A weight is held only until the scratch arena is next freed. */
static sn_status read_value(sn_tensor *out, run *r, const sn_value *value, bool any_dtype)
{
    sn_tensor stored;

    *out = r->cells[value->id].tensor;
    if (value->kind != SN_VALUE_WEIGHT)
        return SN_OK;
    if (!r->call->weight)
        return sn_fail(r->err, SN_ERR_NOT_FOUND, "the weight %s is missing", value->name);
    SN_TRY(r->call->weight(&stored, r->call->user, value, &r->scratch, r->err));
    return adopt(out, &r->scratch, value, &stored, any_dtype, r->err);
}

/* The shape rule runs again at this call's sizes, so that no op can be led out of bounds. */
static sn_status compute(run *r, const sn_node *node)
{
    sn_tensor *inputs = SN_NEW(&r->scratch, sn_tensor, node->input_count), outputs[SN_MAX_OUTPUTS];
    sn_node sized = *node;
    sn_shaping s = {&r->graph, &sized, &r->arena, r->err};

    if (!inputs || !(sized.inputs = SN_NEW(&r->scratch, const sn_value *, node->input_count)))
        return sn_fail_memory(r->err);
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i]) {
            sized.inputs[i] = &r->cells[node->inputs[i]->id].value;
            SN_TRY(read_value(&inputs[i], r, node->inputs[i], !i && node->op->converts));
        }
    SN_TRY(sn_op_shape(&s));
    for (size_t i = 0; i < node->output_count; i++) {
        cell *result = &r->cells[node->outputs[i]->id];

        memcpy(result->value.shape, s.outputs[i].shape, sizeof result->value.shape);
        SN_TRY(allocate(&result->tensor, &result->memory, &result->value, r->err));
        outputs[i] = result->tensor;
    }
    SN_TRY(
        node->op->compute(&(sn_computing){&r->graph, node, inputs, outputs, &r->scratch, r->err}));
    for (size_t i = 0; r->call->observe && i < node->output_count; i++)
        SN_TRY(r->call->observe(r->call->user, node->outputs[i], &outputs[i], r->err));
    return SN_OK;
}

static sn_status run_nodes(run *r)
{
    for (size_t i = 0; i < r->function->node_count; i++) {
        const sn_node *node = r->function->nodes[i];

        SN_TRY(compute(r, node));
        sn_arena_free(&r->scratch);
        for (size_t j = 0; j < node->input_count; j++)
            if (node->inputs[j] && r->cells[node->inputs[j]->id].last_use == i)
                sn_arena_free(&r->cells[node->inputs[j]->id].memory);
    }
    return SN_OK;
}

static sn_status deliver(sn_tensor **out, sn_arena *arena, run *r)
{
    const sn_function *function = r->function;
    sn_tensor result;

    if (!(*out = SN_NEW(arena, sn_tensor, function->output_count)))
        return sn_fail_memory(r->err);
    for (size_t i = 0; i < function->output_count; i++) {
        const sn_value *value = function->outputs[i].value;

        SN_TRY(read_value(&result, r, value, false));
        SN_TRY(allocate(&(*out)[i], arena, &r->cells[value->id].value, r->err));
        memcpy((*out)[i].data, result.data, sn_tensor_bytes(&result));
        (*out)[i].name = function->outputs[i].name;
    }
    for (size_t i = 0; i < function->update_count; i++) {
        const sn_tensor *state = &r->cells[function->updates[i].state->id].tensor;
        const sn_tensor *next = &r->cells[function->updates[i].value->id].tensor;

        memcpy(state->data, next->data, MIN(sn_tensor_bytes(state), sn_tensor_bytes(next)));
    }
    return SN_OK;
}

sn_status sn_reference_states(sn_tensor **out, sn_arena *arena, const sn_graph *graph,
                              sn_error *err)
{
    if (!(*out = SN_NEW(arena, sn_tensor, graph->state_count)))
        return sn_fail_memory(err);
    for (size_t i = 0; i < graph->state_count; i++)
        SN_TRY(allocate(&(*out)[i], arena, graph->states[i], err));
    return SN_OK;
}

sn_status sn_reference_run(sn_tensor **out, size_t *count, sn_arena *arena,
                           const sn_reference_call *call, sn_error *err)
{
    run r = {.call = call, .err = err};
    sn_status st;

    if (!(st = prepare(&r)) && !(st = run_nodes(&r)) && !(st = deliver(out, arena, &r)))
        *count = r.function->output_count;
    for (size_t i = 0; r.cells && i < call->graph->value_count; i++)
        sn_arena_free(&r.cells[i].memory);
    sn_arena_free(&r.scratch);
    sn_arena_free(&r.arena);
    return st;
}
