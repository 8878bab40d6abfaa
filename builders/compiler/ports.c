#include "builders/compiler/ports.h"

#include <string.h>

#include "runtime/base/dtype.h"
#include "runtime/graph/op.h"

static cJSON *add_port(cJSON *list, const char *name, const sn_value *value)
{
    cJSON *port = sn_json_append(list), *shape;
    bool fixed = value->kind == SN_VALUE_WEIGHT || value->kind == SN_VALUE_STATE;

    if (name)
        cJSON_AddStringToObject(port, "name", name);
    else
        cJSON_AddItemToObject(port, "names",
                              cJSON_CreateStringArray(value->names, (int)value->name_count));
    cJSON_AddStringToObject(port, "dtype", sn_dtype_name(value->dtype));
    shape = cJSON_AddArrayToObject(port, "shape");
    for (int i = 0; i < value->rank; i++)
        cJSON_AddItemToArray(shape, fixed ? cJSON_CreateNumber((double)value->shape[i].value)
                                          : cJSON_CreateString(value->shape[i].text));
    return port;
}

enum { READ = 1, EXPANDED = 2 };

static void mark_reads(int *read, const sn_function *function)
{
    for (size_t i = 0; i < function->node_count; i++)
        for (size_t j = 0; j < function->nodes[i]->input_count; j++)
            if (function->nodes[i]->inputs[j])
                read[function->nodes[i]->inputs[j]->id] =
                    strcmp(function->nodes[i]->op->name, "expand") ? READ : EXPANDED;
    for (size_t i = 0; i < function->output_count; i++)
        read[function->outputs[i].value->id] = READ;
}

void sn_ports_of_graph(cJSON *plan, const sn_graph *graph, size_t called, sn_arena *arena)
{
    int *read = SN_NEW(arena, int, graph->value_count);
    cJSON *axes = cJSON_AddArrayToObject(plan, "axes");
    cJSON *weights = cJSON_AddArrayToObject(plan, "weights");
    cJSON *state = cJSON_AddArrayToObject(plan, "state");

    for (size_t i = 0; i < graph->axis_count; i++) {
        cJSON *axis = sn_json_append(axes);

        cJSON_AddStringToObject(axis, "name", graph->axes[i].name);
        cJSON_AddNumberToObject(axis, "min", (double)graph->axes[i].min);
        cJSON_AddNumberToObject(axis, "max", (double)graph->axes[i].max);
        cJSON_AddBoolToObject(axis, "pad", graph->axes[i].pad);
    }
    for (size_t i = 0; i < called; i++)
        mark_reads(read, &graph->functions[i]);
    for (size_t i = 0; i < graph->value_count; i++)
        if (graph->values[i]->kind == SN_VALUE_WEIGHT && graph->values[i]->name_count) {
            cJSON *port = add_port(weights, NULL, graph->values[i]);

            if (!read[i])
                cJSON_AddTrueToObject(port, "passing");
            if (read[i] == EXPANDED)
                cJSON_AddTrueToObject(port, "encoded");
        }
    for (size_t i = 0; i < graph->state_count; i++)
        add_port(state, graph->states[i]->name, graph->states[i]);
}

void sn_ports_of_function(cJSON *entry, const sn_function *function)
{
    cJSON *inputs = cJSON_AddArrayToObject(entry, "inputs");
    cJSON *outputs = cJSON_AddArrayToObject(entry, "outputs");

    for (size_t i = 0; i < function->input_count; i++) {
        const sn_value *input = function->inputs[i];
        cJSON *port = add_port(inputs, input->name, input);

        if (input->optional)
            cJSON_AddNumberToObject(port, "fill", input->fill);
        cJSON_AddNumberToObject(port, "pad_fill", input->pad_fill);
    }
    for (size_t i = 0; i < function->output_count; i++)
        add_port(outputs, function->outputs[i].name, function->outputs[i].value);
}
