/* The top of a graph file: its axes, states and functions. */
#include <math.h>
#include <string.h>

#include "manifests/expand/expander.h"
#include "runtime/base/expr.h"
#include "runtime/base/suggest.h"
#include "runtime/base/words.h"

#define FUNCTION_KEYS "about", "inputs", "nodes", "outputs", "updates"

/* Leaves `out` alone when the member is absent. */
static sn_status optional_int(int64_t *out, const sn_frame *frame, const cJSON *entry,
                              const char *key)
{
    return sn_json_get(entry, key) ? sn_frame_int(out, frame, sn_json_get(entry, key)) : SN_OK;
}

static sn_status read_limits(sn_axis *out, const sn_frame *frame, const cJSON *entry)
{
    static const char *const keys[] = {"about", "min", "max", "default", "pad", "multiple", NULL};
    const sn_expander *x = frame->x;

    *out = (sn_axis){entry->string, 1, INT32_MAX};
    SN_TRY(sn_json_check_keys(x->doc, entry, keys, x->err));
    if (!*out->name || out->name[sn_expr_name_length(out->name)] || !strcmp(out->name, "sms") ||
        sn_json_get(sn_json_get(x->doc->root, "config"), out->name))
        return sn_expand_fail(x, entry,
                              "an axis needs a name of letters, digits and underscores that is "
                              "neither a config key nor \"sms\"");
    SN_TRY(optional_int(&out->min, frame, entry, "min"));
    SN_TRY(optional_int(&out->max, frame, entry, "max"));
    return sn_json_get(entry, "pad") ? sn_json_bool(&out->pad, x->doc, entry, "pad", x->err)
                                     : SN_OK;
}

static sn_status read_axis(sn_axis *out, const sn_frame *frame, const cJSON *entry)
{
    const sn_expander *x = frame->x;
    const sn_axis *given = NULL;
    int64_t multiple = 1;
    sn_axis limits;

    SN_TRY(read_limits(&limits, frame, entry));
    SN_TRY(optional_int(&multiple, frame, entry, "multiple"));
    for (size_t i = 0; i < x->request->axis_count; i++)
        if (!strcmp(x->request->axes[i].name, limits.name))
            given = &x->request->axes[i];
    if (!given && !sn_json_get(entry, "default"))
        return sn_fail(x->err, SN_ERR_INVALID, "the graph %s needs the axis \"%s\" in the matrix",
                       x->doc->name, limits.name);
    *out = limits;
    SN_TRY(optional_int(&out->min, frame, entry, "default"));
    out->max = given ? given->max : out->min;
    out->min = given ? given->min : out->min;
    if (out->min < limits.min || out->max > limits.max)
        return sn_fail(x->err, SN_ERR_INVALID,
                       "%s is %lld, but with this config the graph %s takes %lld to %lld",
                       out->name, (long long)(out->min < limits.min ? out->min : out->max),
                       x->doc->name, (long long)limits.min, (long long)limits.max);
    if (multiple > 1 && (out->min % multiple || out->max % multiple))
        return sn_fail(x->err, SN_ERR_INVALID,
                       "%s is %lld, but the graph %s takes multiples of %lld", out->name,
                       (long long)(out->min % multiple ? out->min : out->max), x->doc->name,
                       (long long)multiple);
    return SN_OK;
}

/* An axis of the matrix that the file does not declare only labels the artifact. */
static sn_status begin_draft(sn_draft *draft, sn_frame *frame)
{
    sn_expander *x = frame->x;
    sn_axis *axes = NULL;
    const cJSON *list;
    size_t count = 0;

    SN_TRY(sn_expand_object(&list, x, x->doc->root, "axes"));
    for (const cJSON *entry = list->child; entry; entry = entry->next)
        SN_TRY(read_axis(SN_PUSH(x->arena, axes, count), frame, entry));
    SN_TRY(sn_draft_begin(draft, x->arena, x->request->dtype, axes, count, x->err));
    for (size_t i = 0; i < count; i++)
        sn_frame_define(frame, axes[i].name, (sn_term){.expression = axes[i].name, .number = NAN});
    x->draft = draft;
    x->globals = frame->terms;
    return SN_OK;
}

static sn_status declare(sn_value *value, const sn_frame *frame, const cJSON *entry)
{
    const sn_expander *x = frame->x;
    const sn_value *added;
    const cJSON *shape;

    SN_TRY(sn_frame_fill(&value->name, frame, entry->string, entry));
    if (sn_map_get(frame->values, value->name))
        return sn_expand_fail(x, entry, "%s is declared twice", value->name);
    SN_TRY(sn_frame_dtype(&value->dtype, frame, sn_json_get(entry, "dtype")));
    SN_TRY(sn_json_array(&shape, x->doc, entry, "shape", x->err));
    SN_TRY(sn_frame_shape(value, frame, shape));
    SN_TRY(sn_expand_blame(x, entry, sn_draft_value(&added, x->draft, value, x->err)));
    sn_frame_bind(frame, value->name, added);
    return SN_OK;
}

