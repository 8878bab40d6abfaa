/* Constant folding. A package holds no weights, so what is folded is computed when they are bound.
 */
#include "builders/compiler/job.h"
#include "builders/compiler/passes.h"
#include "runtime/base/expr.h"

enum { VARIES = 1, WEIGHED = 2 };

typedef struct hoisting {
    sn_redraft r;
    sn_arena *arena;
    unsigned *traits;        /* by value id: whether it depends on a call, and on a weight */
    const sn_value **made;   /* by value id: the weight that stands for it */
    const sn_value **wanted; /* in the order of those weights */
    size_t wanted_count;
    bool preparing;
} hoisting;

static bool names_axis(const char *expression)
{
    int64_t value;

    return expression && sn_expr_eval(&value, expression, NULL, 0, NULL);
}

static unsigned traits_of(const hoisting *h, const sn_value *value)
{
    const sn_node *node = value->producer;
    unsigned traits = 0;

    if (!node)
        return value->kind == SN_VALUE_WEIGHT ? WEIGHED : VARIES;
    for (size_t i = 0; i < node->input_count; i++)
        traits |= node->inputs[i] ? h->traits[node->inputs[i]->id] : 0;
    for (int i = 0; !(traits & VARIES) && i < value->rank; i++)
        traits |= names_axis(value->shape[i].text);
    /* A weight has no room for the scales of e4m3 in blocks. */
    traits |= sn_node_number(node, "block") > 0 || sn_node_number(node, "narrow") == 1;
    return traits | sn_node_is(node, "cuda") | sn_node_is(node, "expand") |
           names_axis(sn_node_text(node, "start"));
}

/* A view costs its reader nothing, unless that needs it stored, as a GEMM does its weight. */
static bool is_worth_making(const sn_value *value, bool stored)
{
    static const char *views[] = {"reshape", "slice", "broadcast", "cast"};

    return value->dtype != SN_I64 && sn_value_base(value)->producer &&
           (stored || !sn_words_has((sn_words){views, SN_COUNT(views)}, value->producer->op->name));
}

static void copy_node(hoisting *h, const sn_node *node);

static const sn_value *take(hoisting *h, const sn_value *value, bool stored)
{
    const sn_value **made = &h->made[value->id];

    if (h->preparing || h->traits[value->id] != WEIGHED || !is_worth_making(value, stored)) {
        if (!h->r.copies[value->id] && !h->r.status)
            copy_node(h, value->producer);
        return h->r.copies[value->id];
    }
    if (!*made && !h->r.status) {
        sn_value weight = *value;

        weight.kind = SN_VALUE_WEIGHT, weight.producer = NULL, weight.name_count = 0;
        weight.name = sn_arena_printf(h->arena, "made from weights, %zu", h->wanted_count);
        h->r.status = sn_draft_value(made, &h->r.draft, &weight, h->r.err);
        *SN_PUSH(h->arena, h->wanted, h->wanted_count) = value;
    }
    return *made;
}

static void copy_node(hoisting *h, const sn_node *node)
{
    const sn_value **inputs = SN_NEW(h->arena, const sn_value *, node->input_count);

    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            inputs[i] = take(h, node->inputs[i], i == 1 && sn_node_is(node, "linear"));
    sn_redraft_node(&h->r, node, inputs);
}

/* What varies is copied in its order, and the rest only when something takes it. */
static void copy_function(hoisting *h, const sn_function *function)
{
    sn_redraft_function(&h->r, function);
    for (size_t i = 0; i < function->node_count; i++)
        if (h->traits[function->nodes[i]->outputs[0]->id] != WEIGHED)
            copy_node(h, function->nodes[i]);
    for (size_t i = 0; i < function->output_count + function->update_count; i++) {
        const sn_value *value = i < function->output_count
                                    ? function->outputs[i].value
                                    : function->updates[i - function->output_count].value;

        if (!h->r.copies[value->id] && !h->r.status)
            copy_node(h, value->producer);
    }
    sn_redraft_results(&h->r, function);
}

sn_status sn_hoist(const sn_graph **graph, bool *prepares, sn_arena *arena, sn_error *err)
{
    const sn_graph *from = *graph;
    hoisting h = {.arena = arena,
                  SN_NEW(arena, unsigned, from->value_count),
                  SN_NEW(arena, const sn_value *, from->value_count)};

    *prepares = false;
    for (size_t i = 0; i < from->value_count; i++) {
        h.traits[i] = traits_of(&h, from->values[i]);
        *prepares |= h.traits[i] == WEIGHED && is_worth_making(from->values[i], true);
    }
    if (!*prepares)
        return SN_OK;
    sn_redraft_begin(&h.r, from, arena, err);
    for (size_t i = 0; i < from->function_count; i++)
        copy_function(&h, &from->functions[i]);
    if (!(*prepares = h.wanted_count))
        return h.r.status;
    h.preparing = true;
    for (size_t i = 0; i < from->value_count; i++)
        h.r.copies[i] = from->values[i]->producer ? NULL : h.r.copies[i];
    sn_redraft_function(&h.r, &(sn_function){"prepare"});
    for (size_t i = 0; i < h.wanted_count; i++) {
        const sn_value *value = take(&h, h.wanted[i], false);

        if (!h.r.status)
            h.r.status = sn_draft_output(&h.r.draft, h.made[h.wanted[i]->id]->name, value, err);
    }
    return sn_redraft_finish(graph, &h.r);
}
