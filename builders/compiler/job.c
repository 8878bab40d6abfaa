#include "builders/compiler/job.h"

const sn_value *sn_value_base(const sn_value *value)
{
    while (sn_node_is(value->producer, "reshape"))
        value = value->producer->inputs[0];
    return value;
}

bool sn_value_is(const sn_value *value, const char *op)
{
    return sn_node_is(sn_value_base(value)->producer, op);
}

sn_buffer *sn_lowering_buffer(const sn_lowering *l, const sn_value *value)
{
    return value ? l->stored[sn_value_base(value)->id] : NULL;
}
