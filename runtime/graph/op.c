#include "runtime/graph/op.h"

#include <string.h>

#include "runtime/graph/ops/rules.h"

const sn_op *const sn_ops[] = {
    &sn_op_embedding, &sn_op_linear,    &sn_op_layer_norm, &sn_op_rms_norm,
    &sn_op_rope,      &sn_op_attention, &sn_op_add,        &sn_op_sub,
    &sn_op_mul,       &sn_op_div,       &sn_op_gelu,       &sn_op_gelu_tanh,
    &sn_op_silu,      &sn_op_relu,      &sn_op_tanh,       &sn_op_sigmoid,
    &sn_op_exp,       &sn_op_sin,       &sn_op_cos,        &sn_op_cast,
    &sn_op_constant,  &sn_op_arange,    &sn_op_reshape,    &sn_op_slice,
    &sn_op_concat,    &sn_op_conv,      &sn_op_windows,    &sn_op_matmul,
    &sn_op_softmax,   &sn_op_sum,       &sn_op_mean,       &sn_op_max,
    &sn_op_transpose, &sn_op_broadcast, &sn_op_where,      &sn_op_integer,
    &sn_op_maximum,   &sn_op_minimum,   &sn_op_pow,        &sn_op_less,
    &sn_op_equal,     &sn_op_sqrt,      &sn_op_rsqrt,      &sn_op_log,
    &sn_op_abs,       &sn_op_erf,       &sn_op_floor,      &sn_op_group_norm,
    &sn_op_rotate,    &sn_op_timestep,  &sn_op_cuda,       NULL,
};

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
