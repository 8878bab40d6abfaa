/* A user's own kernel. Its reference, if it has one, is a graph of plain ops that it carries. */
#include <string.h>

#include "runtime/graph/ops/rules.h"
#include "runtime/graph/reference.h"
#include "runtime/graph/serial.h"

enum { MAX_THREADS = 1024 };

static sn_status check_launch(sn_shaping *s)
{
    const cJSON *grid = sn_json_get(s->node->attributes, "grid");
    const cJSON *block = sn_json_get(s->node->attributes, "block");
    const char *entry = sn_node_text(s->node, "entry");
    sn_value extents = {0};
    double threads = 1;

    SN_NEED(s, *entry && !entry[sn_expr_name_length(entry)],
            "needs a function's name as its entry");
    SN_NEED(s, cJSON_GetArraySize(grid) == 3 && cJSON_GetArraySize(block) == 3,
            "needs three numbers each for grid and block");
    for (const cJSON *side = block->child; side; side = side->next)
        threads *= side->valuedouble >= 1 ? side->valuedouble : 0;
    SN_NEED(s, threads >= 1 && threads <= MAX_THREADS, "needs a block of 1 to %d threads",
            MAX_THREADS);
    SN_NEED(s, sn_node_number(s->node, "shared") >= 0, "needs a size as shared");
    return sn_rule_shape(&extents, s, grid);
}

static sn_status shape(sn_shaping *s)
{
    const cJSON *outputs = sn_json_get(s->node->attributes, "outputs");

    SN_TRY(check_launch(s));
    SN_NEED(s, outputs->child && cJSON_GetArraySize(outputs) <= SN_MAX_OUTPUTS,
            "gives 1 to %d outputs", SN_MAX_OUTPUTS);
    s->output_count = 0;
    for (const cJSON *item = outputs->child; item; item = item->next) {
        sn_value *out = &s->outputs[s->output_count++];

        SN_TRY(sn_rule_dtype(&out->dtype, s, sn_json_get(item, "dtype")->valuestring));
        SN_TRY(sn_rule_shape(out, s, sn_json_get(item, "shape")));
    }
    return SN_OK;
}

static sn_status run_reference(sn_tensor **results, size_t *count, const sn_computing *c,
                               const sn_graph *graph)
{
    const sn_function *function = graph->functions;
    sn_tensor *inputs = SN_NEW(c->scratch, sn_tensor, c->node->input_count);
    sn_binding axes[SN_MAX_AXES];
    sn_reference_call call = {.graph = graph, .inputs = inputs, .axes = axes};

    if (!inputs)
        return sn_fail_memory(c->err);
    for (size_t i = 0; i < c->node->input_count && i < function->input_count; i++) {
        inputs[call.input_count++] = c->inputs[i];
        inputs[i].name = function->inputs[i]->name;
    }
    for (size_t i = 0; i < c->graph->axis_count; i++)
        axes[call.axis_count++] = (sn_binding){c->graph->axes[i].name, c->graph->axes[i].min};
    return sn_reference_run(results, count, c->scratch, &call, c->err);
}

static sn_status compute(const sn_computing *c)
{
    const cJSON *tree = sn_json_get(c->node->attributes, "reference");
    const sn_json doc = {sn_node_text(c->node, "entry"), "", &(cJSON){0}};
    const sn_graph *graph;
    sn_tensor *results;
    size_t count;

    if (!tree)
        return sn_fail(c->err, SN_ERR_UNSUPPORTED,
                       "the kernel %s cannot run on the CPU; give its cuda op a \"reference\"",
                       doc.name);
    SN_TRY(sn_graph_from_json(&graph, c->scratch, &doc, tree, c->err));
    SN_TRY(run_reference(&results, &count, c, graph));
    for (size_t i = 0; i < c->node->output_count; i++) {
        if (i >= count || sn_tensor_bytes(&results[i]) != sn_tensor_bytes(&c->outputs[i]))
            return sn_fail(c->err, SN_ERR_INVALID,
                           "the kernel %s and its reference give different shapes", doc.name);
        memcpy(c->outputs[i].data, results[i].data, sn_tensor_bytes(&results[i]));
    }
    return SN_OK;
}

const sn_op sn_op_cuda = {
    "cuda",
    0,
    SN_MANY_INPUTS,
    shape,
    compute,
    .attributes = {{"source", SN_ATTRIBUTE_SOURCE, true},
                   {"entry", SN_ATTRIBUTE_WORD, true},
                   {"outputs", SN_ATTRIBUTE_TENSORS, true},
                   {"grid", SN_ATTRIBUTE_EXPRS, true},
                   {"block", SN_ATTRIBUTE_INTS, true},
                   {"shared", SN_ATTRIBUTE_INT, .fallback = "0"},
                   {"args", SN_ATTRIBUTE_EXPRS, .fallback = "[]"},
                   {"reference", SN_ATTRIBUTE_GRAPH}},
};
