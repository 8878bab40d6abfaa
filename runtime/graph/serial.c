/*
 * Values are numbered in the order that the document lists them: states, weights, and then each
 * function's inputs and its nodes' results. Results carry no shapes, which their rules give again.
 */
#include "runtime/graph/serial.h"

#include "runtime/base/dtype.h"
#include "runtime/graph/draft.h"

enum { FORMAT = 1 };

typedef struct writer {
    size_t *numbers, count; /* by the values' ids */
    bool failed;
} writer;

/* Adds `item` to an object, or with no key to an array. */
static cJSON *put(writer *w, cJSON *parent, const char *key, cJSON *item)
{
    if (key ? cJSON_AddItemToObject(parent, key, item) : cJSON_AddItemToArray(parent, item))
        return item;
    cJSON_Delete(item);
    w->failed = true;
    return NULL;
}

static cJSON *number_of(const writer *w, const sn_value *value)
{
    return value ? cJSON_CreateNumber((double)w->numbers[value->id]) : cJSON_CreateNull();
}

static void put_names(writer *w, cJSON *parent, const char *key, const sn_value *value)
{
    cJSON *list = put(w, parent, key, cJSON_CreateArray());

    for (size_t i = 0; i < value->name_count; i++)
        put(w, list, NULL, cJSON_CreateString(value->names[i]));
    w->numbers[value->id] = w->count++;
}

static void put_value(writer *w, cJSON *list, const sn_value *value)
{
    cJSON *entry = put(w, list, NULL, cJSON_CreateObject()), *shape;

    put(w, entry, "name", cJSON_CreateString(value->name));
    put_names(w, entry, "names", value);
    put(w, entry, "dtype", cJSON_CreateString(sn_dtype_name(value->dtype)));
    shape = put(w, entry, "shape", cJSON_CreateArray());
    for (int i = 0; i < value->rank; i++)
        put(w, shape, NULL, cJSON_CreateString(value->shape[i].text));
    if (value->optional)
        put(w, entry, "fill", cJSON_CreateNumber(value->fill));
    if (value->kind == SN_VALUE_INPUT)
        put(w, entry, "pad_fill", cJSON_CreateNumber(value->pad_fill));
}

static void put_node(writer *w, cJSON *nodes, const sn_node *node)
{
    cJSON *entry = put(w, nodes, NULL, cJSON_CreateObject()), *list;

    put(w, entry, "op", cJSON_CreateString(node->op->name));
    list = put(w, entry, "in", cJSON_CreateArray());
    for (size_t i = 0; i < node->input_count; i++)
        put(w, list, NULL, number_of(w, node->inputs[i]));
    list = put(w, entry, "out", cJSON_CreateArray());
    for (size_t i = 0; i < node->output_count; i++)
        put_names(w, list, NULL, node->outputs[i]);
    put(w, entry, "with", cJSON_Duplicate(node->attributes, true));
}

static void put_function(writer *w, cJSON *functions, const sn_function *function)
{
    cJSON *entry = put(w, functions, function->name, cJSON_CreateObject());
    cJSON *inputs = put(w, entry, "inputs", cJSON_CreateArray());
    cJSON *nodes = put(w, entry, "nodes", cJSON_CreateArray());
    cJSON *outputs = put(w, entry, "outputs", cJSON_CreateObject());
    cJSON *updates = put(w, entry, "updates", cJSON_CreateObject());

    for (size_t i = 0; i < function->input_count; i++)
        put_value(w, inputs, function->inputs[i]);
    for (size_t i = 0; i < function->node_count; i++)
        put_node(w, nodes, function->nodes[i]);
    for (size_t i = 0; i < function->output_count; i++)
        put(w, outputs, function->outputs[i].name, number_of(w, function->outputs[i].value));
    for (size_t i = 0; i < function->update_count; i++)
        put(w, updates, function->updates[i].state->name, number_of(w, function->updates[i].value));
}

static void put_graph(writer *w, cJSON *root, const sn_graph *graph)
{
    cJSON *list;

    put(w, root, "format", cJSON_CreateNumber(FORMAT));
    put(w, root, "dtype", cJSON_CreateString(sn_dtype_name(graph->dtype)));
    list = put(w, root, "axes", cJSON_CreateObject());
    for (const sn_axis *axis = graph->axes; axis != graph->axes + graph->axis_count; axis++) {
        cJSON *entry = put(w, list, axis->name, cJSON_CreateObject());

        put(w, entry, "min", cJSON_CreateNumber((double)axis->min));
        put(w, entry, "max", cJSON_CreateNumber((double)axis->max));
        put(w, entry, "pad", cJSON_CreateBool(axis->pad));
    }
    list = put(w, root, "states", cJSON_CreateArray());
    for (size_t i = 0; i < graph->state_count; i++)
        put_value(w, list, graph->states[i]);
    list = put(w, root, "weights", cJSON_CreateArray());
    for (size_t i = 0; i < graph->value_count; i++)
        if (graph->values[i]->kind == SN_VALUE_WEIGHT)
            put_value(w, list, graph->values[i]);
    list = put(w, root, "functions", cJSON_CreateObject());
    for (size_t i = 0; i < graph->function_count; i++)
        put_function(w, list, &graph->functions[i]);
}

