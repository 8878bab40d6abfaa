#include "runtime/plan/schedule.h"

#include <limits.h>
#include <string.h>

#include "runtime/base/expr.h"
#include "runtime/device/device.h"

/* What a kernel gets for one argument. A tensor map lies apart, where it can be aligned. */
typedef struct sn_operand {
    union {
        int32_t i32;
        int64_t i64;
        float f32;
        void *pointer;
    } value;
    uint64_t *dims, *strides;
} sn_operand;

typedef struct map_storage {
    sn_cu_map map;
    uint64_t dims[SN_MAX_MAP_RANK], strides[SN_MAX_MAP_RANK];
} map_storage;

static sn_point with_sms(const sn_point *point, int sms)
{
    sn_point all = *point;

    all.axes[all.count++] = (sn_binding){"sms", sms};
    return all;
}

static sn_status evaluate(int64_t *out, const char *text, const sn_point *point, int64_t min,
                          int64_t max, sn_error *err)
{
    SN_TRY(sn_expr_eval(out, text, point->axes, point->count, err));
    if (*out < min || *out > max)
        return sn_fail(err, SN_ERR_UNSUPPORTED, "%s comes to %lld, outside %lld to %lld", text,
                       (long long)*out, (long long)min, (long long)max);
    return SN_OK;
}

sn_status sn_routine_scratch(size_t *out, size_t *offsets, const sn_routine *routine,
                             const sn_point *point, int sms, sn_error *err)
{
    sn_point all = with_sms(point, sms);
    int64_t size;

    *out = 0;
    for (size_t i = 0; i < routine->slots.count; i++) {
        SN_TRY(evaluate(&size, routine->slots.items[i], &all, 0, INT64_C(1) << 46, err));
        if (offsets)
            offsets[i] = *out;
        *out += sn_device_align((size_t)size);
    }
    return SN_OK;
}

static sn_status make_map(sn_operand *operand, void **argument, sn_arena *arena,
                          const sn_argument *arg, const sn_point *point, sn_error *err)
{
    char *room = sn_arena_alloc(arena, sizeof(map_storage) + alignof(map_storage), 1);
    map_storage *storage;
    int64_t value;

    if (!room)
        return sn_fail_memory(err);
    storage = (map_storage *)(room + -(uintptr_t)room % alignof(map_storage));
    *argument = &storage->map;
    operand->dims = storage->dims;
    operand->strides = storage->strides;
    for (uint32_t i = 0; i < arg->rank; i++) {
        SN_TRY(evaluate(&value, arg->dims[i], point, 1, INT64_C(1) << 32, err));
        storage->dims[i] = (uint64_t)value;
    }
    for (uint32_t i = 0; i + 1 < arg->rank; i++) {
        SN_TRY(evaluate(&value, arg->strides[i], point, 0, (INT64_C(1) << 40) - 1, err));
        storage->strides[i] = (uint64_t)value;
    }
    return SN_OK;
}

static sn_status make_operand(sn_operand *operand, void **argument, sn_arena *arena,
                              const sn_argument *arg, const sn_point *point, sn_error *err)
{
    int64_t value;

    *argument = &operand->value;
    switch (arg->kind) {
    case SN_ARGUMENT_I32:
        SN_TRY(evaluate(&value, arg->expression, point, INT32_MIN, INT32_MAX, err));
        operand->value.i32 = (int32_t)value;
        return SN_OK;
    case SN_ARGUMENT_I64:
        return evaluate(&operand->value.i64, arg->expression, point, INT64_MIN, INT64_MAX, err);
    case SN_ARGUMENT_F32:
        operand->value.f32 = arg->number;
        return SN_OK;
    case SN_ARGUMENT_MAP:
        return make_map(operand, argument, arena, arg, point, err);
    default:
        return SN_OK;
    }
}

