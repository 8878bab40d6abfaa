/* A context's life, its stream and its state. */
#include "runtime/engine/context.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "runtime/base/dtype.h"
#include "runtime/device/copy.h"

static sn_status clear_state(sn_context *context, sn_error *err)
{
    sn_tensor all =
        sn_bytes(context->state.data, context->state.size, context->engine->device.context);

    return sn_fill(&all, 0, context->stream, err);
}

/* The reference keeps floats as f32. */
static sn_status make_state(sn_context *context, sn_error *err)
{
    sn_device *device = &context->engine->device;
    const sn_ports *ports = &context->engine->plan->state;
    size_t size = 0;

    SN_TRY(SN_ALLOCATE(context->states, &context->arena, ports->count, err));
    for (size_t i = 0; i < ports->count; i++) {
        sn_tensor *state = &context->states[i];

        *state = sn_port_fixed(&ports->items[i]);
        state->on_device = device->context != NULL;
        state->dtype = device->context || state->dtype == SN_I64 ? state->dtype : SN_F32;
        size += sn_device_align(sn_tensor_bytes(state));
    }
    SN_TRY(sn_device_alloc(&context->state, device, size, "the model's state", err));
    context->report.allocations += size && device->context;
    for (size_t i = 0, at = 0; i < ports->count;
         at += sn_device_align(sn_tensor_bytes(&context->states[i++])))
        context->states[i].data = context->state.data + at;
    return clear_state(context, err);
}

static sn_status set_up(sn_context *context, sn_error *err)
{
    const sn_plan *plan = context->engine->plan;
    size_t outputs = 0;
    void *fault;

    for (size_t i = 0; i < plan->routine_count; i++)
        outputs = MAX(outputs, plan->routines[i].outputs.count);
    SN_TRY(SN_ALLOCATE(context->outputs, &context->arena, outputs, err));
    SN_TRY(sn_course_make(&context->course, &context->arena, plan, err));
    if (context->engine->device.context) {
        SN_TRY(SN_CU(err, StreamCreate, &context->own_stream, SN_CU_STREAM_NON_BLOCKING));
        context->stream = context->own_stream;
        SN_TRY(SN_CU(err, EventCreate, &context->handover, SN_CU_EVENT_NO_TIMING));
        /* Kernels write it in the host's own memory, so that looking at it costs nothing. */
        SN_TRY(SN_CU(err, MemHostAlloc, &fault, 2 * sizeof *context->fault, SN_CU_HOST_DEVICE_MAP));
        context->fault = memset(fault, 0, 2 * sizeof *context->fault);
    }
    return make_state(context, err);
}

sn_status sn_context_create(sn_context **out, sn_engine *engine, sn_error *err)
{
    sn_context *context = sn_realloc(NULL, sizeof *context);
    sn_status st;

    *out = NULL;
    if (!context)
        return sn_fail_memory(err);
    *context = (sn_context){engine, .report.package = ""};
    if (!(st = sn_device_enter(&engine->device, err))) {
        st = set_up(context, err);
        sn_device_leave(&engine->device);
    }
    if (st)
        sn_context_free(context);
    else
        *out = context;
    return st;
}

void sn_context_free(sn_context *context)
{
    sn_device *device = context ? &context->engine->device : NULL;
    bool entered = context && !sn_device_enter(device, NULL);

    if (!context)
        return;
    if (context->own_stream)
        sn_cu.CtxSynchronize();
    sn_ready_free_all(context);
    sn_device_free(device, &context->state);
    sn_device_free(device, &context->scratch);
    sn_device_free(device, &context->staging);
    if (context->fault)
        sn_cu.MemFreeHost((void *)context->fault);
    if (context->handover)
        sn_cu.EventDestroy(context->handover);
    if (context->own_stream)
        sn_cu.StreamDestroy(context->own_stream);
    if (entered)
        sn_device_leave(device);
    sn_arena_free(&context->arena);
    free(context->host);
    free(context);
}

/* A stream that is being captured can neither give nor take an event from outside its graph. */
static sn_status hand_over(sn_context *context, sn_cu_stream *stream, sn_error *err)
{
    int capturing[2];

    SN_TRY(SN_CU(err, StreamIsCapturing, stream, &capturing[0]));
    if (capturing[0])
        return SN_OK;
    SN_TRY(SN_CU(err, StreamIsCapturing, context->stream, &capturing[1]));
    if (capturing[1])
        return SN_OK;
    SN_TRY(SN_CU(err, EventRecord, context->handover, context->stream));
    return SN_CU(err, StreamWaitEvent, stream, context->handover, 0);
}

sn_status sn_context_set_stream(sn_context *context, void *stream, sn_error *err)
{
    sn_device *device = &context->engine->device;
    sn_status st;

    if (!device->context || stream == context->stream)
        return SN_OK;
    SN_TRY(sn_device_enter(device, err));
    if (!(st = hand_over(context, stream, err)))
        context->stream = stream;
    sn_device_leave(device);
    return st;
}

sn_status sn_context_state(sn_tensor *out, sn_context *context, const char *name, sn_error *err)
{
    for (size_t i = 0; name && i < context->engine->plan->state.count; i++)
        if (!strcmp(context->states[i].name, name)) {
            *out = context->states[i];
            return SN_OK;
        }
    return sn_fail(err, SN_ERR_NOT_FOUND, "the model has no state \"%s\"", name ? name : "");
}

sn_status sn_context_reset(sn_context *context, sn_error *err)
{
    sn_status st;

    SN_TRY(sn_device_enter(&context->engine->device, err));
    st = clear_state(context, err);
    sn_device_leave(&context->engine->device);
    return st;
}

void sn_context_report(sn_report *out, const sn_context *context)
{
    const sn_engine *engine = context->engine;

    *out = context->report;
    out->mode = !engine->device.context ? "cpu"
                : engine->no_graphs     ? "launches"
                : context->frozen       ? "frozen"
                                        : "graphs";
    out->reason = context->reason.message;
    out->memory = (sn_memory){engine->weight_bytes, context->state.size,
                              context->scratch.size + context->staging.size};
    out->seconds.open = engine->open_seconds;
    out->seconds.driver = engine->driver_seconds;
    out->seconds.files = engine->file_seconds;
    out->seconds.weights = engine->weight_seconds;
}
