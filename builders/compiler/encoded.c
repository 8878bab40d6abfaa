/*
 * Weights that stay encoded on the card. Each is expanded into scratch memory just before its
 * product, so only one launch's weights are ever whole.
 */
#include "builders/compiler/job.h"
#include "builders/compiler/passes.h"

typedef struct use {
    bool other;             /* of a weight or a slice: something but a product reads it */
    const sn_node *first;   /* of an x: its first product */
    const sn_node *sibling; /* of a product's result: the next product of the same x */
    const sn_value *weight; /* of a product's result: its weight, once that is expanded */
} use;

static bool is_rows(const sn_node *node)
{
    return sn_node_is(node, "slice") && sn_node_number(node, "axis") == 0;
}

/* What a weight, or some rows of one, is cut from. */
static const sn_value *whole_of(const sn_value *value)
{
    return is_rows(value->producer) ? value->producer->inputs[0] : value;
}

static void note_use(const sn_value *x, const sn_node *reader, size_t at, void *uses)
{
    bool product = sn_node_is(reader, "linear") && at == 1;

    ((use *)uses)[whole_of(x)->id].other |= !product && !(is_rows(reader) && !x->producer);
}

static void link_siblings(use *uses, const sn_function *function)
{
    for (size_t i = function->node_count; i--;) {
        const sn_node *node = function->nodes[i];
        use *x = sn_node_is(node, "linear") ? &uses[sn_value_base(node->inputs[0])->id] : NULL;

        if (x) {
            uses[node->outputs[0]->id].sibling = x->first;
            x->first = node;
        }
    }
}

static const sn_value *expand(sn_redraft *r, const use *uses, const sn_value *weight)
{
    const sn_value *whole = whole_of(weight), *expanded;

    if (whole->kind != SN_VALUE_WEIGHT || uses[whole->id].other || whole->shape[1].value % 32)
        return NULL;
    r->name = whole->name;
    expanded = SN_PLAIN(r, "expand", r->copies[whole->id]);
    if (whole == weight)
        return expanded;
    sn_redraft_node(r, weight->producer, &expanded);
    return r->copies[weight->id];
}

/* Products of one x share a launch only if all their weights are made before the first. */
static const sn_value *respell(sn_redraft *r, const sn_node *node, const sn_value *const *in,
                               void *user)
{
    use *uses = user, *own = &uses[node->outputs[0]->id];
    const sn_node *next = node;

    if (!sn_node_is(node, "linear"))
        return NULL;
    for (int i = 0; next && i < SN_MAX_PARTS && (i || !own->weight); i++) {
        use *its = &uses[next->outputs[0]->id];

        its->weight = its->weight ? its->weight : expand(r, uses, next->inputs[1]);
        next = its->sibling;
    }
    r->name = node->outputs[0]->name;
    return own->weight ? SN_PLAIN(r, "linear", in[0], own->weight, in[2]) : NULL;
}

sn_status sn_expand_weights(const sn_graph **graph, sn_arena *arena, sn_error *err)
{
    use *uses = SN_NEW(arena, use, (*graph)->value_count);

    sn_each_reading(*graph, note_use, uses);
    for (size_t i = 0; i < (*graph)->function_count; i++) {
        for (size_t j = 0; j < (*graph)->value_count; j++)
            uses[j].first = NULL;
        link_siblings(uses, &(*graph)->functions[i]);
    }
    return sn_redraft_each(graph, arena, respell, uses, err);
}