static sn_status add_step(sn_schedule *schedule, sn_arena *arena, const sn_plan *plan,
                          const sn_launch *launch, const sn_point *point, sn_error *err)
{
    const sn_plan_kernel *kernel =
        launch->library ? &(sn_plan_kernel){0} : &plan->kernels[launch->kernel];
    /* The first never starts early, as what comes before it may be writing the weights. */
    bool follows =
        schedule->step_count && !schedule->steps[schedule->step_count - 1].launch->library;
    sn_step step = {launch, {.shared = kernel->shared}, .overlap = kernel->overlap && follows};
    int64_t value;

    SN_TRY(sn_expr_eval(&value, launch->when, point->axes, point->count, err));
    if (!value)
        return SN_OK;
    for (int i = 0; !launch->library && i < 3; i++) {
        SN_TRY(evaluate(&value, launch->grid[i], point, 0, i ? UINT16_MAX : INT32_MAX, err));
        if (!value)
            return SN_OK;
        step.call.grid[i] = (unsigned)value;
        step.call.block[i] = kernel->block[i];
    }
    step.operands = SN_NEW(arena, sn_operand, launch->argument_count + 1);
    step.call.arguments = SN_NEW(arena, void *, launch->argument_count + 1);
    if (!step.operands || !step.call.arguments)
        return sn_fail_memory(err);
    for (size_t i = 0; i < launch->argument_count; i++)
        SN_TRY(make_operand(&step.operands[i], &step.call.arguments[i], arena,
                            &launch->arguments[i], point, err));
    schedule->steps[schedule->step_count++] = step;
    return SN_OK;
}

static sn_status blame(sn_status st, const sn_launch *launch, sn_error *err)
{
    if (st)
        sn_error_prefix(err, "launch %s", launch->name);
    return st;
}

sn_status sn_schedule_make(sn_schedule *out, sn_arena *arena, const sn_plan *plan,
                           const sn_routine *routine, const sn_point *point, int sms, sn_error *err)
{
    sn_point all = with_sms(point, sms);

    *out = (sn_schedule){.routine = routine,
                         .steps = SN_NEW(arena, sn_step, routine->launch_count + 1),
                         .offsets = SN_NEW(arena, size_t, routine->slots.count + 1),
                         .bound = SN_NEW(arena, void *, routine->first[SN_BUFFER_KINDS])};
    if (!out->steps || !out->offsets || !out->bound)
        return sn_fail_memory(err);
    SN_TRY(sn_routine_scratch(&out->scratch, out->offsets, routine, point, sms, err));
    for (size_t i = 0; i < routine->launch_count; i++)
        SN_TRY(blame(add_step(out, arena, plan, &routine->launches[i], &all, err),
                     &routine->launches[i], err));
    return SN_OK;
}

static sn_status encode(sn_cu_map *map, const sn_argument *arg, const sn_operand *operand,
                        sn_error *err)
{
    static const int types[] = {SN_CU_MAP_U8, SN_CU_MAP_U16, SN_CU_MAP_U32, SN_CU_MAP_U64};
    static const uint32_t every[SN_MAX_MAP_RANK] = {1, 1, 1, 1, 1};
    int swizzle = arg->swizzle ? __builtin_ctz(arg->swizzle) - 4 : 0; /* 32 bytes is 1 */

    if (*arg->steps)
        return SN_CU(err, TensorMapEncodeIm2col, map, types[__builtin_ctz(arg->element)], arg->rank,
                     operand->value.pointer, operand->dims, operand->strides, arg->corners,
                     arg->corners + 2, arg->box[0], arg->box[1],
                     (uint32_t[]){1, arg->steps[0], arg->steps[1], 1}, 0, swizzle,
                     SN_CU_MAP_L2_128B, 0);
    return SN_CU(err, TensorMapEncodeTiled, map, types[__builtin_ctz(arg->element)], arg->rank,
                 operand->value.pointer, operand->dims, operand->strides, arg->box, every, 0,
                 swizzle, SN_CU_MAP_L2_128B, 0);
}

static sn_product product_of(const sn_step *step)
{
    const sn_operand *o = step->operands;

    return (sn_product){step->launch->dtype, o[0].value.pointer, o[1].value.pointer,
                        o[2].value.pointer,  o[3].value.pointer, o[4].value.i64,
                        o[5].value.i64,      o[6].value.i64,     o[7].value.i64};
}

/* A call of the library is a child graph. This adds it to `graph`, or else renews it in `exec`. */
static sn_status set_child(sn_step *step, sn_cu_graph *graph, sn_cu_exec *exec, sn_error *err)
{
    sn_product product = product_of(step);
    sn_cu_graph *child;
    sn_status st = sn_cublas_capture(&child, step->cublas, &product, err);

    if (!st)
        st = graph ? SN_CU(err, GraphAddChildGraphNode, &step->node, graph, NULL, 0, child)
                   : SN_CU(err, GraphExecChildGraphNodeSetParams, exec, step->node, child);
    if (child)
        sn_cu.GraphDestroy(child);
    return st;
}

