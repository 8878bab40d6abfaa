#include "builders/compiler/passes.h"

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
                      .find = sn_redraft_find, .err = err};
    SN_STEP(r, sn_draft_begin(&r->draft, arena, from->dtype, from->axes, from->axis_count, err));
    r->draft.lowered = true;
    for (size_t i = 0; i < from->value_count; i++)
        if (from->values[i]->kind == SN_VALUE_WEIGHT || from->values[i]->kind == SN_VALUE_STATE)
            SN_STEP(r, sn_draft_value(&r->copies[i], &r->draft, from->values[i], err));
}

void sn_redraft_function(sn_redraft *r, const sn_function *function)
{
    SN_STEP(r, sn_draft_function(&r->draft, function->name, r->err));
    for (size_t i = 0; i < function->input_count; i++)
        SN_STEP(r, sn_draft_value(&r->copies[function->inputs[i]->id], &r->draft,
                                  function->inputs[i], r->err));
}

void sn_redraft_results(sn_redraft *r, const sn_function *function)
{
    for (size_t i = 0; i < function->output_count; i++)
        SN_STEP(r, sn_draft_output(&r->draft, function->outputs[i].name,
                                   r->copies[function->outputs[i].value->id], r->err));
    for (size_t i = 0; i < function->update_count; i++)
        SN_STEP(r, sn_draft_update(&r->draft, r->copies[function->updates[i].state->id],
                                   r->copies[function->updates[i].value->id], r->err));
}

sn_status sn_redraft_finish(const sn_graph **out, sn_redraft *r)
{
    return SN_STEP(r, sn_draft_finish(out, &r->draft, r->err));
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
