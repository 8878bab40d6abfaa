/* The weights that a plan makes from the checkpoint's, once for each set. */
#include "runtime/engine/weights.h"
#include "runtime/plan/schedule.h"

static sn_status run(sn_schedule *schedule, sn_bound *bound, sn_engine *engine,
                     const sn_block *scratch, sn_arena *arena, sn_error *err)
{
    const sn_routine *routine = schedule->routine;
    size_t count = engine->plan->weights.count;
    char *next = bound->made.data;
    int64_t fault[2];
    void **addresses;

    SN_TRY(SN_ALLOCATE(addresses, arena, routine->first[SN_BUFFER_KINDS], err));
    for (size_t i = 0; i < routine->outputs.count; i++) {
        addresses[routine->first[SN_BUFFER_OUTPUT] + i] = bound->addresses[count + i] = next;
        next += sn_ports_bytes(&(sn_ports){&routine->outputs.items[i], 1});
    }
    for (size_t i = 0; i < count; i++)
        addresses[routine->first[SN_BUFFER_WEIGHT] + i] = bound->addresses[i];
    for (size_t i = 0; i < routine->slots.count; i++)
        addresses[routine->first[SN_BUFFER_SLOT] + i] = scratch->data + schedule->offsets[i];
    addresses[routine->first[SN_BUFFER_FAULT]] = next = scratch->data + schedule->scratch;
    SN_TRY(sn_schedule_bind(schedule, addresses, err));
    /* The caller's own streams may still be writing weights that are borrowed. */
    SN_TRY(sn_driver_check(sn_cu.CtxSynchronize(), "cuCtxSynchronize", err));
    SN_TRY(SN_CU(err, MemsetD8Async, next, 0, sizeof fault, NULL));
    SN_TRY(sn_schedule_launch(schedule, NULL, err));
    SN_TRY(SN_CU(err, MemcpyDtoHAsync, fault, next, sizeof fault, NULL));
    SN_TRY(SN_CU(err, StreamSynchronize, NULL));
    return fault[0] ? sn_plan_fault(engine->plan, fault[0], fault[1], err) : SN_OK;
}

static sn_status make(sn_bound *bound, sn_engine *engine, sn_block *scratch, sn_arena *arena,
                      sn_error *err)
{
    const sn_plan *plan = engine->plan;
    sn_point point = {.count = plan->axes.count};
    sn_schedule schedule;

    for (size_t i = 0; i < point.count; i++)
        point.axes[i] = (sn_binding){plan->axes.items[i].name, plan->axes.items[i].min};
    SN_TRY(sn_schedule_make(&schedule, arena, plan, &plan->prepare, &point, engine->device.card.sms,
                            err));
    SN_TRY(sn_variant_steps(&schedule, engine->variants, engine, err));
    SN_TRY(sn_device_alloc(&bound->made, &engine->device, sn_ports_bytes(&plan->prepare.outputs),
                           "the weights", err));
    SN_TRY(sn_device_alloc(scratch, &engine->device, schedule.scratch + SN_DEVICE_ALIGNMENT,
                           "laying out the weights", err));
    return run(&schedule, bound, engine, scratch, arena, err);
}

sn_status sn_weights_prepare(sn_bound *bound, sn_engine *engine, sn_error *err)
{
    sn_block passing = {0}, scratch = {0};
    sn_arena arena = {0};
    sn_status st;

    if (!engine->plan->prepare.outputs.count)
        return SN_OK;
    if (!(st = sn_weights_upload(&passing, bound, engine, true, err)))
        st = make(bound, engine, &scratch, &arena, err);
    sn_device_free(&engine->device, &scratch);
    sn_device_free(&engine->device, &passing);
    sn_arena_free(&arena);
    return st;
}