sn_status sn_graph_to_json(const cJSON **out, sn_arena *arena, const sn_graph *graph, sn_error *err)
{
    writer w = {SN_NEW(arena, size_t, graph->value_count)};
    cJSON *root;

    if (!w.numbers)
        return sn_fail_memory(err);
    SN_TRY(sn_json_own(arena, root = cJSON_CreateObject(), err));
    put_graph(&w, root, graph);
    *out = root;
    return w.failed ? sn_fail_memory(err) : SN_OK;
}

typedef struct reader {
    const sn_json *doc;
    sn_draft draft;
    size_t shared, first; /* a function may use the values below `shared`, and from `first` on */
    sn_error *err;
} reader;

static sn_status read_dtype(sn_dtype *out, const reader *r, const cJSON *entry)
{
    const char *tag;

    SN_TRY(sn_json_string(&tag, r->doc, entry, "dtype", r->err));
    return sn_dtype_parse(out, tag) ? SN_OK
                                    : sn_json_fail(r->err, r->doc, entry, "unknown dtype %s", tag);
}

static sn_status read_names(reader *r, const cJSON *parent, const char *key, const sn_value *value)
{
    const cJSON *list;
    const char *name;

    SN_TRY(sn_json_array(&list, r->doc, parent, key, r->err));
    for (const cJSON *item = list->child; item; item = item->next) {
        SN_TRY(sn_json_string(&name, r->doc, item, NULL, r->err));
        SN_TRY(sn_draft_name(&r->draft, value, name, r->err));
    }
    return SN_OK;
}

static sn_status read_value(reader *r, const cJSON *entry, sn_value_kind kind)
{
    sn_value value = {.kind = kind, .optional = sn_json_get(entry, "fill")};
    const sn_value *added;
    const cJSON *shape;
    const char *text;

    SN_TRY(sn_json_string(&value.name, r->doc, entry, "name", r->err));
    SN_TRY(read_names(r, entry, "names", &value));
    SN_TRY(read_dtype(&value.dtype, r, entry));
    SN_TRY(sn_json_array(&shape, r->doc, entry, "shape", r->err));
    if (cJSON_GetArraySize(shape) > SN_MAX_RANK)
        return sn_json_fail(r->err, r->doc, shape, "has too many dimensions");
    for (const cJSON *item = shape->child; item; item = item->next) {
        SN_TRY(sn_json_string(&text, r->doc, item, NULL, r->err));
        SN_TRY(
            sn_dim_make(&value.shape[value.rank++], r->draft.arena, r->draft.graph, text, r->err));
    }
    if (value.optional)
        SN_TRY(sn_json_number(&value.fill, r->doc, entry, "fill", r->err));
    if (kind == SN_VALUE_INPUT)
        SN_TRY(sn_json_number(&value.pad_fill, r->doc, entry, "pad_fill", r->err));
    return sn_draft_value(&added, &r->draft, &value, r->err);
}

static sn_status read_values(reader *r, const cJSON *parent, const char *key, sn_value_kind kind)
{
    const cJSON *list;

    SN_TRY(sn_json_array(&list, r->doc, parent, key, r->err));
    for (const cJSON *entry = list->child; entry; entry = entry->next)
        SN_TRY(read_value(r, entry, kind));
    return SN_OK;
}

static sn_status read_number(const sn_value **out, const reader *r, const cJSON *item)
{
    int64_t number;

    SN_TRY(sn_json_int(&number, r->doc, item, NULL, r->err));
    if ((size_t)number >= r->shared &&
        ((size_t)number < r->first || (size_t)number >= r->draft.graph->value_count))
        return sn_json_fail(r->err, r->doc, item, "there is no such value");
    *out = r->draft.graph->values[number];
    return SN_OK;
}