static sn_status declare_state(const sn_frame *frame, const cJSON *entry)
{
    static const char *const keys[] = {"about", "dtype", "shape", "when", "repeat", "index", NULL};

    SN_TRY(sn_json_check_keys(frame->x->doc, entry, keys, frame->x->err));
    return declare(&(sn_value){.kind = SN_VALUE_STATE}, frame, entry);
}

static sn_status declare_input(const sn_frame *frame, const cJSON *entry)
{
    static const char *const keys[] = {"about", "dtype",  "shape", "default", "padding",
                                       "when",  "repeat", "index", NULL};
    const cJSON *fill = sn_json_get(entry, "default"), *padding = sn_json_get(entry, "padding");
    sn_value input = {.kind = SN_VALUE_INPUT, .optional = fill != NULL};

    SN_TRY(sn_json_check_keys(frame->x->doc, entry, keys, frame->x->err));
    if (fill)
        SN_TRY(sn_frame_number(&input.fill, frame, fill));
    if (padding)
        SN_TRY(sn_frame_number(&input.pad_fill, frame, padding));
    return declare(&input, frame, entry);
}

/* Reads "NAME": "VALUE", or "NAME": {"value": "VALUE"} with perhaps "when" and "repeat". */
static sn_status read_pair(const char **name, const sn_value **value, const sn_frame *frame,
                           const cJSON *entry)
{
    static const char *const keys[] = {"about", "value", "when", "repeat", "index", NULL};
    const sn_expander *x = frame->x;

    SN_TRY(sn_frame_fill(name, frame, entry->string, entry));
    if (!cJSON_IsObject(entry))
        return sn_frame_value(value, frame, entry);
    SN_TRY(sn_json_check_keys(x->doc, entry, keys, x->err));
    if (!sn_json_get(entry, "value"))
        return sn_expand_fail(x, entry, "needs \"value\"");
    return sn_frame_value(value, frame, sn_json_get(entry, "value"));
}

static sn_status add_output(const sn_frame *frame, const cJSON *entry)
{
    const sn_expander *x = frame->x;
    const sn_function *function = x->draft->function;
    const sn_value *value;
    const char *name;

    SN_TRY(read_pair(&name, &value, frame, entry));
    for (size_t i = 0; i < function->output_count; i++)
        if (!strcmp(function->outputs[i].name, name))
            return sn_expand_fail(x, entry, "the output %s is given twice", name);
    return sn_draft_output(x->draft, name, value, x->err);
}

static sn_status add_update(const sn_frame *frame, const cJSON *entry)
{
    const sn_expander *x = frame->x;
    const sn_value *state, *value;
    const char *name;

    SN_TRY(read_pair(&name, &value, frame, entry));
    if (!(state = sn_map_get(&x->draft->shared, name)))
        return sn_expand_fail(x, entry, "there is no state \"%s\"", name);
    return sn_expand_blame(x, entry, sn_draft_update(x->draft, state, value, x->err));
}

static sn_status each_member(const sn_frame *frame, const cJSON *parent, const char *key,
                             sn_status (*visit)(const sn_frame *frame, const cJSON *entry))
{
    const cJSON *members;

    SN_TRY(sn_expand_object(&members, frame->x, parent, key));
    for (const cJSON *entry = members->child; entry; entry = entry->next)
        SN_TRY(sn_frame_each(frame, entry, visit));
    return SN_OK;
}

static sn_status expand_function(sn_expander *x, const char *name, const cJSON *entry)
{
    const sn_graph *graph = x->draft->graph;
    sn_frame frame = {x, x->globals, "", &(sn_map){0}};

    SN_TRY(sn_draft_function(x->draft, name, x->err));
    for (size_t i = 0; i < graph->state_count; i++)
        sn_frame_bind(&frame, graph->states[i]->name, graph->states[i]);
    SN_TRY(each_member(&frame, entry, "inputs", declare_input));
    SN_TRY(sn_expand_nodes(&frame, entry));
    x->draft->function->lean = x->stage;
    if (x->stage && x->stage->next)
        return SN_OK;
    SN_TRY(each_member(&frame, entry, "outputs", add_output));
    return each_member(&frame, entry, "updates", add_update);
}

/* The file's own top level is the function "main", unless it has nothing but "functions". */
static sn_status expand_functions(sn_expander *x)
{
    static const char *const keys[] = {FUNCTION_KEYS, NULL};
    const cJSON *root = x->doc->root, *functions;

    SN_TRY(sn_expand_object(&functions, x, root, "functions"));
    if (!functions->child || sn_json_get(root, "inputs") || sn_json_get(root, "nodes") ||
        sn_json_get(root, "outputs") || sn_json_get(root, "updates")) {
        if (sn_json_get(functions, "main"))
            return sn_expand_fail(x, sn_json_get(functions, "main"),
                                  "the top level is main already");
        SN_TRY(expand_function(x, "main", root));
    }
    for (const cJSON *entry = functions->child; entry; entry = entry->next) {
        SN_TRY(sn_json_check_keys(x->doc, entry, keys, x->err));
        SN_TRY(expand_function(x, entry->string, entry));
    }
    return SN_OK;
}

