#include "builders/compiler/row_op.h"

#include <inttypes.h>
#include <string.h>

#include "builders/compiler/kind.h"
#include "runtime/graph/op.h"

const char *sn_row_input(sn_row_writer *w, const sn_use *use, size_t at)
{
    return sn_row_values(w, use->node->inputs[at], sn_row_op_reads(use, at));
}

static int64_t width_of(const sn_use *use)
{
    const sn_value *out = use->node->outputs[0];

    return out->shape[out->rank - 1].value;
}

/* The result's last dimension, and the dimensions before it. */
static sn_size last_extent(const sn_use *use)
{
    const sn_value *out = use->node->outputs[0];

    return sn_size_span(use->arena, out, out->rank - 1, out->rank);
}

static sn_place column_of(const sn_use *use)
{
    return sn_place_inner(use->arena, use->place, last_extent(use));
}

static sn_place row_of(const sn_use *use)
{
    return sn_place_outer(use->arena, use->place, last_extent(use));
}

/* Arithmetic */

static const char *write_arithmetic(sn_row_writer *w, const sn_use *use)
{
    const sn_op *op = use->node->op;
    const char *list = "", *name = sn_arena_printf(w->arena, "op_%s_%d", op->name, w->number);
    void **defined = sn_map_slot(&w->known, w->arena, name);

    if (!*defined)
        sn_buf_printf(&w->tables,
                      "SN_DEVICE float %s(float a, float b = 0, float c = 0) { return %s; }\n",
                      name, op->cuda);
    *defined = (void *)name;
    for (size_t i = 0; i < use->node->input_count; i++)
        list = sn_arena_printf(w->arena, "%s%s%s[i]", list, i ? ", " : "", sn_row_input(w, use, i));
    return sn_row_each(w, "%s(%s)", name, list);
}

static const char *integer_truncated(sn_row_writer *w, const sn_use *use)
{
    return sn_arena_printf(w->arena, "(i64)%s",
                           sn_row_integer(w, use->node->inputs[0], use->place));
}

static const char *write_exact(sn_row_writer *w, const sn_use *use)
{
    const char *name = sn_site_name(w->arena, use->node->outputs[0]->name);

    return sn_row_each(
        w, "checked_exact(%s[i], f.holds(i) && %s, %s)", sn_row_input(w, use, 0),
        sn_place_guard(w->arena, use->place),
        sn_row_fault(w, sn_arena_printf(w->arena, "%s reached {}, " SN_INEXACT, name)));
}

static const char *write_constant(sn_row_writer *w, const sn_use *use)
{
    return sn_row_each(w, "%s", sn_float_code(w->arena, sn_node_number(use->node, "value")));
}

static const char *integer_arange(sn_row_writer *w, const sn_use *use)
{
    /* An index that strays becomes 0, as a load's value would, so that it reports no fault. */
    return sn_arena_printf(w->arena, "(%s ? (i64)%s : 0)", sn_place_guard(w->arena, use->place),
                           sn_place_index(w->arena, use->place));
}

/* Tables and products */

static sn_place reads_embedding(const sn_use *use, size_t at)
{
    (void)at;
    return row_of(use);
}

static const char *bad_row(sn_row_writer *w, const sn_value *table, const sn_value *ids)
{
    return table->shape[0].value < 0
               ? sn_arena_printf(w->arena, "%s holds {}, outside the table's rows", ids->name)
               : sn_arena_printf(w->arena, "%s holds {}, outside the table's rows 0 to %" PRId64,
                                 ids->name, table->shape[0].value - 1);
}

static const char *write_embedding(sn_row_writer *w, const sn_use *use)
{
    const sn_value *table = use->node->inputs[0], *ids = use->node->inputs[1];
    sn_size rows = sn_size_span(w->arena, table, 0, 1);
    sn_gait gait = sn_place_gait(row_of(use)) == SN_STILL ? SN_STILL : SN_WILD;
    const char *id = sn_arena_printf(w->arena, "%s, %s", sn_row_integer(w, ids, row_of(use)),
                                     sn_size_code(w->arena, rows));
    const char *row = sn_arena_printf(w->arena, "checked_row(%s, %s)", id,
                                      sn_row_fault(w, bad_row(w, table, ids)));
    const char *poison = sn_row_floats(w, sn_arena_printf(w->arena, "row_poison(%s)", id), gait);

    /* A table of one row would lose its digit, and with it the check. */
    rows.number += sn_size_is(rows, 1);
    return sn_row_each(w, "%s[i] + %s[i]", poison,
                       sn_row_read(w, sn_lowering_buffer(w->l, table),
                                   sn_place_under(w->arena, column_of(use), row, rows, gait),
                                   false));
}

