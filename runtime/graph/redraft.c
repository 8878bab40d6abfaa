#include "runtime/graph/redraft.h"

#include <inttypes.h>
#include <stdarg.h>

#include "runtime/base/dtype.h"

static const sn_node *add(sn_redraft *r, const sn_op *op, const sn_value *const *inputs,
                          size_t count, const cJSON *attributes)
{
    const sn_node *node = NULL;

    if (SN_STEP(r, sn_draft_node(&node, &r->draft, op, inputs, count, (cJSON *)attributes, r->err)))
        return NULL;
    for (size_t i = 0; i < node->output_count; i++)
        SN_STEP(r, sn_draft_name(&r->draft, node->outputs[i], r->name, r->err));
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
    const sn_op *found = r->find(op);
    const sn_node *node;
    cJSON *attributes;
    va_list args;

    va_start(args, format);
    attributes = cJSON_Parse(sn_arena_printf(arena, "{%s}", sn_arena_vprintf(arena, format, args)));
    va_end(args);
    if (!found)
        SN_STEP(r, sn_fail(r->err, SN_ERR_FAILED, "there is no op %s", op));
    SN_STEP(r, sn_json_own(arena, attributes, r->err));
    return (node = add(r, found, inputs, count, attributes)) ? node->outputs[0] : NULL;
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
