/* Checking a call, and choosing its package. */
#include <string.h>
#include <sys/param.h>

#include "runtime/base/dtype.h"
#include "runtime/base/expr.h"
#include "runtime/engine/context.h"

sn_status sn_course_make(sn_course *out, sn_arena *arena, const sn_plan *plan, sn_error *err)
{
    size_t most = 0;

    for (size_t i = 0; i < plan->routine_count; i++)
        most = MAX(most, plan->routines[i].inputs.count + plan->routines[i].outputs.count);
    return SN_ALLOCATE(out->slots, arena, most, err);
}

static void lay_out(sn_course *course, const sn_plan *plan)
{
    const sn_routine *routine = &plan->routines[course->function];

    course->input_count = routine->inputs.count;
    course->count = routine->inputs.count + routine->outputs.count;
    for (size_t i = 0; i < course->count; i++) {
        course->slots[i].port = i < course->input_count
                                    ? &routine->inputs.items[i]
                                    : &routine->outputs.items[i - course->input_count];
        course->slots[i].given = NULL;
    }
}

static sn_status measure(sn_course *course, sn_error *err)
{
    const sn_pick *pick = &course->pick;

    course->staging = 0;
    for (sn_slot *slot = course->slots; slot < course->slots + course->count; slot++) {
        SN_TRY(sn_port_tensor(&slot->asked, slot->port, &pick->asked, err));
        slot->run = slot->asked;
        if (pick->rung == SN_RUNG_PADDED)
            SN_TRY(sn_port_tensor(&slot->run, slot->port, &pick->run, err));
        slot->run.on_device = true;
        slot->offset = course->staging;
        course->staging += sn_device_align(sn_tensor_bytes(&slot->run));
    }
    return SN_OK;
}

sn_status sn_course_shape(sn_course *course, sn_engine *engine, sn_variant *variant, sn_error *err)
{
    lay_out(course, engine->plan);
    SN_TRY(sn_variant_load(course->variant = variant, engine, err));
    return measure(course, err);
}

static sn_status match(sn_slot *slots, size_t count, const sn_tensor *given, const char *kind,
                       const sn_device *device, sn_error *err)
{
    sn_slot *slot = slots;

    SN_TRY(sn_tensor_check(given, device, err));
    while (slot < slots + count && strcmp(slot->port->name, given->name) != 0)
        slot++;
    if (slot == slots + count) {
        sn_error_set(err, SN_ERR_INVALID, "there is no %s \"%s\"", kind, given->name);
        for (size_t i = 0; i < count; i++)
            sn_error_append(err, "%s%s", i ? ", " : "; there is ", slots[i].port->name);
        return SN_ERR_INVALID;
    }
    if (slot->given)
        return sn_fail(err, SN_ERR_INVALID, "the %s %s is given twice", kind, given->name);
    slot->given = given;
    return SN_OK;
}

static sn_status refuse_slot(const sn_slot *slot, bool sized, sn_error *err)
{
    sn_error_set(err, SN_ERR_INVALID, "%s is %s ", slot->port->name,
                 sn_dtype_name(slot->given->dtype));
    sn_error_append_shape(err, slot->given);
    sn_error_append(err, "%s, but must be ", slot->given->on_device ? " on the card" : "");
    sn_error_append_port(err, slot->port);
    if (sized && !sn_tensor_same_shape(slot->given, &slot->asked)) {
        sn_error_append(err, ", which here is ");
        sn_error_append_shape(err, &slot->asked);
    }
    return SN_ERR_INVALID;
}

/* An axis that shows only in an extent such as "2*half" takes the least value that reaches the
 * size. */
static void solve(sn_binding *axis, const sn_slot *slot)
{
    for (int i = 0; slot->given && axis->value == SN_ANY_SIZE && i < slot->port->rank; i++) {
        const sn_extent *extent = &slot->port->shape[i];
        int64_t low = 1, high = INT32_MAX, size;

        if (extent->number >= 0 ||
            sn_expr_eval(&size, extent->text, &(sn_binding){axis->name, low}, 1, NULL))
            continue;
        while (low < high) {
            sn_binding middle = {axis->name, (low + high) / 2};

            if (sn_expr_eval(&size, extent->text, &middle, 1, NULL) ||
                size >= slot->given->shape[i])
                high = middle.value;
            else
                low = middle.value + 1;
        }
        axis->value = low;
    }
}

static sn_status read_request(sn_point *request, const sn_course *course, const sn_call *call,
                              sn_error *err)
{
    SN_TRY(sn_ladder_bind(request, call->axes, call->axis_count, err));
    for (const sn_slot *slot = course->slots; slot < course->slots + course->input_count; slot++) {
        if (!slot->given && !slot->port->optional)
            return sn_fail(err, SN_ERR_INVALID, "the input %s is missing", slot->port->name);
        if (slot->given && slot->given->rank != slot->port->rank)
            return refuse_slot(slot, false, err);
        for (int i = 0; slot->given && i < slot->port->rank; i++) {
            int axis = slot->port->shape[i].axis;

            if (axis >= 0 && request->axes[axis].value == SN_ANY_SIZE)
                request->axes[axis].value = slot->given->shape[i];
        }
    }
    for (size_t i = 0; i < request->count; i++)
        for (size_t j = 0; j < course->input_count; j++)
            solve(&request->axes[i], &course->slots[j]);
    return SN_OK;
}

static sn_status choose(sn_context *context, const sn_point *request, sn_error *err)
{
    sn_engine *engine = context->engine;
    sn_course *course = &context->course;
    sn_variant *variant;

    SN_TRY(sn_ladder_pick(&course->pick, &engine->catalogue, request, engine->rigid, err));
    variant = context->forced ? context->forced : &engine->variants[course->pick.offer];
    if (variant != course->variant)
        SN_TRY(sn_variant_load(variant, engine, err));
    course->variant = variant;
    return measure(course, err);
}

sn_status sn_course_plan(sn_context *context, const sn_call *call, bool outputs, sn_error *err)
{
    const sn_engine *engine = context->engine;
    const sn_device *device = outputs ? &engine->device : NULL;
    sn_point request = sn_ladder_request(&engine->catalogue);
    sn_course *course = &context->course;

    SN_TRY(sn_engine_function(&course->function, engine, call->function, err));
    lay_out(course, engine->plan);
    for (size_t i = 0; i < call->input_count; i++)
        SN_TRY(match(course->slots, course->input_count, &call->inputs[i], "input", device, err));
    for (size_t i = 0; outputs && i < call->output_count; i++)
        SN_TRY(match(course->slots + course->input_count, course->count - course->input_count,
                     &call->outputs[i], "output", device, err));
    SN_TRY(read_request(&request, course, call, err));
    SN_TRY(choose(context, &request, err));
    for (const sn_slot *slot = course->slots; slot < course->slots + course->count; slot++)
        if (slot->given && (!sn_tensor_same_shape(slot->given, &slot->asked) ||
                            (slot->given->on_device && slot->given->dtype != slot->port->dtype)))
            return refuse_slot(slot, true, err);
    return SN_OK;
}
