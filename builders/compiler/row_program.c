#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "builders/compiler/row_op.h"
#include "builders/compiler/unit.h"
#include "runtime/base/dtype.h"
#include "runtime/graph/op.h"

static const char *const patterns[] = {"SPLAT", "VECTOR", "GATHER"};

static const char *new_name(sn_row_writer *w)
{
    return sn_arena_printf(w->arena, "v%d", w->names++);
}

const char *sn_row_each(sn_row_writer *w, const char *format, ...)
{
    const char *name = new_name(w);
    va_list args;

    va_start(args, format);
    sn_buf_printf(&w->finish,
                  "auto %s = each(f, [&](int i, u32 row, u32 column) { return %s; });\n", name,
                  sn_arena_vprintf(w->arena, format, args));
    va_end(args);
    return name;
}

const char *sn_row_all(sn_row_writer *w, const char *format, ...)
{
    const char *name = new_name(w);
    va_list args;

    va_start(args, format);
    sn_buf_printf(&w->finish, "auto %s = %s;\n", name, sn_arena_vprintf(w->arena, format, args));
    va_end(args);
    return name;
}

/* Declares an operand, which `call` fetches with a function of the row and the column. */
static const char *fetch(sn_row_writer *w, sn_buf *phase, const char *call, sn_dtype dtype,
                         sn_gait gait, const char *body)
{
    const char *name = new_name(w);
    int size = gait == SN_STILL ? 0 : (int)sn_dtype_size(dtype) / 2;

    w->part->operands += size;
    /* Any other word with "row" in it only makes the count of registers err on the safe side. */
    w->part->common += strstr(body, "row") ? 0 : size;
    sn_buf_printf(&w->members, "Loaded<%s, F> %s;\n", sn_dtype_code(dtype), name);
    sn_buf_printf(phase, "%s<%s>(%s, f, [&](u32 row, u32 column) { return %s; });\n", call,
                  patterns[gait], name, body);
    return sn_row_all(w, "%s.widen()", name);
}

const char *sn_row_load(sn_row_writer *w, sn_dtype dtype, const char *array, sn_place place,
                        bool early)
{
    return fetch(w, early ? &w->early : &w->late, "load", dtype, sn_place_gait(place),
                 sn_arena_printf(w->arena, "At<%s>{%s + %s, %s}", sn_dtype_code(dtype), array,
                                 sn_place_index(w->arena, place), sn_place_guard(w->arena, place)));
}

const char *sn_row_scaled(sn_row_writer *w, const char *values, double scale)
{
    return scale != 0 ? sn_row_each(w, "%s[i] * %s", values, sn_float_code(w->arena, scale))
                      : values;
}

const char *sn_row_read(sn_row_writer *w, const sn_buffer *buffer, sn_place place, bool early)
{
    return sn_row_scaled(
        w, sn_row_load(w, buffer->value->dtype, sn_buffer_code(w->arena, buffer), place, early),
        buffer->scale);
}

const char *sn_row_fault(sn_row_writer *w, const char *message)
{
    sn_words *faults = w->l->faults;
    size_t number = 0;

    while (number < faults->count && strcmp(faults->items[number], message) != 0)
        number++;
    if (number == faults->count)
        sn_words_add(faults, w->arena, message);
    return sn_arena_printf(w->arena, "%s, @{%zu}", sn_buffer_code(w->arena, w->l->fault), number);
}

const char *sn_row_floats(sn_row_writer *w, const char *integer, sn_gait gait)
{
    return fetch(w, &w->late, "compute", SN_F32, gait,
                 sn_arena_printf(w->arena, "(float)%s", integer));
}

/* The buffer to read a value from; NULL if this program computes it. */
static const sn_buffer *source_of(const sn_row_writer *w, const sn_value *value)
{
    return value == w->part->root ? w->part->from : sn_lowering_buffer(w->l, value);
}

const char *sn_row_integer(sn_row_writer *w, const sn_value *value, sn_place place)
{
    const sn_buffer *buffer = source_of(w, value = sn_value_base(value));

    if (!buffer)
        return sn_row_op_find(value->producer)
            ->integer(w, &(sn_use){w->arena, value->producer, place});
    return sn_arena_printf(w->arena, "(%s ? %s[%s] : 0)", sn_place_guard(w->arena, place),
                           sn_buffer_code(w->arena, buffer), sn_place_index(w->arena, place));
}

