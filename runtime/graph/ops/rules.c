#include "runtime/graph/ops/rules.h"

#include <string.h>

bool sn_rule_is(const sn_value *value, sn_dtype dtype, int rank)
{
    return !value || (value->dtype == dtype && value->rank == rank);
}

void sn_rule_like(sn_shaping *s, const sn_value *like, sn_dtype dtype)
{
    s->outputs->dtype = dtype;
    s->outputs->rank = like->rank;
    memcpy(s->outputs->shape, like->shape, sizeof like->shape);
}

sn_status sn_rule_promote(sn_shaping *s)
{
    s->outputs->dtype = s->graph->dtype;
    for (size_t i = 0; i < s->node->input_count; i++) {
        const sn_value *input = s->node->inputs[i];

        if (!input || (input->producer && input->producer->op == &sn_op_constant))
            continue;
        SN_NEED(s, input->dtype != SN_I64, "needs floats; cast integers first");
        if (input->dtype == SN_F32)
            s->outputs->dtype = SN_F32;
    }
    return SN_OK;
}

sn_status sn_rule_shape(sn_value *out, sn_shaping *s, const cJSON *list)
{
    SN_NEED(s, cJSON_GetArraySize(list) <= SN_MAX_RANK, "gives at most %d dimensions", SN_MAX_RANK);
    for (const cJSON *item = list->child; item; item = item->next)
        SN_TRY(
            sn_dim_make(&out->shape[out->rank++], s->arena, s->graph, item->valuestring, s->err));
    return SN_OK;
}

sn_status sn_rule_dtype(sn_dtype *out, const sn_shaping *s, const char *tag)
{
    SN_NEED(s, sn_dtype_parse(out, tag) && sn_graph_allows(s->graph, *out),
            "cannot give %s in a graph of %s", tag, sn_dtype_name(s->graph->dtype));
    return SN_OK;
}

sn_status sn_rule_set(sn_shaping *s, const char *key, cJSON *item)
{
    cJSON *attributes = (cJSON *)s->node->attributes;

    cJSON_DeleteItemFromObjectCaseSensitive(attributes, key);
    if (cJSON_AddItemToObject(attributes, key, item))
        return SN_OK;
    cJSON_Delete(item);
    return sn_fail_memory(s->err);
}

size_t sn_tensor_span(const sn_tensor *tensor, int first, int end)
{
    size_t count = 1;

    for (int i = first; i < end; i++)
        count *= (size_t)tensor->shape[i];
    return count;
}

sn_status sn_rule_axis(int *out, sn_shaping *s)
{
    const sn_value *x = s->node->inputs[0];
    double axis = sn_node_number(s->node, "axis");

    SN_NEED(s, axis >= -x->rank && axis < x->rank, "has no axis %g", axis);
    sn_rule_like(s, x, x->dtype);
    *out = (int)axis + (axis < 0 ? x->rank : 0);
    return axis < 0 ? sn_rule_set(s, "axis", cJSON_CreateNumber(*out)) : SN_OK;
}