/* Each stage is the top level once more, less what other stages do. */
static sn_status expand_stages(sn_expander *x)
{
    const sn_graph *graph = x->draft->graph;
    const cJSON *stages;
    const char *name;

    SN_TRY(sn_expand_list(&stages, x, x->doc->root, "stages"));
    cJSON_ArrayForEach (x->stage, stages) {
        SN_TRY(sn_json_string(&name, x->doc, x->stage, NULL, x->err));
        if (!sn_graph_function(&(const sn_function *){NULL}, graph, name, NULL))
            return sn_expand_fail(x, x->stage, "there is a function %s already", name);
        SN_TRY(expand_function(x, name, x->doc->root));
    }
    return SN_OK;
}

/* The draft drops a function that gives nothing. */
static sn_status keep_wanted_functions(const sn_expander *x)
{
    const sn_words wanted = x->request->functions;
    const sn_graph *graph = x->draft->graph;

    for (size_t i = 0; i < wanted.count; i++)
        SN_TRY(sn_graph_function(&(const sn_function *){NULL}, graph, wanted.items[i], x->err));
    for (size_t i = 0; wanted.count && i < graph->function_count; i++)
        if (!sn_words_has(wanted, graph->functions[i].name))
            graph->functions[i].output_count = graph->functions[i].update_count = 0;
    return SN_OK;
}

static sn_status keep_wanted_outputs(const sn_expander *x)
{
    const sn_words wanted = x->request->outputs;
    const sn_graph *graph = x->draft->graph;
    sn_words known = {0};

    for (size_t i = 0; wanted.count && i < graph->function_count; i++) {
        sn_function *function = &graph->functions[i];
        size_t kept = 0;

        for (size_t j = 0; j < function->output_count; j++) {
            sn_words_add(&known, x->arena, function->outputs[j].name);
            if (sn_words_has(wanted, function->outputs[j].name))
                function->outputs[kept++] = function->outputs[j];
        }
        function->output_count = kept;
    }
    for (size_t i = 0; i < wanted.count; i++)
        if (!sn_words_has(known, wanted.items[i])) {
            sn_error_set(x->err, SN_ERR_INVALID, "the graph %s has no output \"%s\"", x->doc->name,
                         wanted.items[i]);
            if (known.count)
                sn_error_suggest(x->err, wanted.items[i], known.items);
            return SN_ERR_INVALID;
        }
    return SN_OK;
}

sn_status sn_graph_expand(const sn_graph **out, sn_arena *arena, const sn_graph_request *request,
                          sn_error *err)
{
    static const char *const keys[] = {FUNCTION_KEYS, "format",  "config",  "require",
                                       "axes",        "aliases", "blocks",  "states",
                                       "functions",   "stages",  "$schema", NULL};
    sn_expander x = {request, request->file->doc, arena, err};
    sn_frame frame = {&x, NULL, "", &(sn_map){0}};
    sn_draft draft;

    SN_TRY(sn_json_check_keys(x.doc, x.doc->root, keys, err));
    SN_TRY(sn_expand_config(&frame));
    SN_TRY(begin_draft(&draft, &frame));
    SN_TRY(each_member(&frame, x.doc->root, "states", declare_state));
    SN_TRY(expand_functions(&x));
    SN_TRY(expand_stages(&x));
    SN_TRY(keep_wanted_functions(&x));
    SN_TRY(keep_wanted_outputs(&x));
    return sn_expand_blame(&x, x.doc->root, sn_draft_finish(out, &draft, err));
}

sn_status sn_graph_check_request(sn_arena *arena, const sn_graph_request *request, sn_error *err)
{
    sn_expander x = {request, request->file->doc, arena, err};
    sn_frame frame = {&x};
    sn_draft draft;

    SN_TRY(sn_expand_config(&frame));
    return begin_draft(&draft, &frame);
}

sn_status sn_graph_axis_limits(sn_axis *out, sn_arena *arena, const sn_graph_request *request,
                               const char *axis, sn_error *err)
{
    sn_expander x = {request, request->file->doc, arena, err};
    const cJSON *entry = sn_json_get(sn_json_get(x.doc->root, "axes"), axis);
    sn_frame frame = {&x};

    SN_TRY(sn_expand_config(&frame));
    if (!entry)
        return sn_fail(err, SN_ERR_NOT_FOUND, "the graph %s has no axis \"%s\"", x.doc->name, axis);
    return read_limits(out, &frame, entry);
}