static const char *write_values(sn_row_writer *w, const sn_value *value, sn_place place)
{
    const sn_buffer *buffer = source_of(w, value);

    if (value->dtype == SN_I64)
        return sn_row_floats(w, sn_row_integer(w, value, place), sn_place_gait(place));
    if (buffer)
        return sn_row_read(w, buffer, place, value->kind == SN_VALUE_WEIGHT);
    return sn_row_op_find(value->producer)->write(w, &(sn_use){w->arena, value->producer, place});
}

const char *sn_row_values(sn_row_writer *w, const sn_value *value, sn_place place)
{
    const sn_value *base = sn_value_base(value);
    const char *key = sn_arena_printf(w->arena, "%zu %s", base->id, sn_place_key(w->arena, place));
    const char *name = sn_map_get(&w->known, key);

    if (!name) {
        name = write_values(w, base, place);
        *sn_map_slot(&w->known, w->arena, key) = (void *)name;
    }
    return name;
}

static void write_check(sn_row_writer *w)
{
    const sn_part *part = w->part;
    const char *remedy =
        part->to->scale != 0 ? "raise its scale, or " : "name it in the manifest's \"scales\", or ";
    const char *message = sn_arena_printf(
        w->arena, "%s reached {}, which fp16 cannot hold; %sbuild it in bf16",
        sn_site_name(w->arena, part->root->name), strcmp(part->to->kind, "slot") ? "" : remedy);

    sn_buf_printf(&w->finish, "check_range(most, %s);\n", sn_row_fault(w, message));
}

static void write_store(sn_row_writer *w)
{
    const sn_part *part = w->part;
    const char *to = sn_buffer_code(w->arena, part->to), *values;
    const char *row = sn_arena_printf(w->arena, "%s + (u64)f.row * %" PRId64, to, part->width);

    if (part->root->dtype == SN_I64) {
        sn_buf_printf(&w->finish,
                      "store_integers(%s, f, [&](u32 row, u32 column) { return %s; });\n", row,
                      sn_row_integer(w, part->root, part->home));
        return;
    }
    values = sn_row_scaled(w, sn_row_values(w, part->root, part->home),
                           part->to->scale != 0 ? 1 / part->to->scale : 0);
    if (part->root->dtype == SN_U8)
        sn_buf_printf(&w->finish, "store_fp8<%" PRId64 ", %d>(%s, @{%s}, f, %s);\n", part->width,
                      sn_fp8_block(part->root), to, sn_size_text(w->arena, part->rows), values);
    else /* Only a product is held to both ends of fp16's range, as a mask lies far below. */
        sn_buf_printf(&w->finish, "float most = store<%s, %d>(%s, f, %s);\n",
                      part->width % 8 ? "GATHER" : "VECTOR", part->product_count > 0, row, values);
    if (part->root->dtype == SN_F16 && !part->from)
        write_check(w);
}

void sn_row_programs_write(const sn_lowering *l, sn_job *job)
{
    for (size_t i = 0; i < job->part_count; i++) {
        sn_row_writer w = {l, l->arena, job->parts[i], (int)i};
        sn_buf *texts[] = {&w.tables, &w.members, &w.early, &w.late, &w.finish};

        write_store(&w);
        w.part->code = sn_arena_printf(
            l->arena,
            "%sstruct Part%zu {\nstatic constexpr int WIDTH = %" PRId64 ";\n"
            "template <class F> struct Row {\n%s"
            "SN_DEVICE void fetch_weights(const F &f, const Args &args) {\n%s}\n"
            "SN_DEVICE void fetch(const F &f, const Args &args) {\n%s}\n"
            "SN_DEVICE void finish(const F &f, const Args &args, const Values<F> &first, "
            "const Values<F> &second) {\n%s}\n};\n};\n",
            sn_buf_text(&w.tables), i, w.part->width, sn_buf_text(&w.members),
            sn_buf_text(&w.early), sn_buf_text(&w.late), sn_buf_text(&w.finish));
        for (size_t j = 0; j < SN_COUNT(texts); j++)
            sn_buf_free(texts[j]);
    }
}
