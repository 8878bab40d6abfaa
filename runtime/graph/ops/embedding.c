#include "runtime/graph/ops/rules.h"

static sn_status shape(sn_shaping *s)
{
    const sn_value *table = s->node->inputs[0], *ids = s->node->inputs[1];

    SN_NEED(s, table->rank == 2 && table->dtype != SN_I64,
            "needs a table of floats, [rows, width]");
    SN_NEED(s, ids->dtype == SN_I64 && ids->rank < SN_MAX_RANK,
            "needs i64 ids of under %d dimensions", SN_MAX_RANK);
    sn_rule_like(s, ids, table->dtype);
    s->outputs->shape[s->outputs->rank++] = table->shape[1];
    return SN_OK;
}

static sn_status compute(const sn_computing *c)
{
    const sn_tensor *table = &c->inputs[0], *ids = &c->inputs[1];
    size_t width = (size_t)table->shape[1], bytes = width * sn_dtype_size(table->dtype);

    for (size_t i = 0; i < sn_tensor_count(ids); i++) {
        int64_t id = ((const int64_t *)ids->data)[i];

        if (id < 0 || id >= table->shape[0])
            return sn_fail(c->err, SN_ERR_INVALID,
                           "%s holds %lld, outside the table's rows 0 to %lld", ids->name,
                           (long long)id, (long long)table->shape[0] - 1);
        SN_TRY(sn_dtype_convert((float *)c->outputs->data + i * width, SN_F32,
                                (const char *)table->data + id * bytes, table->dtype, width,
                                c->err));
    }
    return SN_OK;
}

const sn_op sn_op_embedding = {"embedding", 2, 2, shape, compute, .converts = true};
