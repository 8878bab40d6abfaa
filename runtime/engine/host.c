/* A call on the CPU reference. It runs at the size asked for, so nothing is padded. */
#include <string.h>

#include "runtime/base/dtype.h"
#include "runtime/engine/context.h"
#include "runtime/graph/reference.h"

typedef struct hosting {
    const sn_context *context;
    const sn_bound *weights;
} hosting;

static sn_status give_weight(sn_tensor *out, void *user, const sn_value *weight, sn_arena *scratch,
                             sn_error *err)
{
    const hosting *h = user;
    const sn_ports *ports = &h->context->engine->plan->weights;
    const sn_found *found;
    size_t i = 0;

    while (i < ports->count && strcmp(ports->items[i].name, weight->name) != 0)
        i++;
    if (i == ports->count)
        return sn_fail(err, SN_ERR_CORRUPT, "the graph reads the weight %s, which the plan lacks",
                       weight->name);
    found = &h->weights->found[i];
    if ((*out = found->tensor).data && !found->encoding)
        return SN_OK;
    out->dtype = out->dtype == SN_I64 ? SN_I64 : SN_F32;
    if (!(out->data = sn_arena_alloc(scratch, sn_tensor_bytes(out), 1)))
        return sn_fail_memory(err);
    if (found->encoding)
        sn_decode(out->data, sn_encoded_of(found->encoding, &found->tensor), 0,
                  sn_tensor_count(out));
    else
        sn_splat(out->data, out->dtype, out, 0, sn_tensor_count(out));
    return SN_OK;
}

static sn_status observe(void *user, const sn_value *value, const sn_tensor *result, sn_error *err)
{
    const sn_context *context = ((const hosting *)user)->context;

    return context->observer(context->observer_user, value, result, err);
}

static sn_status run(sn_context *context, const sn_bound *weights, sn_arena *arena, sn_error *err)
{
    const sn_course *course = &context->course;
    const sn_graph *graph = course->variant->graph;
    sn_reference_call call = {graph,
                              context->engine->plan->routines[course->function].name,
                              .axes = course->pick.asked.axes,
                              .axis_count = course->pick.asked.count,
                              .weight = give_weight,
                              .observe = context->observer ? observe : NULL,
                              .user = &(hosting){context, weights},
                              .states = context->states};
    sn_tensor *inputs, *results;
    size_t count;

    SN_TRY(SN_ALLOCATE(inputs, arena, course->input_count, err));
    for (size_t i = 0; i < course->input_count; i++)
        if (course->slots[i].given)
            inputs[call.input_count++] = *course->slots[i].given;
    call.inputs = inputs;
    SN_TRY(sn_reference_run(&results, &count, arena, &call, err));
    for (size_t i = course->input_count; i < course->count; i++) {
        const sn_tensor *given = course->slots[i].given,
                        *result = &results[i - course->input_count];

        if (i - course->input_count >= count || (given && !sn_tensor_same_shape(given, result)))
            return sn_fail(err, SN_ERR_CORRUPT,
                           "the package's graph and its plan give different outputs");
        if (given)
            SN_TRY(sn_dtype_convert(given->data, given->dtype, result->data, result->dtype,
                                    sn_tensor_count(given), err));
    }
    return SN_OK;
}

sn_status sn_host_run(sn_context *context, const sn_bound *weights, sn_error *err)
{
    sn_arena arena = {0};
    sn_status st = run(context, weights, &arena, err);

    sn_arena_free(&arena);
    return st;
}

void sn_context_observe(sn_context *context, sn_observer observer, void *user)
{
    context->observer = observer;
    context->observer_user = user;
}
