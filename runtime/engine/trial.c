#include "runtime/engine/trial.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/dtype.h"
#include "runtime/device/copy.h"
#include "runtime/engine/context.h"

enum { BATCHES = 11, POISON = 0xff /* a NaN in every float dtype */ };

struct sn_trial {
    sn_engine *engine;
    sn_context *context;
    sn_point point;
    sn_call call;
    sn_block block; /* of the inputs and outputs */
    sn_tensor *results;
    sn_cu_event *events[2];
};

static void close_trial(void *item)
{
    sn_trial *trial = item;
    sn_device *device = &trial->engine->device;

    sn_context_free(trial->context);
    if (sn_device_enter(device, NULL))
        return;
    sn_device_free(device, &trial->block);
    for (int i = 0; i < 2 && trial->events[i]; i++)
        sn_cu.EventDestroy(trial->events[i]);
    sn_device_leave(device);
}

/* Integers are 0 or 1, which any table has a row for; but pairs of them are spans, and hide no key.
 */
static sn_status fill_input(const sn_trial *trial, const sn_tensor *input, sn_error *err)
{
    size_t count = sn_tensor_count(input);
    sn_tensor host = *input;
    bool spans = input->rank == 3 && input->shape[2] == 2;
    sn_status st;

    host.on_device = false;
    if (!(host.data = sn_realloc(NULL, sn_tensor_bytes(input))))
        return sn_fail_memory(err);
    sn_splat(host.data, input->dtype,
             &(sn_tensor){input->name, input->dtype, 2, {(int64_t)count, 1}}, 0, count);
    for (size_t i = 0; input->dtype == SN_I64 && i < count; i++)
        ((int64_t *)host.data)[i] =
            spans ? (int64_t)(i % 2) * INT32_MAX : __builtin_parityll(i * 0x9e3779b97f4a7c15);
    st = sn_copy(input, &host, trial->context->stream, err);
    free(host.data);
    return st;
}

static sn_status make_call(sn_trial *trial, sn_arena *arena, sn_error *err)
{
    sn_engine *engine = trial->engine;
    sn_course *course = &trial->context->course;
    sn_tensor *tensors;

    SN_TRY(sn_engine_function(&course->function, engine, trial->call.function, err));
    SN_TRY(sn_ladder_pick(&course->pick, &engine->catalogue, &trial->point, engine->rigid, err));
    SN_TRY(sn_course_shape(course, engine, &engine->variants[course->pick.offer], err));
    SN_TRY(SN_ALLOCATE(tensors, arena, course->count, err));
    SN_TRY(sn_device_alloc(&trial->block, &engine->device, course->staging,
                           "the inputs and outputs", err));
    trial->point = course->pick.asked;
    trial->call = (sn_call){trial->call.function, tensors, .axes = trial->point.axes,
                            .axis_count = trial->point.count};
    for (size_t i = 0; i < course->count; i++) {
        sn_tensor *tensor = &tensors[trial->call.input_count + trial->call.output_count];

        if (i < course->input_count && course->slots[i].port->optional)
            continue;
        *tensor = course->slots[i].asked;
        tensor->data = trial->block.data + course->slots[i].offset;
        tensor->on_device = true;
        ++*(i < course->input_count ? &trial->call.input_count : &trial->call.output_count);
        if (i < course->input_count)
            SN_TRY(fill_input(trial, tensor, err));
    }
    trial->call.outputs = tensors + trial->call.input_count;
    SN_TRY(SN_CU(err, EventCreate, &trial->events[0], 0));
    return SN_CU(err, EventCreate, &trial->events[1], 0);
}

sn_status sn_trial_open(sn_trial **out, sn_arena *arena, sn_engine *engine, const char *function,
                        const sn_binding *axes, size_t axis_count, sn_error *err)
{
    sn_trial *trial;
    sn_status st;

    if (!engine->device.context)
        return sn_fail(err, SN_ERR_NO_DEVICE, "timing needs a card");
    SN_TRY(SN_ALLOCATE(trial, arena, 1, err));
    *(*out = trial) = (sn_trial){engine, NULL, sn_ladder_request(&engine->catalogue), {function}};
    SN_TRY(sn_arena_own(arena, trial, close_trial, err));
    SN_TRY(sn_ladder_bind(&trial->point, axes, axis_count, err));
    SN_TRY(sn_context_create(&trial->context, engine, err));
    SN_TRY(sn_device_enter(&engine->device, err));
    st = make_call(trial, arena, err);
    sn_device_leave(&engine->device);
    return st;
}

sn_status sn_trial_use(sn_trial *trial, const char *path, sn_error *err)
{
    sn_variant *variant;

    SN_TRY(SN_ALLOCATE(variant, &trial->context->arena, 1, err));
    SN_TRY(sn_package_open(&variant->package, &trial->context->arena, path, err));
    trial->context->forced = variant;
    return SN_OK;
}

