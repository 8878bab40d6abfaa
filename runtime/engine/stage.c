/* Tensors that kernels cannot use where they lie go through the context's staging block. */
#include "runtime/base/dtype.h"
#include "runtime/device/copy.h"
#include "runtime/engine/context.h"

enum { REMEMBERED = 64 };

static bool overlap(const sn_tensor *a, const sn_tensor *b)
{
    const char *x = a->data, *y = b->data;

    return b->on_device && x < y + sn_tensor_bytes(b) && y < x + sn_tensor_bytes(a);
}

/* An output that shares memory with an input, or with state, could be written while that is still
 * read. */
static bool can_stay(const sn_context *context, const sn_slot *slot)
{
    const sn_course *course = &context->course;
    const sn_tensor *given = slot->given;

    if (!given || !given->on_device || (uintptr_t)given->data % SN_POINTER_ALIGNMENT ||
        !sn_tensor_same_shape(given, &slot->run))
        return false;
    if (slot < course->slots + course->input_count)
        return !context->state.size ||
               !overlap(
                   given,
                   &(sn_tensor){
                       NULL, SN_U8, 1, {(int64_t)context->state.size}, context->state.data, true});
    for (const sn_slot *other = course->slots; other < slot; other++)
        if (other->given && overlap(given, other->given))
            return false;
    return true;
}

static sn_status host_room(sn_tensor *first, sn_tensor *second, sn_context *context, sn_error *err)
{
    size_t offset = sn_device_align(sn_tensor_bytes(first)),
           size = offset + (second ? sn_tensor_bytes(second) : 0);
    char *larger = size > context->host_size ? sn_realloc(context->host, size) : context->host;

    if (!larger)
        return sn_fail_memory(err);
    if (size > context->host_size)
        context->host = larger, context->host_size = size;
    first->data = larger, first->on_device = false;
    if (second)
        second->data = larger + offset, second->on_device = false;
    return SN_OK;
}

static sn_status convert(const sn_tensor *to, const sn_tensor *from, sn_error *err)
{
    sn_status st =
        sn_dtype_convert(to->data, to->dtype, from->data, from->dtype, sn_tensor_count(to), err);

    if (st)
        sn_error_prefix(err, "%s", from->name);
    return st;
}

/* It is converted and padded on the host, so that one copy takes it to the card. */
static sn_status stage_from_host(sn_context *context, const sn_slot *slot, sn_error *err)
{
    bool padded = !sn_tensor_same_shape(&slot->asked, &slot->run);
    sn_tensor plain = slot->asked, whole = slot->run;

    if (slot->given && slot->given->dtype == plain.dtype && !padded)
        return sn_copy(&slot->run, slot->given, context->stream, err);
    SN_TRY(host_room(&plain, padded ? &whole : NULL, context, err));
    SN_TRY(slot->given ? convert(&plain, slot->given, err)
                       : sn_fill(&plain, slot->port->fill, NULL, err));
    if (padded) {
        SN_TRY(sn_fill(&whole, slot->port->pad_fill, NULL, err));
        SN_TRY(sn_copy(&whole, &plain, NULL, err));
    }
    return sn_copy(&slot->run, padded ? &whole : &plain, context->stream, err);
}

static sn_status stage_input(sn_context *context, const sn_slot *slot, sn_error *err)
{
    if (!slot->given || !slot->given->on_device)
        return stage_from_host(context, slot, err);
    if (!sn_tensor_same_shape(&slot->asked, &slot->run))
        SN_TRY(sn_fill(&slot->run, slot->port->pad_fill, context->stream, err));
    return sn_copy(&slot->run, slot->given, context->stream, err);
}

sn_status sn_stage_inputs(sn_context *context, const sn_ready *ready, sn_error *err)
{
    sn_course *course = &context->course;
    size_t end = 0;
    uint64_t filled;

    for (sn_slot *slot = course->slots; slot < course->slots + course->count; slot++)
        if ((slot->staged = !can_stay(context, slot)))
            end = slot->offset + sn_device_align(sn_tensor_bytes(&slot->run));
    SN_TRY(sn_context_grow(&context->staging, context, end, err));
    filled =
        context->filled_for == ready && sn_point_equal(&context->filled_at, &course->pick.asked)
            ? context->filled
            : 0;
    context->filled_for = ready;
    context->filled_at = course->pick.asked;
    context->filled = 0;
    for (size_t i = 0; i < course->count; i++) {
        sn_slot *slot = &course->slots[i];
        uint64_t bit = i < REMEMBERED && !slot->given ? UINT64_C(1) << i : 0;

        slot->run.data =
            slot->staged || !slot->given ? context->staging.data + slot->offset : slot->given->data;
        if (i < course->input_count && slot->staged && !(filled & bit))
            SN_TRY(stage_input(context, slot, err));
        context->filled |= bit;
    }
    return SN_OK;
}

sn_status sn_stage_outputs(bool *waited, sn_context *context, sn_error *err)
{
    const sn_course *course = &context->course;

    *waited = false;
    for (const sn_slot *slot = course->slots + course->input_count;
         slot < course->slots + course->count; slot++) {
        sn_tensor plain = slot->asked;

        if (!slot->given || !slot->staged)
            continue;
        *waited |= !slot->given->on_device;
        if (slot->given->dtype == plain.dtype) {
            SN_TRY(sn_copy(slot->given, &slot->run, context->stream, err));
            continue;
        }
        SN_TRY(host_room(&plain, NULL, context, err));
        SN_TRY(sn_copy(&plain, &slot->run, context->stream, err));
        SN_TRY(SN_CU(err, StreamSynchronize, context->stream));
        SN_TRY(convert(slot->given, &plain, err));
    }
    return SN_OK;
}