/* The first input is read in place, and the others have one value for each column. */
static sn_place reads_columns(const sn_use *use, size_t at)
{
    return at ? column_of(use) : use->place;
}

static const char *write_linear(sn_row_writer *w, const sn_use *use)
{
    const char *sums = use->node == w->part->products[0] ? "first" : "second";

    for (size_t i = 0; i < 2; i++) {
        const sn_buffer *buffer =
            sn_lowering_buffer(w->l, i ? use->node->inputs[1] : sn_gemm_source(use->node));

        sums = sn_row_scaled(w, sums, buffer->scale);
    }
    if (use->node->input_count > 3)
        sums = sn_row_each(w, "%s[i] * %s[i]", sums, sn_row_input(w, use, 3));
    return use->node->inputs[2] ? sn_row_each(w, "%s[i] + %s[i]", sums, sn_row_input(w, use, 2))
                                : sums;
}

static const char *write_expand(sn_row_writer *w, const sn_use *use)
{
    const sn_value *weight = use->node->inputs[0];

    w->part->operands++;
    return sn_row_all(
        w, "expanded<%" PRId64 ">(f, %s, @{%s}, [&](u32 row, u32 column) { return %s; })",
        width_of(use), sn_value_code(w->l, weight), weight->shape[0].text,
        sn_place_index(w->arena, use->place));
}

/* Its store does the rest. */
static const char *write_narrow(sn_row_writer *w, const sn_use *use)
{
    return sn_row_input(w, use, 0);
}

/* Norms and rotations */

bool sn_row_op_nests(const sn_use *use)
{
    int64_t width = width_of(use);

    return width >= 8 && width <= SN_MAX_SPAN && !(width & (width - 1)) &&
           sn_place_aligns(use->arena, use->place, width);
}

static const char *write_norm(sn_row_writer *w, const sn_use *use)
{
    const sn_node *node = use->node;
    bool centred = sn_node_is(node, "layer_norm");
    const char *x =
        sn_row_all(w, "normalise<%" PRId64 ", %d>(f, %s, %s)", width_of(use), centred,
                   sn_row_input(w, use, 0), sn_float_code(w->arena, sn_node_number(node, "eps")));

    if (node->inputs[1])
        x = sn_row_each(w, "%s[i] * %s[i]", x, sn_row_input(w, use, 1));
    if (centred && node->inputs[2])
        x = sn_row_each(w, "%s[i] + %s[i]", x, sn_row_input(w, use, 2));
    return x;
}

static sn_place reads_rope(const sn_use *use, size_t at)
{
    const sn_value *x = use->node->inputs[0], *positions = use->node->inputs[1];
    sn_place token;

    if (!at)
        return use->place;
    token = sn_place_outer(use->arena, use->place, sn_size_span(use->arena, x, 2, 4));
    if (positions->rank == 2 &&
        (positions->shape->value != 1 || !strcmp(positions->shape->text, x->shape->text)))
        return token;
    return sn_place_inner(use->arena, token, sn_size_span(use->arena, x, 1, 2));
}

static sn_place reads_rotate(const sn_use *use, size_t at)
{
    const sn_value *x = use->node->inputs[0];
    sn_place token = sn_place_outer(use->arena, use->place, sn_size_span(use->arena, x, 2, 4));

    return at ? sn_place_join(use->arena, column_of(use),
                              sn_place_inner(use->arena, token, sn_size_span(use->arena, x, 1, 2)))
              : use->place;
}

