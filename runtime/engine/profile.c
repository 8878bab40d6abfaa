/*
 * A call is cut into stretches of launches. Each pass runs all of them in order, so that every
 * launch has its real operands and cache, and times the head of each, which is a launch longer than
 * in the pass before. A stretch starts by running its predecessor's last launch again, which takes
 * the cost of starting a graph.
 */
#include "runtime/engine/profile.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "runtime/base/expr.h"
#include "runtime/engine/context.h"

enum { LENGTH = 16, MOST_REPEATS = 21 };
static const double PASS_SECONDS = 0.2;

typedef struct stretch {
    sn_step *steps;
    size_t count;
    sn_replay head, tail;
    sn_cu_event *events[2];
    double times[MOST_REPEATS], before;
} stretch;

typedef struct profile {
    stretch *stretches;
    size_t count, repeats;
    sn_cu_stream *stream;
} profile;

static sn_status cut(stretch *s, size_t head, sn_cu_stream *stream, sn_error *err)
{
    head = MIN(head, s->count);
    sn_replay_free(&s->head);
    sn_replay_free(&s->tail);
    for (int i = 0; i < 2 && !s->events[i]; i++)
        SN_TRY(SN_CU(err, EventCreate, &s->events[i], 0));
    SN_TRY(sn_replay_make(&s->head, s->steps, head, stream, err));
    return head < s->count ? sn_replay_make(&s->tail, s->steps + head, s->count - head, stream, err)
                           : SN_OK;
}

static sn_status enqueue(const profile *p, sn_error *err)
{
    for (const stretch *s = p->stretches; s < p->stretches + p->count; s++) {
        SN_TRY(SN_CU(err, EventRecord, s->events[0], p->stream));
        SN_TRY(SN_CU(err, GraphLaunch, s->head.exec, p->stream));
        SN_TRY(SN_CU(err, EventRecord, s->events[1], p->stream));
        if (s->tail.exec)
            SN_TRY(SN_CU(err, GraphLaunch, s->tail.exec, p->stream));
    }
    return SN_OK;
}

static sn_status run_pass(const profile *p, size_t head, sn_error *err)
{
    for (size_t i = 0; i < p->count; i++)
        SN_TRY(cut(&p->stretches[i], head, p->stream, err));
    for (size_t repeat = 0; repeat < p->repeats; repeat++) {
        /* One goes first, so that the card is busy while the other is queued. */
        SN_TRY(enqueue(p, err));
        SN_TRY(enqueue(p, err));
        SN_TRY(SN_CU(err, StreamSynchronize, p->stream));
        for (stretch *s = p->stretches; s < p->stretches + p->count; s++) {
            float milliseconds;

            SN_TRY(SN_CU(err, EventElapsedTime, &milliseconds, s->events[0], s->events[1]));
            s->times[repeat] = 1e-3 * milliseconds;
        }
    }
    return SN_OK;
}

static sn_status run_passes(sn_launch_time *out, const profile *p, sn_error *err)
{
    for (size_t head = 1; head <= p->stretches->count; head++) {
        SN_TRY(run_pass(p, head, err));
        for (size_t i = 0; i < p->count && head <= p->stretches[i].count; i++) {
            stretch *s = &p->stretches[i];
            double so_far = fmax(s->before, sn_median(s->times, p->repeats));

            if (head > 1 || !i)
                out[i * LENGTH + head - 1].seconds = so_far - s->before;
            s->before = so_far;
        }
    }
    return SN_OK;
}

static double evaluate(const char *expression, const sn_point *point)
{
    int64_t value;

    return sn_expr_eval(&value, expression, point->axes, point->count, NULL) ? 0 : (double)value;
}

static sn_launch_time describe(const sn_ready *ready, const sn_launch *launch)
{
    return (sn_launch_time){
        launch->name, launch->class,
        launch->library ? SN_CUBLAS : ready->variant->plan->kernels[launch->kernel].label,
        evaluate(launch->flops, &ready->point), evaluate(launch->bytes, &ready->point)};
}

sn_status sn_profile(sn_launch_time **out, size_t *count, sn_arena *arena, const sn_trial *trial,
                     double call, sn_error *err)
{
    const sn_context *context = sn_trial_context(trial);
    const sn_schedule *schedule = &context->readies->schedule;
    profile p = {NULL, howmany(schedule->step_count, LENGTH),
                 (size_t)fmax(1, fmin(MOST_REPEATS, PASS_SECONDS / call)), context->stream};
    sn_step *steps; /* a graph notes its nodes in them */
    sn_status st;

    *count = schedule->step_count;
    SN_TRY(SN_ALLOCATE(*out, arena, *count, err));
    SN_TRY(SN_ALLOCATE(steps, arena, *count, err));
    SN_TRY(SN_ALLOCATE(p.stretches, arena, p.count, err));
    memcpy(steps, schedule->steps, *count * sizeof *steps);
    for (size_t i = 0; i < *count; i++)
        (*out)[i] = describe(context->readies, steps[i].launch);
    for (size_t i = 0; i < p.count; i++)
        p.stretches[i] = (stretch){steps + i * LENGTH, MIN(LENGTH + 1, *count - i * LENGTH)};
    SN_TRY(sn_device_enter(&context->engine->device, err));
    st = p.count ? run_passes(*out, &p, err) : SN_OK;
    for (stretch *s = p.stretches; s < p.stretches + p.count; s++) {
        sn_replay_free(&s->head);
        sn_replay_free(&s->tail);
        for (int i = 0; i < 2 && s->events[i]; i++)
            sn_cu.EventDestroy(s->events[i]);
    }
    sn_device_leave(&context->engine->device);
    return st;
}
