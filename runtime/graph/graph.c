#include "runtime/graph/graph.h"

#include <string.h>

#include "runtime/base/dtype.h"
#include "runtime/base/expr.h"

/*
 * Claims about ranged axes are tried at the corners of the range and at scattered points within.
 * Extents are polynomials or monotone in practice, for which that is as good as a proof.
 */
enum { CORNER_AXES = 4, CORNERS = 1 << CORNER_AXES, SAMPLES = 2 * CORNERS };

static int sample_count(const sn_graph *graph)
{
    for (size_t i = 0; i < graph->axis_count; i++)
        if (graph->axes[i].min != graph->axes[i].max)
            return SAMPLES;
    return 1;
}

static sn_status eval_at(int64_t *out, const sn_graph *graph, const char *text, int sample,
                         sn_error *err)
{
    sn_binding point[SN_MAX_AXES];
    uint64_t random = (uint64_t)sample;

    for (size_t i = 0, ranged = 0; i < graph->axis_count; i++) {
        const sn_axis *axis = &graph->axes[i];
        int64_t span = axis->max - axis->min;

        random = (random + 1) * 0x9e3779b97f4a7c15;
        random ^= random >> 29;
        point[i] = (sn_binding){axis->name, axis->min};
        if (sample >= CORNERS)
            point[i].value += (int64_t)(random % ((uint64_t)span + 1));
        else if (span)
            point[i].value += (sample >> (ranged++ % CORNER_AXES) & 1) * span;
    }
    return sn_expr_eval(out, text, point, graph->axis_count, err);
}

sn_status sn_graph_function(const sn_function **out, const sn_graph *graph, const char *name,
                            sn_error *err)
{
    for (size_t i = 0; i < graph->function_count; i++)
        if (!name || !strcmp(graph->functions[i].name, name)) {
            *out = &graph->functions[i];
            return SN_OK;
        }
    sn_error_set(err, SN_ERR_NOT_FOUND, "there is no function \"%s\"", name ? name : "");
    for (size_t i = 0; i < graph->function_count; i++)
        sn_error_append(err, "%s%s", i ? ", " : "; the graph has ", graph->functions[i].name);
    return SN_ERR_NOT_FOUND;
}

bool sn_graph_allows(const sn_graph *graph, sn_dtype dtype)
{
    return dtype == graph->dtype || dtype == SN_F32 || dtype == SN_I64;
}

sn_status sn_graph_eval_largest(int64_t *out, const sn_graph *graph, const char *text,
                                sn_error *err)
{
    sn_binding largest[SN_MAX_AXES];

    for (size_t i = 0; i < graph->axis_count; i++)
        largest[i] = (sn_binding){graph->axes[i].name, graph->axes[i].max};
    return sn_expr_eval(out, text, largest, graph->axis_count, err);
}

bool sn_graph_holds(const sn_graph *graph, const char *condition)
{
    int64_t truth;

    for (int i = sample_count(graph); i--;)
        if (eval_at(&truth, graph, condition, i, NULL) || !truth)
            return false;
    return true;
}

sn_status sn_dim_make(sn_dim *out, sn_arena *arena, const sn_graph *graph, const char *text,
                      sn_error *err)
{
    int64_t value;
    bool plain = !sn_expr_eval(&value, text, NULL, 0, NULL);

    if (strlen(text) > SN_MAX_EXPRESSION)
        return sn_fail(err, SN_ERR_INVALID, "an extent has over %d characters", SN_MAX_EXPRESSION);
    for (int i = 0; i < (plain ? 1 : sample_count(graph)); i++) {
        SN_TRY(eval_at(&value, graph, text, i, err));
        if (value < 1)
            return sn_fail(err, SN_ERR_INVALID, "the extent \"%s\" comes to %lld, which is below 1",
                           text, (long long)value);
        out->value = !i || value == out->value ? value : -1;
    }
    out->text = plain ? sn_arena_printf(arena, "%lld", (long long)value) : text;
    return out->text ? SN_OK : sn_fail_memory(err);
}

bool sn_dim_equal(const sn_graph *graph, sn_dim a, sn_dim b)
{
    int64_t x, y;

    if (a.value >= 0 && b.value >= 0)
        return a.value == b.value;
    for (int i = strcmp(a.text, b.text) ? sample_count(graph) : 0; i--;)
        if (eval_at(&x, graph, a.text, i, NULL) || eval_at(&y, graph, b.text, i, NULL) || x != y)
            return false;
    return true;
}

const char *sn_dim_operand(sn_arena *arena, const char *text)
{
    bool simple = !text[sn_expr_name_length(text)] || !text[strspn(text, "0123456789")];

    return simple ? text : sn_arena_printf(arena, "(%s)", text);
}

sn_dim sn_dim_product(sn_arena *arena, const sn_dim *dims, int count)
{
    sn_dim product = {"", 1};
    int64_t number = 1, larger;

    for (int i = 0; i < count && product.text; i++) {
        const char *factor = dims[i].text;

        if (product.value < 0 || dims[i].value < 0 ||
            __builtin_mul_overflow(product.value, dims[i].value, &product.value))
            product.value = -1;
        if (!factor[strspn(factor, "0123456789")] &&
            !__builtin_mul_overflow(number, dims[i].value, &larger))
            number = larger;
        else if (strpbrk(factor, "+-/%<>=&|") && !(factor = sn_dim_operand(arena, factor)))
            product.text = NULL;
        else
            product.text =
                sn_arena_printf(arena, "%s%s%s", product.text, *product.text ? "*" : "", factor);
    }
    if (product.text && (number != 1 || !*product.text))
        product.text = sn_arena_printf(arena, "%s%s%lld", product.text, *product.text ? "*" : "",
                                       (long long)number);
    return product;
}

bool sn_value_shapes_equal(const sn_graph *graph, const sn_value *a, const sn_value *b)
{
    bool same = a->rank == b->rank;

    for (int i = 0; same && i < a->rank; i++)
        same = sn_dim_equal(graph, a->shape[i], b->shape[i]);
    return same;
}

sn_tensor sn_value_tensor(const sn_value *value)
{
    sn_tensor tensor = {value->name, value->dtype, value->rank};

    for (int i = 0; i < value->rank; i++)
        tensor.shape[i] = value->shape[i].value;
    return tensor;
}

void sn_error_append_value(sn_error *err, const sn_value *value)
{
    sn_error_append(err, "%s, %s [", value->name, sn_dtype_name(value->dtype));
    for (int i = 0; i < value->rank; i++)
        sn_error_append(err, "%s%s", i ? ", " : "", value->shape[i].text);
    sn_error_append(err, "]");
}