static sn_status read_node(reader *r, const cJSON *entry)
{
    const sn_value *inputs[SN_MANY_INPUTS];
    const cJSON *in, *out, *with;
    const sn_node *node;
    const char *name;
    cJSON *attributes;
    size_t count = 0;

    SN_TRY(sn_json_string(&name, r->doc, entry, "op", r->err));
    SN_TRY(sn_json_array(&in, r->doc, entry, "in", r->err));
    SN_TRY(sn_json_array(&out, r->doc, entry, "out", r->err));
    SN_TRY(sn_json_object(&with, r->doc, entry, "with", r->err));
    if (!sn_op_find(name))
        return sn_fail(r->err, SN_ERR_UNSUPPORTED,
                       "%s: its graph has the op %s, which needs a newer release", r->doc->name,
                       name);
    for (const cJSON *item = in->child; item; item = item->next, count++) {
        if (count == SN_MANY_INPUTS)
            return sn_json_fail(r->err, r->doc, in, "too many inputs");
        inputs[count] = NULL;
        if (!cJSON_IsNull(item))
            SN_TRY(read_number(&inputs[count], r, item));
    }
    SN_TRY(sn_json_own(r->draft.arena, attributes = cJSON_Duplicate(with, true), r->err));
    SN_TRY(sn_draft_node(&node, &r->draft, sn_op_find(name), inputs, count, attributes, r->err));
    for (size_t i = 0; i < node->output_count; i++)
        SN_TRY(read_names(r, cJSON_GetArrayItem(out, (int)i), NULL, node->outputs[i]));
    return SN_OK;
}

static sn_status read_function(reader *r, const cJSON *entry)
{
    const cJSON *nodes, *outputs, *updates;
    const sn_value *value, *state;

    r->first = r->draft.graph->value_count;
    SN_TRY(sn_draft_function(&r->draft, entry->string, r->err));
    SN_TRY(read_values(r, entry, "inputs", SN_VALUE_INPUT));
    SN_TRY(sn_json_array(&nodes, r->doc, entry, "nodes", r->err));
    SN_TRY(sn_json_object(&outputs, r->doc, entry, "outputs", r->err));
    SN_TRY(sn_json_object(&updates, r->doc, entry, "updates", r->err));
    for (const cJSON *item = nodes->child; item; item = item->next)
        SN_TRY(read_node(r, item));
    for (const cJSON *item = outputs->child; item; item = item->next) {
        SN_TRY(read_number(&value, r, item));
        SN_TRY(sn_draft_output(&r->draft, item->string, value, r->err));
    }
    for (const cJSON *item = updates->child; item; item = item->next) {
        if (!(state = sn_map_get(&r->draft.shared, item->string)))
            return sn_json_fail(r->err, r->doc, item, "there is no such state");
        SN_TRY(read_number(&value, r, item));
        SN_TRY(sn_draft_update(&r->draft, state, value, r->err));
    }
    return SN_OK;
}

static sn_status read_head(reader *r, sn_arena *arena, const cJSON *node)
{
    sn_axis axes[SN_MAX_AXES], *axis = axes;
    const cJSON *list;
    sn_dtype dtype;
    int64_t format;

    SN_TRY(sn_json_int(&format, r->doc, node, "format", r->err));
    if (format > FORMAT)
        return sn_fail(r->err, SN_ERR_UNSUPPORTED,
                       "%s: its graph has format %lld, which needs a newer release", r->doc->name,
                       (long long)format);
    SN_TRY(read_dtype(&dtype, r, node));
    SN_TRY(sn_json_object(&list, r->doc, node, "axes", r->err));
    if (cJSON_GetArraySize(list) > SN_MAX_AXES)
        return sn_json_fail(r->err, r->doc, list, "too many axes");
    for (const cJSON *entry = list->child; entry; entry = entry->next, axis++) {
        axis->name = entry->string;
        SN_TRY(sn_json_int(&axis->min, r->doc, entry, "min", r->err));
        SN_TRY(sn_json_int(&axis->max, r->doc, entry, "max", r->err));
        SN_TRY(sn_json_bool(&axis->pad, r->doc, entry, "pad", r->err));
    }
    return sn_draft_begin(&r->draft, arena, dtype, axes, (size_t)(axis - axes), r->err);
}

sn_status sn_graph_from_json(const sn_graph **out, sn_arena *arena, const sn_json *doc,
                             const cJSON *node, sn_error *err)
{
    reader r = {.doc = doc, .err = err};
    const cJSON *functions;

    SN_TRY(read_head(&r, arena, node));
    SN_TRY(read_values(&r, node, "states", SN_VALUE_STATE));
    SN_TRY(read_values(&r, node, "weights", SN_VALUE_WEIGHT));
    r.shared = r.draft.graph->value_count;
    SN_TRY(sn_json_object(&functions, doc, node, "functions", err));
    for (const cJSON *entry = functions->child; entry; entry = entry->next)
        SN_TRY(read_function(&r, entry));
    return sn_draft_finish(out, &r.draft, err);
}
