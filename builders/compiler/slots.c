/* Scratch memory by lifetime. */
#include <string.h>
#include <sys/param.h>

#include "builders/compiler/kind.h"
#include "runtime/base/dtype.h"

/* A small buffer does not take a slot so many times its size, which a large one may soon need. */
enum { MOST_WASTE = 4 };

typedef struct slot {
    sn_size *sizes; /* it is the largest of these; no two have the same axes */
    size_t size_count;
    double top; /* that, with every axis at its most */
    const sn_buffer *holder;
} slot;

/* A row of e4m3 with scales has a fixed width, and an f32 more for each block. */
static sn_size bytes_of(sn_arena *arena, const sn_value *value)
{
    int block = sn_fp8_block(value), last = value->rank - 1;
    sn_size bytes = sn_size_span(arena, value, 0, block ? last : value->rank);

    bytes.number *= block ? value->shape[last].value / block * (block + 4)
                          : (int64_t)sn_dtype_size(value->dtype);
    return bytes;
}

static double top_of(const sn_lowering *l, sn_size bytes)
{
    int64_t top;

    return sn_graph_eval_largest(&top, l->graph, sn_size_text(l->arena, bytes), NULL) ? 1
                                                                                      : (double)top;
}

/* The smallest that is large enough, or else the largest. */
static slot *best_free(slot *slots, size_t count, double top, size_t now)
{
    slot *best = NULL;

    for (slot *s = slots; s < slots + count; s++)
        if (s->holder->last_reader->order < now && s->top <= MOST_WASTE * top &&
            (!best || (best->top < top ? s->top > best->top : s->top >= top && s->top < best->top)))
            best = s;
    return best;
}

static void grow(slot *s, sn_arena *arena, sn_size bytes)
{
    sn_size ratio;

    for (sn_size *own = s->sizes; own < s->sizes + s->size_count; own++)
        if (own->terms.count == bytes.terms.count &&
            sn_size_divide(&ratio, arena, *own, (sn_size){1, bytes.terms})) {
            own->number = MAX(own->number, bytes.number);
            return;
        }
    *SN_PUSH(arena, s->sizes, s->size_count) = bytes;
}

static const char *text_of(sn_arena *arena, const sn_size *sizes, size_t count)
{
    return count == 1 ? sn_size_text(arena, *sizes)
                      : sn_arena_printf(arena, "max(%s,%s)", text_of(arena, sizes, count / 2),
                                        text_of(arena, sizes + count / 2, count - count / 2));
}

static void note_last_readers(const sn_lowering *l)
{
    for (size_t i = 0; i < l->job_count; i++) {
        for (size_t j = 0; j < l->jobs[i]->write_count; j++)
            l->jobs[i]->writes[j]->last_reader = l->jobs[i];
        for (size_t j = 0; j < l->jobs[i]->read_count; j++)
            l->jobs[i]->reads[j]->last_reader = l->jobs[i];
    }
}

void sn_assign_slots(sn_lowering *l)
{
    slot *slots = NULL;
    size_t count = 0;

    note_last_readers(l);
    for (size_t i = 0; i < l->job_count; i++)
        for (size_t j = 0; j < l->jobs[i]->write_count; j++) {
            sn_buffer *buffer = l->jobs[i]->writes[j];
            sn_size bytes = bytes_of(l->arena, buffer->value);
            double top = top_of(l, bytes);
            slot *s;

            if (strcmp(buffer->kind, "slot") != 0)
                continue;
            if (!(s = best_free(slots, count, top, i)))
                s = SN_PUSH(l->arena, slots, count);
            grow(s, l->arena, bytes);
            s->top = MAX(s->top, top);
            s->holder = buffer;
            buffer->index = (size_t)(s - slots);
        }
    for (size_t i = 0; i < count; i++)
        sn_words_add(&l->slots, l->arena, text_of(l->arena, slots[i].sizes, slots[i].size_count));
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
