#include "builders/compiler/redraft.h"

#include <inttypes.h>
#include <stdarg.h>

#include "runtime/base/dtype.h"

#define STEP(r, call) ((r)->status = (r)->status ? (r)->status : (call))

void sn_each_reading(const sn_graph *graph, sn_reading *note, void *user)
{
    for (const sn_function *f = graph->functions; f < graph->functions + graph->function_count;
         f++) {
        for (size_t i = 0; i < f->node_count; i++)
            for (size_t at = 0; at < f->nodes[i]->input_count; at++)
                if (f->nodes[i]->inputs[at])
                    note(f->nodes[i]->inputs[at], f->nodes[i], at, user);
        for (size_t i = 0; i < f->output_count; i++)
            note(f->outputs[i].value, NULL, 0, user);
        for (size_t i = 0; i < f->update_count; i++)
            note(f->updates[i].value, NULL, 0, user);
    }
}

void sn_redraft_begin(sn_redraft *r, const sn_graph *from, sn_arena *arena, sn_error *err)
{
    *r = (sn_redraft){from, .copies = SN_NEW(arena, const sn_value *, from->value_count),
                      .err = err};
    STEP(r, sn_draft_begin(&r->draft, arena, from->dtype, from->axes, from->axis_count, err));
    r->draft.lowered = true;
    for (size_t i = 0; i < from->value_count; i++)
        if (from->values[i]->kind == SN_VALUE_WEIGHT || from->values[i]->kind == SN_VALUE_STATE)
            STEP(r, sn_draft_value(&r->copies[i], &r->draft, from->values[i], err));
}

void sn_redraft_function(sn_redraft *r, const sn_function *function)
{
    STEP(r, sn_draft_function(&r->draft, function->name, r->err));
    for (size_t i = 0; i < function->input_count; i++)
        STEP(r, sn_draft_value(&r->copies[function->inputs[i]->id], &r->draft, function->inputs[i],
                               r->err));
}

static const sn_node *add(sn_redraft *r, const sn_op *op, const sn_value *const *inputs,
                          size_t count, const cJSON *attributes)
{
    const sn_node *node = NULL;

    if (STEP(r, sn_draft_node(&node, &r->draft, op, inputs, count, (cJSON *)attributes, r->err)))
        return NULL;
    for (size_t i = 0; i < node->output_count; i++)
        STEP(r, sn_draft_name(&r->draft, node->outputs[i], r->name, r->err));
    return node;
}

void sn_redraft_node(sn_redraft *r, const sn_node *node, const sn_value *const *inputs)
{
    const sn_node *copy;

    r->name = node->outputs[0]->name;
    copy = add(r, node->op, inputs, node->input_count, node->attributes);
    for (size_t i = 0; copy && i < node->output_count; i++)
        r->copies[node->outputs[i]->id] = copy->outputs[i];
}

const sn_value *sn_redraft_op(sn_redraft *r, const char *op, const sn_value *const *inputs,
                              size_t count, const char *format, ...)
{
    sn_arena *arena = r->draft.arena;
    const sn_node *node;
    cJSON *attributes;
    va_list args;

    va_start(args, format);
    attributes = cJSON_Parse(sn_arena_printf(arena, "{%s}", sn_arena_vprintf(arena, format, args)));
    va_end(args);
    STEP(r, sn_json_own(arena, attributes, r->err));
    return (node = add(r, sn_redraft_find(op), inputs, count, attributes)) ? node->outputs[0]
                                                                           : NULL;
}

void sn_redraft_results(sn_redraft *r, const sn_function *function)
{
    for (size_t i = 0; i < function->output_count; i++)
        STEP(r, sn_draft_output(&r->draft, function->outputs[i].name,
                                r->copies[function->outputs[i].value->id], r->err));
    for (size_t i = 0; i < function->update_count; i++)
        STEP(r, sn_draft_update(&r->draft, r->copies[function->updates[i].state->id],
                                r->copies[function->updates[i].value->id], r->err));
}

sn_status sn_redraft_finish(const sn_graph **out, sn_redraft *r)
{
    return STEP(r, sn_draft_finish(out, &r->draft, r->err));
}

static void respell_node(sn_redraft *r, const sn_node *node, sn_respelling *respell, void *user)
{
    const sn_value **inputs = SN_NEW(r->draft.arena, const sn_value *, node->input_count + 1);

    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = node->inputs[i] ? r->copies[node->inputs[i]->id] : NULL;
    r->name = node->outputs[0]->name;
    if (!(r->copies[node->outputs[0]->id] = respell(r, node, inputs, user)))
        sn_redraft_node(r, node, inputs);
    if (r->status)
        sn_error_prefix(r->err, "%s", r->name);
}

sn_status sn_redraft_each(const sn_graph **graph, sn_arena *arena, sn_respelling *respell,
                          void *user, sn_error *err)
{
    const sn_graph *from = *graph;
    sn_redraft r;

    sn_redraft_begin(&r, from, arena, err);
    for (const sn_function *f = from->functions; f < from->functions + from->function_count; f++) {
        sn_redraft_function(&r, f);
        for (size_t i = 0; !r.status && i < f->node_count; i++)
            respell_node(&r, f->nodes[i], respell, user);
        sn_redraft_results(&r, f);
    }
    return sn_redraft_finish(graph, &r);
}

const sn_value *sn_redraft_number(sn_redraft *r, double x)
{
    return sn_redraft_op(r, "constant", NULL, 0, "\"value\":%.17g", x);
}

const sn_value *sn_redraft_cast(sn_redraft *r, const sn_value *x, sn_dtype dtype)
{
    return sn_redraft_op(r, "cast", SN_IN(x), "\"dtype\":\"%s\"", sn_dtype_name(dtype));
}

const sn_value *sn_redraft_cut(sn_redraft *r, const sn_value *x, int axis, int64_t start,
                               int64_t length)
{
    return sn_redraft_op(r, "slice", SN_IN(x),
                         "\"axis\":%d,\"start\":\"%" PRId64 "\",\"stop\":\"%" PRId64 "\"", axis,
                         start, start + length);
}

const sn_value *sn_redraft_shaped(sn_redraft *r, const char *op, const sn_value *x,
                                  const sn_value *like, int kept, int64_t last)
{
    const char *shape = "";

    for (int i = 0; like && i < kept; i++)
        shape = sn_arena_printf(r->draft.arena, "%s\"%s\",", shape, like->shape[i].text);
    return sn_redraft_op(r, op, SN_IN(x), "\"shape\":[%s\"%" PRId64 "\"]", shape, last);
}
