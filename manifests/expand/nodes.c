/* A file's nodes: ops, calls of blocks, and groups. */
#include <string.h>

#include "manifests/expand/expander.h"
#include "runtime/base/suggest.h"
#include "runtime/base/words.h"
#include "runtime/graph/serial.h"

enum { MAX_DEPTH = 64 };

#define NODE_KEYS "about", "module", "when", "repeat", "index", "out", "stage"

typedef struct value_list {
    const sn_value **items;
    size_t count;
} value_list;

static void add_value(value_list *list, sn_arena *arena, const sn_value *value)
{
    *SN_PUSH(arena, list->items, list->count) = value;
}

/* {"NAME": SHAPE}, with an optional "when" and "dtype". */
static sn_status read_weight(const sn_value **out, const sn_frame *frame, const cJSON *entry)
{
    const sn_expander *x = frame->x;
    sn_value weight = {.kind = SN_VALUE_WEIGHT};
    const cJSON *shape = NULL;
    const char *name;
    size_t names = 0;
    bool wanted;

    for (const cJSON *item = entry->child; item; item = item->next)
        if (strcmp(item->string, "when") != 0 && strcmp(item->string, "dtype") != 0) {
            shape = item;
            names++;
        }
    if (names != 1)
        return sn_expand_fail(x, entry,
                              "a weight is one name with its shape, and perhaps \"when\" or "
                              "\"dtype\": {\"bias\": [\"width\"]}");
    SN_TRY(sn_frame_when(&wanted, frame, entry));
    if (!wanted)
        return SN_OK;
    SN_TRY(sn_frame_fill(&name, frame, shape->string, shape));
    SN_TRY(sn_frame_name(frame, &weight, sn_frame_path(frame, name)));
    SN_TRY(sn_frame_dtype(&weight.dtype, frame, sn_json_get(entry, "dtype")));
    SN_TRY(sn_frame_shape(&weight, frame, shape));
    return sn_expand_blame(x, shape, sn_draft_value(out, x->draft, &weight, x->err));
}

static sn_status read_constant(const sn_value **out, const sn_expander *x, const cJSON *item)
{
    cJSON *attributes = cJSON_CreateObject();
    const sn_node *node;

    SN_TRY(sn_json_own(x->arena, attributes, x->err));
    cJSON_AddNumberToObject(attributes, "value", item->valuedouble);
    SN_TRY(sn_expand_blame(
        x, item,
        sn_draft_node(&node, x->draft, sn_op_find("constant"), NULL, 0, attributes, x->err)));
    *out = *node->outputs;
    return SN_OK;
}

static sn_status read_inputs(value_list *out, const sn_frame *frame, const cJSON *entry)
{
    const cJSON *list;

    SN_TRY(sn_expand_list(&list, frame->x, entry, "in"));
    for (const cJSON *item = list->child; item; item = item->next) {
        const sn_value *value = NULL;

        if (cJSON_IsObject(item))
            SN_TRY(read_weight(&value, frame, item));
        else if (cJSON_IsNumber(item))
            SN_TRY(read_constant(&value, frame->x, item));
        else if (!cJSON_IsNull(item))
            SN_TRY(sn_frame_value(&value, frame, item));
        add_value(out, frame->x->arena, value);
    }
    return SN_OK;
}

/* A block sees the config, the axes and its own parameters, which the call gives under "with". */
static sn_status define_parameters(sn_frame *inner, const sn_frame *frame, const cJSON *block,
                                   const cJSON *entry)
{
    const sn_expander *x = frame->x;
    const cJSON *parameters, *given;
    sn_words names = {0};
    sn_term term;

    SN_TRY(sn_expand_list(&parameters, x, block, "parameters"));
    SN_TRY(sn_expand_object(&given, x, entry, "with"));
    for (const cJSON *item = parameters->child; item; item = item->next) {
        const char *name;

        SN_TRY(sn_json_string(&name, x->doc, item, NULL, x->err));
        if (!sn_json_get(given, name))
            return sn_expand_fail(x, entry, "the block %s needs \"%s\" under \"with\"",
                                  block->string, name);
        SN_TRY(sn_frame_term(&term, frame, sn_json_get(given, name)));
        sn_frame_define(inner, name, term);
        sn_words_add(&names, x->arena, name);
    }
    return sn_json_check_keys(x->doc, given, names.count ? names.items : &(const char *){NULL},
                              x->err);
}

static sn_status find_block(const cJSON **out, const sn_frame *frame, const cJSON *node)
{
    static const char *const keys[] = {"about", "inputs", "parameters", "nodes", "outputs", NULL};
    const sn_expander *x = frame->x;
    const cJSON *blocks;
    const char *name;

    SN_TRY(sn_frame_text(&name, frame, node));
    SN_TRY(sn_expand_object(&blocks, x, x->doc->root, "blocks"));
    if (!(*out = sn_json_get(blocks, name)))
        return sn_expand_fail(x, node, "there is no block \"%s\"", name);
    return sn_json_check_keys(x->doc, *out, keys, x->err);
}