static sn_status bind_step(const sn_schedule *schedule, sn_step *step, void *const *addresses,
                           sn_error *err)
{
    bool changed = false;

    for (size_t i = 0; i < step->launch->argument_count; i++) {
        const sn_argument *arg = &step->launch->arguments[i];

        if (arg->kind < SN_ARGUMENT_POINTER ||
            addresses[arg->buffer] == schedule->bound[arg->buffer])
            continue;
        changed = true;
        step->operands[i].value.pointer = addresses[arg->buffer];
        if (arg->kind == SN_ARGUMENT_MAP)
            SN_TRY(encode(step->call.arguments[i], arg, &step->operands[i], err));
    }
    if (!changed || !schedule->replay.exec)
        return SN_OK;
    if (step->cublas)
        return set_child(step, NULL, schedule->replay.exec, err);
    return SN_CU(err, GraphExecKernelNodeSetParams, schedule->replay.exec, step->node, &step->call);
}

sn_status sn_schedule_bind(sn_schedule *schedule, void *const *addresses, sn_error *err)
{
    size_t size = schedule->routine->first[SN_BUFFER_KINDS] * sizeof *addresses;
    sn_status st = SN_OK;

    if (!memcmp(schedule->bound, addresses, size))
        return SN_OK;
    for (size_t i = 0; !st && i < schedule->step_count; i++)
        st = blame(bind_step(schedule, &schedule->steps[i], addresses, err),
                   schedule->steps[i].launch, err);
    /* After a failure the steps hold a mixture, so the next bind must touch them all. */
    if (st)
        memset(schedule->bound, 0, size);
    else
        memcpy(schedule->bound, addresses, size);
    return st;
}

static sn_status launch_step(const sn_step *step, sn_cu_stream *stream, sn_error *err)
{
    sn_cu_launch_attribute early = {SN_CU_LAUNCH_PROGRAMMATIC, {.allowed = 1}};
    sn_cu_launch launch = {.shared = step->call.shared,
                           .stream = stream,
                           .attributes = &early,
                           .attribute_count = step->overlap};

    if (step->cublas) {
        sn_product product = product_of(step);

        return sn_cublas_multiply(step->cublas, &product, stream, err);
    }
    memcpy(launch.grid, step->call.grid, sizeof launch.grid);
    memcpy(launch.block, step->call.block, sizeof launch.block);
    return SN_CU(err, LaunchKernelEx, &launch, step->call.function, step->call.arguments, NULL);
}

sn_status sn_schedule_launch(const sn_schedule *schedule, sn_cu_stream *stream, sn_error *err)
{
    for (const sn_step *step = schedule->steps; step < schedule->steps + schedule->step_count;
         step++)
        SN_TRY(blame(launch_step(step, stream, err), step->launch, err));
    return SN_OK;
}

static sn_status add_node(sn_cu_graph *graph, sn_step *step, const sn_step *before, sn_error *err)
{
    static const sn_cu_edge early = {SN_CU_PORT_PROGRAMMATIC, 0, SN_CU_EDGE_PROGRAMMATIC};

    SN_TRY(step->cublas ? set_child(step, graph, NULL, err)
                        : SN_CU(err, GraphAddKernelNode, &step->node, graph, NULL, 0, &step->call));
    if (!before)
        return SN_OK;
    return SN_CU(err, GraphAddDependencies, graph, &before->node, &step->node,
                 step->overlap ? &early : NULL, 1);
}

sn_status sn_replay_make(sn_replay *out, sn_step *steps, size_t count, sn_cu_stream *stream,
                         sn_error *err)
{
    sn_status st;

    *out = (sn_replay){0};
    st = SN_CU(err, GraphCreate, &out->graph, 0);
    for (size_t i = 0; !st && i < count; i++)
        st = blame(add_node(out->graph, &steps[i], i ? &steps[i - 1] : NULL, err), steps[i].launch,
                   err);
    if (!st)
        st = SN_CU(err, GraphInstantiateWithFlags, &out->exec, out->graph, 0);
    if (!st)
        st = SN_CU(err, GraphUpload, out->exec, stream);
    if (st)
        sn_replay_free(out);
    return st;
}

void sn_replay_free(sn_replay *replay)
{
    if (replay->exec)
        sn_cu.GraphExecDestroy(replay->exec);
    if (replay->graph)
        sn_cu.GraphDestroy(replay->graph);
    *replay = (sn_replay){0};
}