/* Each column's angle per position. A pair's columns are `distance` apart. */
static const char *frequencies(sn_row_writer *w, const sn_use *use, int64_t distance)
{
    int64_t width = width_of(use), count = distance == 1 ? width : distance;
    const char *name = sn_arena_printf(w->arena, "frequencies_%d_%d", w->number, w->names++);

    sn_buf_printf(&w->tables, "__device__ const __align__(16) float %s[] = {", name);
    for (int64_t j = 0; j < count; j++)
        sn_buf_printf(&w->tables, "%af,",
                      (double)sn_rope_frequency(sn_node_number(use->node, "theta"), width,
                                                distance == 1 ? j / 2 : j));
    sn_buf_printf(&w->tables, "};\n");
    return sn_row_load(w, SN_F32, name, sn_place_inner(w->arena, use->place, sn_size_of(count)),
                       true);
}

/* The text of the `i`th column's angle. */
static const char *angle_of(sn_row_writer *w, const sn_use *use, int64_t distance)
{
    const char *position;
    sn_place at;

    if (use->node->inputs[1]->dtype == SN_F32)
        return sn_arena_printf(w->arena, "%s[i]", sn_row_input(w, use, 1));
    at = reads_rope(use, 1);
    position = sn_row_floats(w, sn_row_integer(w, use->node->inputs[1], at), sn_place_gait(at));
    return sn_arena_printf(w->arena, "%s[i] * %s[i]", position, frequencies(w, use, distance));
}

static const char *write_rope(sn_row_writer *w, const sn_use *use)
{
    const sn_node *node = use->node;
    int64_t distance = strcmp(sn_node_text(node, "pairing"), "halves") ? 1 : width_of(use) / 2;
    sn_place pair = sn_place_inner(w->arena, use->place, sn_size_of(2 * distance));
    const char *column = sn_place_index(w->arena, pair), *x = sn_row_input(w, use, 0), *partner;
    const char *angle = angle_of(w, use, distance);

    if (sn_row_op_nests(use)) {
        partner = sn_row_all(w, "partners<%" PRId64 ">(%s)", distance, x);
    } else {
        sn_size both = sn_size_of(2 * distance);
        sn_place row = sn_place_outer(w->arena, use->place, both);
        const char *other = sn_arena_printf(w->arena, "((%s + %" PRId64 "u) %% %" PRId64 "u)",
                                            column, distance, both.number);

        partner = sn_row_values(
            w, node->inputs[0],
            sn_place_join(w->arena, sn_place_under(w->arena, (sn_place){0}, other, both, SN_WILD),
                          row));
    }
    return sn_row_each(w, "rotate(%s[i], %s[i], %s, %s >= %" PRId64 "u)", x, partner, angle, column,
                       distance);
}

static const sn_row_op arithmetic = {NULL, SN_FUSE_ONCE, 0, sn_row_reads_broadcast,
                                     write_arithmetic};

static const sn_row_op ops[] = {
    {"constant", SN_FUSE_FREELY, 0, NULL, write_constant},
    {"arange", SN_FUSE_FREELY, 0, NULL, NULL, integer_arange},
    {"integer", SN_FUSE_FREELY, 1, NULL, NULL, integer_truncated},
    {"exact", SN_FUSE_FREELY, 0, NULL, write_exact},
    {"embedding", SN_FUSE_ONCE, 1, reads_embedding, write_embedding},
    {"linear", SN_FUSE_PRODUCT, 3, reads_columns, write_linear},
    {"expand", SN_FUSE_FREELY, 1, NULL, write_expand},
    {"narrow", SN_FUSE_NARROWING, 0, NULL, write_narrow},
    {"layer_norm", SN_FUSE_NORM, 0, reads_columns, write_norm},
    {"rms_norm", SN_FUSE_NORM, 0, reads_columns, write_norm},
    {"rope", SN_FUSE_ROTATION, 0, reads_rope, write_rope},
    {"rotate", SN_FUSE_ROTATION, 2, reads_rotate, write_rope},
};

const sn_row_op *sn_row_op_find(const sn_node *node)
{
    for (size_t i = 0; i < SN_COUNT(ops); i++)
        if (!strcmp(ops[i].name, node->op->name))
            return &ops[i];
    for (const sn_row_op *view = sn_row_views; view->name; view++)
        if (!strcmp(view->name, node->op->name))
            return view;
    return node->op->cuda ? &arithmetic : NULL;
}

sn_place sn_row_op_reads(const sn_use *use, size_t at)
{
    const sn_row_op *op = sn_row_op_find(use->node);

    return op->reads ? op->reads(use, at) : use->place;
}
