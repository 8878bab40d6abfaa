/* Scratch memory by lifetime. */
#include <string.h>

#include "builders/compiler/job.h"
#include "runtime/base/dtype.h"

typedef struct slot {
    sn_size bytes;
    const sn_buffer *holder;
} slot;

static bool is_scratch(const sn_buffer *buffer)
{
    return !strcmp(buffer->kind, "slot");
}

/*
 * Only sizes with the same axes share a slot, as only then is one the larger at every shape. The
 * best is the smallest that is large enough, or else the largest.
 */
static slot *best_free(sn_arena *arena, slot *slots, size_t count, sn_size bytes, size_t now)
{
    slot *best = NULL;
    sn_size ratio;

    for (slot *s = slots; s < slots + count; s++)
        if (s->holder->last_reader->order < now && s->bytes.terms.count == bytes.terms.count &&
            sn_size_divide(&ratio, arena, s->bytes, (sn_size){1, bytes.terms}) &&
            (!best ||
             (best->bytes.number < bytes.number
                  ? s->bytes.number > best->bytes.number
                  : s->bytes.number >= bytes.number && s->bytes.number < best->bytes.number)))
            best = s;
    return best;
}

void sn_assign_slots(sn_lowering *l)
{
    slot *slots = NULL;
    size_t count = 0;

    for (size_t i = 0; i < l->job_count; i++) {
        for (size_t j = 0; j < l->jobs[i]->write_count; j++)
            l->jobs[i]->writes[j]->last_reader = l->jobs[i];
        for (size_t j = 0; j < l->jobs[i]->read_count; j++)
            l->jobs[i]->reads[j]->last_reader = l->jobs[i];
    }
    for (size_t i = 0; i < l->job_count; i++)
        for (size_t j = 0; j < l->jobs[i]->write_count; j++) {
            sn_buffer *buffer = l->jobs[i]->writes[j];
            sn_size bytes = sn_size_span(l->arena, buffer->value, 0, buffer->value->rank);
            slot *s;

            if (!is_scratch(buffer))
                continue;
            /* Bytes are e4m3, which is followed by an f32 for each block. */
            bytes.number = buffer->value->dtype == SN_U8
                               ? bytes.number + bytes.number / SN_FP8_BLOCK * 4
                               : bytes.number * (int64_t)sn_dtype_size(buffer->value->dtype);
            if (!(s = best_free(l->arena, slots, count, bytes, i)))
                s = SN_PUSH(l->arena, slots, count);
            *s = (slot){bytes.number > s->bytes.number ? bytes : s->bytes, buffer};
            buffer->index = (size_t)(s - slots);
        }
    for (size_t i = 0; i < count; i++)
        sn_words_add(&l->slots, l->arena, sn_size_text(l->arena, slots[i].bytes));
}

const sn_buffer *sn_spare_slot(sn_lowering *l, size_t which, const sn_value *value,
                               const char *bytes)
{
    struct sn_spare *spare = &l->spares[which];

    if (!spare->buffer) {
        spare->buffer = SN_NEW(l->arena, sn_buffer, 1);
        *spare->buffer = (sn_buffer){"slot", l->slots.count, l->buffer_count, value};
        *SN_PUSH(l->arena, l->buffers, l->buffer_count) = spare->buffer;
        sn_words_add(&l->slots, l->arena, "0");
    }
    if (!sn_words_has(spare->sizes, bytes)) {
        const char **size = &l->slots.items[spare->buffer->index];

        *size = sn_arena_printf(l->arena, "max(%s,%s)", *size, bytes);
        sn_words_add(&spare->sizes, l->arena, bytes);
    }
    return spare->buffer;
}
