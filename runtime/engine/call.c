/* Running a call. */
#include "runtime/engine/context.h"

/* Reports, once, what a kernel found wrong with its input. */
static sn_status check_fault(sn_context *context, sn_error *err)
{
    int64_t number = context->fault[0];

    context->fault[0] = 0;
    return number ? sn_plan_fault(context->engine->plan, number, context->fault[1], err) : SN_OK;
}

static sn_status wait_for_card(sn_context *context, sn_error *err)
{
    SN_TRY(SN_CU(err, StreamSynchronize, context->stream));
    context->waits++;
    return check_fault(context, err);
}

static sn_status launch(sn_context *context, sn_ready *ready, sn_error *err)
{
    sn_report *report = &context->report;
    int capturing = 0;

    /* A caller that is capturing its own graph must get the kernels themselves. */
    if (context->stream != context->own_stream)
        SN_TRY(SN_CU(err, StreamIsCapturing, context->stream, &capturing));
    if (ready->seen && !context->frozen && !capturing)
        sn_ready_capture(ready, context);
    if (ready->schedule.replay.exec && !capturing) {
        report->replays++;
        return SN_CU(err, GraphLaunch, ready->schedule.replay.exec, context->stream);
    }
    if (capturing || context->engine->no_graphs) {
        report->plain_asked++;
    } else if (ready->uncapturable) {
        report->plain_failed++;
    } else if (context->frozen) {
        report->plain_frozen++;
        sn_error_set(&context->reason, SN_OK, "the context is frozen, and has no CUDA graph for ");
        sn_error_append_point(&context->reason, &ready->point);
    } else {
        report->plain_first++;
    }
    ready->seen = true;
    return sn_schedule_launch(&ready->schedule, context->stream, err);
}

static sn_status run_on_card(sn_context *context, const sn_bound *weights, sn_error *err)
{
    sn_ready *ready;

    SN_TRY(sn_ready_find(&ready, context, err));
    SN_TRY(sn_stage_inputs(context, ready, err));
    SN_TRY(sn_ready_bind(ready, context, weights, err));
    return launch(context, ready, err);
}

static void count_rung(sn_context *context)
{
    const sn_pick *pick = &context->course.pick;
    sn_report *report = &context->report;

    report->package = context->course.variant->package->identity.stem;
    report->exact += pick->rung == SN_RUNG_EXACT;
    report->padded += pick->rung == SN_RUNG_PADDED;
    report->ranged += pick->rung == SN_RUNG_RANGED;
    if (pick->rung == SN_RUNG_EXACT)
        return;
    sn_error_set(&context->reason, SN_OK, "no package is exactly ");
    sn_error_append_point(&context->reason, &pick->asked);
    sn_error_append(&context->reason, ", so it %s %s",
                    pick->rung == SN_RUNG_PADDED ? "was padded into" : "ran in the range of",
                    report->package);
}

static sn_status start(sn_context *context, const sn_call *call, bool wait, sn_error *err)
{
    sn_weights *weights = call->weights ? call->weights : context->engine->weights;
    bool on_card = context->engine->device.context, to_host;
    sn_status st;

    if (!weights || weights->engine != context->engine)
        return sn_fail(err, SN_ERR_INVALID,
                       weights ? "the weights are another engine's"
                               : "the engine has no weights, so the call must bring them");
    if (on_card && context->fault[0] && (st = wait_for_card(context, err))) {
        sn_error_prefix(err, "in an earlier call");
        return st;
    }
    context->report.calls++;
    if ((st = sn_course_plan(context, call, true, &context->reason))) {
        context->report.refused++;
        return sn_fail(err, st, "%s", context->reason.message);
    }
    count_rung(context);
    pthread_rwlock_rdlock(&weights->lock);
    st = (on_card ? run_on_card : sn_host_run)(context, &weights->bound, err);
    pthread_rwlock_unlock(&weights->lock);
    if (st || !on_card)
        return st;
    SN_TRY(sn_stage_outputs(&to_host, context, err));
    return wait || to_host ? wait_for_card(context, err) : SN_OK;
}

static sn_status enter_and_start(sn_context *context, const sn_call *call, bool wait, sn_error *err)
{
    sn_status st;

    SN_TRY(sn_device_enter(&context->engine->device, err));
    st = start(context, call, wait, err);
    sn_device_leave(&context->engine->device);
    return st;
}

sn_status sn_context_run(sn_context *context, const sn_call *call, sn_error *err)
{
    return enter_and_start(context, call, true, err);
}

sn_status sn_context_enqueue(sn_context *context, const sn_call *call, sn_error *err)
{
    return enter_and_start(context, call, false, err);
}

sn_status sn_context_wait(sn_context *context, sn_error *err)
{
    sn_status st;

    if (!context->engine->device.context)
        return SN_OK;
    SN_TRY(sn_device_enter(&context->engine->device, err));
    st = wait_for_card(context, err);
    sn_device_leave(&context->engine->device);
    return st;
}

sn_status sn_context_outputs(const sn_tensor **out, size_t *count, sn_context *context,
                             const sn_call *call, sn_error *err)
{
    const sn_course *course = &context->course;
    sn_status st = sn_course_plan(context, call, false, &context->reason);

    if (st) {
        context->report.calls++;
        context->report.refused++;
        return sn_fail(err, st, "%s", context->reason.message);
    }
    *out = context->outputs;
    for (*count = 0; *count < course->count - course->input_count; ++*count)
        context->outputs[*count] = course->slots[course->input_count + *count].asked;
    return SN_OK;
}
