/* The row ops that only choose which element is read. */
#include <inttypes.h>
#include <string.h>

#include "builders/compiler/row_op.h"
#include "builders/compiler/unit.h"
#include "runtime/graph/op.h"

/* Row programs work in f32 throughout, so only a store rounds. */
static const char *write_same(sn_row_writer *w, const sn_use *use)
{
    return sn_row_input(w, use, 0);
}

static const char *integer_same(sn_row_writer *w, const sn_use *use)
{
    return sn_row_integer(w, use->node->inputs[0], sn_row_op_reads(use, 0));
}

sn_place sn_row_reads_broadcast(const sn_use *use, size_t at)
{
    const sn_value *out = use->node->outputs[0], *x = use->node->inputs[at];
    sn_place place = use->place;

    for (int i = 0, j = x->rank - out->rank; i < out->rank; i++, j++)
        if (j < 0 || (x->shape[j].value == 1 && strcmp(x->shape[j].text, out->shape[i].text) != 0))
            place =
                sn_place_drop(use->arena, place, sn_size_span(use->arena, out, i + 1, out->rank),
                              sn_size_span(use->arena, out, i, i + 1));
    return place;
}

/* `along` has the outermost first. */
static sn_place joined(sn_arena *arena, const sn_place *along, int count)
{
    sn_place place = {0};

    while (count--)
        place = sn_place_join(arena, place, along[count]);
    return place;
}

static sn_place shifted(const sn_use *use, size_t at, const char *by)
{
    const sn_value *out = use->node->outputs[0];
    int axis = (int)sn_node_number(use->node, "axis");

    return sn_place_shift(use->arena, use->place,
                          sn_size_span(use->arena, out, axis + 1, out->rank),
                          sn_size_span(use->arena, out, axis, axis + 1), by,
                          sn_size_span(use->arena, use->node->inputs[at], axis, axis + 1));
}

static sn_place reads_slice(const sn_use *use, size_t at)
{
    const char *start = sn_node_text(use->node, "start");
    int axis = (int)sn_node_number(use->node, "axis"),
        step = (int)sn_node_number(use->node, "step");
    const sn_value *x = use->node->inputs[at];
    sn_place along[SN_MAX_RANK];

    if (step == 1)
        return shifted(use, at, start);
    sn_place_split(along, use->arena, use->place, use->node->outputs[0]);
    along[axis] = sn_place_stray(
        use->arena,
        sn_arena_printf(use->arena, "%s * %d + @{%s}", sn_place_index(use->arena, along[axis]),
                        step, start),
        sn_size_span(use->arena, x, axis, axis + 1), sn_place_gait(along[axis]) == SN_STILL);
    return joined(use->arena, along, x->rank);
}

static sn_place reads_concat(const sn_use *use, size_t at)
{
    int axis = (int)sn_node_number(use->node, "axis");
    const char *by = "0";

    for (size_t i = 0; i < at; i++)
        by = sn_arena_printf(use->arena, "%s-(%s)", by, use->node->inputs[i]->shape[axis].text);
    return shifted(use, at, by);
}

/* Each input is computed at every column, and the one whose place is in range is taken. */
static const char *write_concat(sn_row_writer *w, const sn_use *use)
{
    const char *chosen = sn_row_input(w, use, 0);

    for (size_t i = 1; i < use->node->input_count; i++)
        chosen =
            sn_row_each(w, "%s ? %s[i] : %s[i]", sn_place_guard(w->arena, reads_concat(use, i)),
                        sn_row_input(w, use, i), chosen);
    return chosen;
}

static const char *integer_concat(sn_row_writer *w, const sn_use *use)
{
    const char *chosen = integer_same(w, use);

    for (size_t i = 1; i < use->node->input_count; i++) {
        sn_place place = reads_concat(use, i);

        chosen = sn_arena_printf(w->arena, "(%s ? %s : %s)", sn_place_guard(w->arena, place),
                                 sn_row_integer(w, use->node->inputs[i], place), chosen);
    }
    return chosen;
}

static sn_place reads_transpose(const sn_use *use, size_t at)
{
    sn_place along[SN_MAX_RANK], before[SN_MAX_RANK];
    int rank = use->node->inputs[at]->rank;

    sn_place_split(along, use->arena, use->place, use->node->outputs[0]);
    for (int i = 0; i < rank; i++)
        before[sn_node_item(use->node, "order", i)] = along[i];
    return joined(use->arena, before, rank);
}

static sn_place reads_windows(const sn_use *use, size_t at)
{
    sn_window w = sn_node_window(use->node, NULL);
    sn_arena *arena = use->arena;
    sn_place along[SN_MAX_RANK];

    sn_place_split(along, arena, use->place, use->node->outputs[0]);
    for (int i = 0; i < 2; i++) {
        sn_place tap =
            (i ? sn_place_inner : sn_place_outer)(arena, along[3], sn_size_of(w.size[1]));

        along[1 + i] = sn_place_stray(
            arena,
            sn_arena_printf(arena, "%s * %" PRId64 " + %s * %" PRId64 " - %" PRId64,
                            sn_place_index(arena, along[1 + i]), w.stride[i],
                            sn_place_index(arena, tap), w.dilation[i], w.before[i]),
            sn_size_span(arena, use->node->inputs[at], 1 + i, 2 + i),
            sn_place_gait(along[1 + i]) == SN_STILL && sn_place_gait(tap) == SN_STILL);
    }
    along[3] = along[4];
    return joined(arena, along, 4);
}

/* The image is stored, and a load outside it gives 0. */
static const char *write_windows(sn_row_writer *w, const sn_use *use)
{
    double fill = sn_node_number(use->node, "fill");
    const char *x = sn_row_input(w, use, 0);

    return fill == 0
               ? x
               : sn_row_each(w, "%s ? %s[i] : %s", sn_place_guard(w->arena, reads_windows(use, 0)),
                             x, sn_float_code(w->arena, fill));
}

const sn_row_op sn_row_views[] = {
    {"cast", SN_FUSE_FREELY, 0, NULL, write_same},
    {"broadcast", SN_FUSE_FREELY, 0, sn_row_reads_broadcast, write_same, integer_same},
    {"slice", SN_FUSE_FREELY, 0, reads_slice, write_same, integer_same},
    {"concat", SN_FUSE_FREELY, 0, reads_concat, write_concat, integer_concat},
    {"transpose", SN_FUSE_FREELY, 0, reads_transpose, write_same, integer_same},
    {"windows", SN_FUSE_FREELY, 1, reads_windows, write_windows},
    {0},
};