const sn_context *sn_trial_context(const sn_trial *trial)
{
    return trial->context;
}

const sn_binding *sn_trial_axes(const sn_trial *trial, size_t *count)
{
    *count = trial->point.count;
    return trial->point.axes;
}

/* The host's memory is kept from run to run, as fresh pages cost more than a call does. */
static sn_status fetch(sn_tensor *host, const sn_trial *trial, const sn_tensor *tensor,
                       sn_error *err)
{
    void *data = host->data;

    if (!data && !(data = sn_arena_alloc(&trial->context->arena, sn_tensor_bytes(tensor), 1)))
        return sn_fail_memory(err);
    *host = *tensor;
    host->data = data, host->on_device = false;
    return sn_copy(host, tensor, trial->context->stream, err);
}

static sn_status poison(const sn_trial *trial, const void *data, size_t size, sn_error *err)
{
    sn_tensor bytes = sn_bytes(data, size, true);

    return sn_fill(&bytes, POISON, trial->context->stream, err);
}

static sn_status run_poisoned(sn_tensor *results, sn_trial *trial, sn_error *err)
{
    sn_context *context = trial->context;
    const sn_call *call = &trial->call;

    /* The first call sizes the scratch block, and the second is the one that runs as a graph. */
    SN_TRY(sn_context_run(context, call, err));
    SN_TRY(sn_context_reset(context, err));
    SN_TRY(poison(trial, context->scratch.data, context->scratch.size, err));
    for (size_t i = 0; i < call->output_count; i++)
        SN_TRY(poison(trial, call->outputs[i].data, sn_tensor_bytes(&call->outputs[i]), err));
    SN_TRY(sn_context_run(context, call, err));
    for (size_t i = 0; i < call->output_count; i++)
        SN_TRY(fetch(results++, trial, &call->outputs[i], err));
    for (size_t i = 0; i < trial->engine->plan->state.count; i++)
        SN_TRY(fetch(results++, trial, &context->states[i], err));
    return SN_CU(err, StreamSynchronize, context->stream);
}

sn_status sn_trial_run(const sn_tensor **results, size_t *count, sn_trial *trial, sn_error *err)
{
    sn_status st;

    *count = trial->call.output_count + trial->engine->plan->state.count;
    if (!trial->results)
        SN_TRY(SN_ALLOCATE(trial->results, &trial->context->arena, *count, err));
    *results = trial->results;
    SN_TRY(sn_device_enter(&trial->engine->device, err));
    st = run_poisoned(trial->results, trial, err);
    sn_device_leave(&trial->engine->device);
    return st;
}

/* Seconds for each of so many calls. */
static sn_status time_batch(double *out, sn_trial *trial, int repeats, sn_error *err)
{
    sn_cu_stream *stream = trial->context->stream;
    float milliseconds;

    /* One goes first, so that the card is busy while the rest are queued. */
    for (int i = -1; i < repeats; i++) {
        if (!i)
            SN_TRY(SN_CU(err, EventRecord, trial->events[0], stream));
        SN_TRY(sn_context_enqueue(trial->context, &trial->call, err));
    }
    SN_TRY(SN_CU(err, EventRecord, trial->events[1], stream));
    SN_TRY(SN_CU(err, EventSynchronize, trial->events[1]));
    SN_TRY(SN_CU(err, EventElapsedTime, &milliseconds, trial->events[0], trial->events[1]));
    *out = 1e-3 * milliseconds / repeats;
    return SN_OK;
}

static int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double sn_median(double *times, size_t count)
{
    qsort(times, count, sizeof *times, by_size);
    return times[count / 2];
}

static sn_status time_median(double *out, sn_trial *trial, double duration, sn_error *err)
{
    double times[BATCHES];
    int repeats, batches;

    SN_TRY(time_batch(out, trial, 1, err));
    if (*out * BATCHES < duration)
        SN_TRY(time_batch(out, trial, 1, err));
    repeats = (int)fmax(1, fmin(1e4, duration / BATCHES / fmax(*out, 1e-6)));
    batches = *out * BATCHES > duration ? 3 : BATCHES;
    for (int i = 0; i < batches; i++)
        SN_TRY(time_batch(&times[i], trial, repeats, err));
    *out = sn_median(times, (size_t)batches);
    return SN_OK;
}

sn_status sn_trial_time(double *out, sn_trial *trial, double duration, sn_error *err)
{
    sn_status st;

    SN_TRY(sn_device_enter(&trial->engine->device, err));
    st = time_median(out, trial, duration, err);
    sn_device_leave(&trial->engine->device);
    return st;
}