/* Expands the block that the member `key` of `entry` names. */
static sn_status call_block(value_list *out, const sn_frame *frame, const cJSON *entry,
                            const char *key, value_list inputs)
{
    sn_expander *x = frame->x;
    sn_frame inner = {x, x->globals, frame->module, &(sn_map){0}, frame->depth};
    const cJSON *block, *list;
    size_t i = 0;

    SN_TRY(find_block(&block, frame, sn_json_get(entry, key)));
    SN_TRY(define_parameters(&inner, frame, block, entry));
    SN_TRY(sn_expand_list(&list, x, block, "inputs"));
    if ((size_t)cJSON_GetArraySize(list) != inputs.count)
        return sn_expand_fail(x, entry, "the block %s takes %d inputs, not %zu", block->string,
                              cJSON_GetArraySize(list), inputs.count);
    for (const cJSON *item = list->child; i < inputs.count; item = item->next) {
        const char *name;

        SN_TRY(sn_json_string(&name, x->doc, item, NULL, x->err));
        sn_frame_bind(&inner, name, inputs.items[i++]);
    }
    SN_TRY(sn_expand_nodes(&inner, block));
    SN_TRY(sn_json_array(&list, x->doc, block, "outputs", x->err));
    for (const cJSON *item = list->child; item; item = item->next)
        SN_TRY(sn_frame_value(SN_PUSH(x->arena, out->items, out->count), &inner, item));
    return SN_OK;
}

/* Drafts a whole graph of the block that is a `cuda` op's reference. */
static sn_status draft_reference(const sn_graph **out, const sn_frame *frame, const cJSON *entry,
                                 value_list given)
{
    const sn_expander *x = frame->x;
    value_list inputs = {0}, outputs = {0};

    SN_TRY(sn_draft_function(x->draft, "main", x->err));
    for (size_t i = 0; i < given.count; i++) {
        sn_value input = {.kind = SN_VALUE_INPUT, .name = sn_arena_printf(x->arena, "%zu", i)};

        if (!given.items[i])
            return sn_expand_fail(x, entry, "cuda lacks its input number %zu", i + 1);
        input.dtype = given.items[i]->dtype;
        input.rank = given.items[i]->rank;
        memcpy(input.shape, given.items[i]->shape, sizeof input.shape);
        SN_TRY(sn_draft_value(SN_PUSH(x->arena, inputs.items, inputs.count), x->draft, &input,
                              x->err));
    }
    SN_TRY(call_block(&outputs, frame, entry, "reference", inputs));
    if (x->draft->shared.count)
        return sn_expand_fail(x, entry, "a reference gets its weights as the op's inputs");
    for (size_t i = 0; i < outputs.count; i++)
        SN_TRY(sn_draft_output(x->draft, sn_arena_printf(x->arena, "%zu", i), outputs.items[i],
                               x->err));
    return sn_expand_blame(x, entry, sn_draft_finish(out, x->draft, x->err));
}

static sn_status add_reference(cJSON *attributes, const sn_frame *frame, const cJSON *entry,
                               value_list inputs)
{
    sn_expander *x = frame->x;
    sn_draft draft, *outer = x->draft;
    const sn_graph *graph = outer->graph;
    const cJSON *tree;
    sn_status st;

    SN_TRY(sn_draft_begin(&draft, x->arena, graph->dtype, graph->axes, graph->axis_count, x->err));
    x->draft = &draft;
    st = draft_reference(&graph, frame, entry, inputs);
    x->draft = outer;
    if (st || (st = sn_graph_to_json(&tree, x->arena, graph, x->err)))
        return st;
    cJSON_AddItemToObject(attributes, "reference", cJSON_Duplicate(tree, true));
    return SN_OK;
}

static sn_status find_op(const sn_op **out, const sn_frame *frame, const cJSON *entry)
{
    const sn_expander *x = frame->x;
    const char *keys[SN_MAX_ATTRIBUTES + 11] = {NODE_KEYS, "op", "in"}, **key = keys, *name;
    sn_words known = {0};

    SN_TRY(sn_frame_text(&name, frame, sn_json_get(entry, "op")));
    if (!(*out = sn_op_find(name))) {
        sn_status st = sn_expand_fail(x, sn_json_get(entry, "op"), "there is no op \"%s\"", name);

        for (const sn_op *const *op = sn_ops; *op; op++)
            sn_words_add(&known, x->arena, (*op)->name);
        sn_error_suggest(x->err, name, known.items);
        return st;
    }
    while (*key)
        key++;
    for (const sn_attribute *a = (*out)->attributes; a->name; a++) {
        *key++ = a->name;
        if (a->kind == SN_ATTRIBUTE_GRAPH)
            *key++ = "with";
    }
    return sn_json_check_keys(x->doc, entry, keys, x->err);
}

