/* A context's schedules and their CUDA graphs. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "runtime/base/clock.h"
#include "runtime/engine/context.h"

/* Of those that were not prewarmed. A graph takes some of the card's memory, which no budget sees.
 */
enum { MOST_KEPT = 128 };

static void release(sn_context *context, sn_ready *ready)
{
    context->report.graphs -= ready->schedule.replay.exec != NULL;
    if (context->filled_for == ready)
        context->filled_for = NULL;
    sn_replay_free(&ready->schedule.replay);
    sn_arena_free(&ready->arena);
    free(ready);
}

void sn_ready_free_all(sn_context *context)
{
    for (sn_ready *ready; (ready = context->readies);) {
        context->readies = ready->next;
        release(context, ready);
    }
}

static void evict(sn_context *context)
{
    sn_ready **last = NULL, *ready;
    size_t count = 0;

    for (sn_ready **link = &context->readies; *link; link = &(*link)->next)
        if (!(*link)->warmed && !(context->frozen && (*link)->schedule.replay.exec))
            last = link, count++;
    if (count < MOST_KEPT)
        return;
    ready = *last;
    *last = ready->next;
    release(context, ready);
}

static sn_status prepare(sn_ready *ready, sn_context *context, const sn_routine *routine,
                         sn_error *err)
{
    sn_schedule *schedule = &ready->schedule;
    double start = sn_clock();

    SN_TRY(sn_schedule_make(schedule, &ready->arena, ready->variant->plan, routine, &ready->point,
                            context->engine->device.card.sms, err));
    SN_TRY(SN_ALLOCATE(ready->addresses, &ready->arena, routine->first[SN_BUFFER_KINDS], err));
    SN_TRY(sn_variant_steps(schedule, ready->variant, context->engine, err));
    context->report.seconds.kernels += sn_clock() - start;
    return SN_OK;
}

sn_status sn_context_grow(sn_block *block, sn_context *context, size_t size, sn_error *err)
{
    sn_device *device = &context->engine->device;
    sn_status st;

    if (size <= block->size)
        return SN_OK;
    if ((st = sn_device_afford(device, size, block->size, "this shape's arena", err))) {
        if (context->readies)
            sn_error_append(err, "; with what the model holds, this call needs up to %zu in all",
                            device->used - context->scratch.size - context->staging.size +
                                MAX(context->scratch.size, context->readies->schedule.scratch) +
                                MAX(context->staging.size, context->course.staging));
        return st;
    }
    sn_device_free(device, block);
    context->filled_for = NULL;
    context->report.allocations++;
    return sn_device_alloc(block, device, size, "this shape's arena", err);
}

sn_status sn_ready_find(sn_ready **out, sn_context *context, sn_error *err)
{
    const sn_course *course = &context->course;
    const sn_routine *routine = &course->variant->plan->routines[course->function];
    sn_ready **link = &context->readies, *ready;
    sn_status st;

    while (*link && ((*link)->schedule.routine != routine ||
                     !sn_point_equal(&(*link)->point, &course->pick.run)))
        link = &(*link)->next;
    if ((ready = *link)) {
        *link = ready->next;
    } else {
        evict(context);
        if (!(ready = sn_realloc(NULL, sizeof *ready)))
            return sn_fail_memory(err);
        *ready = (sn_ready){.variant = course->variant, .point = course->pick.run};
        if ((st = prepare(ready, context, routine, err))) {
            release(context, ready);
            return st;
        }
    }
    ready->next = context->readies;
    *out = context->readies = ready;
    return sn_context_grow(&context->scratch, context, ready->schedule.scratch, err);
}

sn_status sn_ready_bind(sn_ready *ready, sn_context *context, const sn_bound *weights,
                        sn_error *err)
{
    const sn_routine *routine = ready->schedule.routine;
    const sn_plan *plan = context->engine->plan;
    void **addresses = ready->addresses;

    for (size_t i = 0; i < context->course.count; i++)
        addresses[i] = context->course.slots[i].run.data;
    /* Before there are weights, any address will do to capture a graph with. */
    for (size_t i = 0; i < plan->weights.count + plan->prepare.outputs.count; i++)
        addresses[routine->first[SN_BUFFER_WEIGHT] + i] =
            weights ? weights->addresses[i] : context->staging.data;
    for (size_t i = 0; i < routine->slots.count; i++)
        addresses[routine->first[SN_BUFFER_SLOT] + i] =
            context->scratch.data + ready->schedule.offsets[i];
    for (size_t i = 0; i < plan->state.count; i++)
        addresses[routine->first[SN_BUFFER_STATE] + i] = context->states[i].data;
    addresses[routine->first[SN_BUFFER_FAULT]] = (void *)context->fault;
    return sn_schedule_bind(&ready->schedule, addresses, err);
}

void sn_ready_capture(sn_ready *ready, sn_context *context)
{
    sn_schedule *schedule = &ready->schedule;
    double start = sn_clock();

    if (schedule->replay.exec || ready->uncapturable || context->engine->no_graphs)
        return;
    ready->uncapturable = sn_replay_make(&schedule->replay, schedule->steps, schedule->step_count,
                                         context->stream, &context->reason);
    context->report.captures += !ready->uncapturable;
    context->report.graphs += !ready->uncapturable;
    context->report.seconds.capture += sn_clock() - start;
}
