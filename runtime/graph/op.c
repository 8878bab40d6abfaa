#include "runtime/graph/op.h"

#include <string.h>

#include "runtime/graph/ops/rules.h"

#define ROW(name) &sn_op_##name,
const sn_op *const sn_ops[] = {SN_OPS(ROW) NULL};

const sn_op *sn_op_find(const char *name)
{
    const sn_op *const *op = sn_ops;

    while (*op && strcmp((*op)->name, name) != 0)
        op++;
    return *op;
}

sn_status sn_op_shape(sn_shaping *s)
{
    const sn_node *node = s->node;
    sn_status st;

    s->output_count = 1;
    if (!(st = node->op->shape(s)))
        return SN_OK;
    sn_error_prefix(s->err, "%s", node->op->name);
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i]) {
            sn_error_append(s->err, "\n  input %zu is ", i + 1);
            sn_error_append_value(s->err, node->inputs[i]);
        }
    return st;
}

bool sn_node_is(const sn_node *node, const char *op)
{
    return node && !strcmp(node->op->name, op);
}

double sn_node_number(const sn_node *node, const char *key)
{
    const cJSON *item = sn_json_get(node->attributes, key);

    return cJSON_IsBool(item) ? cJSON_IsTrue(item) : cJSON_GetNumberValue(item);
}

const char *sn_node_text(const sn_node *node, const char *key)
{
    return cJSON_GetStringValue(sn_json_get(node->attributes, key));
}

int64_t sn_node_item(const sn_node *node, const char *key, int index)
{
    const cJSON *item = cJSON_GetArrayItem(sn_json_get(node->attributes, key), index);

    return item ? item->valueint : 0;
}