static sn_status expand_op(value_list *out, const sn_frame *frame, const cJSON *entry)
{
    const sn_expander *x = frame->x;
    value_list in = {0};
    const sn_node *node;
    cJSON *attributes;
    const sn_op *op;

    SN_TRY(find_op(&op, frame, entry));
    SN_TRY(read_inputs(&in, frame, entry));
    SN_TRY(sn_expand_attributes(&attributes, frame, entry, op));
    if (sn_json_get(entry, "reference"))
        SN_TRY(add_reference(attributes, frame, entry, in));
    SN_TRY(sn_expand_blame(
        x, entry, sn_draft_node(&node, x->draft, op, in.items, in.count, attributes, x->err)));
    *out = (value_list){node->outputs, node->output_count};
    return SN_OK;
}

static sn_status expand_call(value_list *out, const sn_frame *frame, const cJSON *entry)
{
    static const char *const keys[] = {NODE_KEYS, "call", "in", "with", NULL};
    value_list inputs = {0};

    SN_TRY(sn_json_check_keys(frame->x->doc, entry, keys, frame->x->err));
    SN_TRY(read_inputs(&inputs, frame, entry));
    return call_block(out, frame, entry, "call", inputs);
}

/* A group's "out" says which of the values that it made is its module's result. */
static sn_status expand_group(value_list *out, const sn_frame *frame, const cJSON *entry)
{
    static const char *const keys[] = {NODE_KEYS, "nodes", NULL};
    const sn_expander *x = frame->x;
    const cJSON *result = sn_json_get(entry, "out");

    SN_TRY(sn_json_check_keys(x->doc, entry, keys, x->err));
    SN_TRY(sn_expand_nodes(frame, entry));
    return result ? sn_frame_value(SN_PUSH(x->arena, out->items, out->count), frame, result)
                  : SN_OK;
}

static sn_status bind_results(const sn_frame *frame, const cJSON *entry, value_list results)
{
    const sn_expander *x = frame->x;
    const cJSON *out = sn_json_get(entry, "out"), *item = cJSON_IsArray(out) ? out->child : out;
    size_t count = cJSON_IsArray(out) ? (size_t)cJSON_GetArraySize(out) : out != NULL;

    if (count != results.count)
        return sn_expand_fail(x, out ? out : entry, "needs %zu name%s as \"out\"", results.count,
                              results.count == 1 ? "" : "s");
    for (size_t i = 0; i < count; i++, item = item->next) {
        sn_value *value = (sn_value *)results.items[i];
        const char *name;

        SN_TRY(sn_frame_text(&name, frame, item));
        /* Messages call a result that is no module's by the file's name for it. */
        if (value->producer && value->name == value->producer->op->name)
            value->name = sn_frame_path(frame, name);
        if (sn_json_get(entry, "stage"))
            SN_TRY(sn_expand_hand_over((const sn_value **)&value, frame, name,
                                       sn_json_get(entry, "stage")));
        sn_frame_bind(frame, name, value);
    }
    return SN_OK;
}

static sn_status expand_node(const sn_frame *frame, const cJSON *entry)
{
    const sn_expander *x = frame->x;
    const cJSON *module = sn_json_get(entry, "module");
    sn_frame inner = *frame;
    value_list results = {0};

    if (++inner.depth > MAX_DEPTH)
        return sn_expand_fail(x, entry, "is over %d deep; does a block call itself?", MAX_DEPTH);
    if (module) {
        SN_TRY(sn_frame_text(&inner.module, frame, module));
        inner.module = sn_frame_path(frame, inner.module);
    }
    if (sn_json_get(entry, "op"))
        SN_TRY(expand_op(&results, &inner, entry));
    else if (sn_json_get(entry, "call"))
        SN_TRY(expand_call(&results, &inner, entry));
    else if (sn_json_get(entry, "nodes"))
        SN_TRY(expand_group(&results, &inner, entry));
    else
        return sn_expand_fail(x, entry, "must be an object with \"op\", \"call\" or \"nodes\"");
    if (module && results.count && (*results.items)->producer)
        SN_TRY(sn_frame_name(frame, *results.items, inner.module));
    return bind_results(frame, entry, results);
}

sn_status sn_expand_nodes(const sn_frame *frame, const cJSON *parent)
{
    const cJSON *list;

    SN_TRY(sn_json_array(&list, frame->x->doc, parent, "nodes", frame->x->err));
    for (const cJSON *entry = list->child; entry; entry = entry->next)
        SN_TRY(sn_frame_each(frame, entry, expand_node));
    return SN_OK;
}
