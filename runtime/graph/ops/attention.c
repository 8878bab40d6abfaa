#include <math.h>
#include <sys/param.h>

#include "runtime/graph/blas.h"
#include "runtime/graph/ops/rules.h"

enum { Q, K, V, MASK, SPANS, BIAS };
enum { BLOCK = 256 }; /* queries whose scores are held at once */

static bool stretches(const sn_graph *graph, sn_dim from, sn_dim to)
{
    return from.value == 1 || sn_dim_equal(graph, from, to);
}

static sn_status shape(sn_shaping *s)
{
    const sn_value *const *in = s->node->inputs;
    const sn_dim *q = in[Q]->shape, *k = in[K]->shape;
    const sn_graph *g = s->graph;

    SN_NEED(s,
            sn_rule_is(in[Q], g->dtype, 4) && sn_rule_is(in[K], g->dtype, 4) &&
                in[V]->dtype == g->dtype && sn_value_shapes_equal(g, in[K], in[V]) &&
                sn_dim_equal(g, q[0], k[0]) && sn_dim_equal(g, q[3], k[3]),
            "needs q [batch, queries, heads, width], and k and v [batch, keys, kv_heads, width], "
            "all in %s",
            sn_dtype_name(g->dtype));
    SN_NEED(s, q[2].value > 0 && k[2].value > 0 && q[3].value > 0 && q[2].value % k[2].value == 0,
            "needs a fixed width, and a fixed number of heads that is a multiple of kv_heads");
    SN_NEED(s,
            !in[MASK] ||
                (sn_rule_is(in[MASK], SN_I64, 2) && sn_dim_equal(g, in[MASK]->shape[0], q[0]) &&
                 sn_dim_equal(g, in[MASK]->shape[1], k[1])),
            "needs an i64 mask [batch, keys]");
    SN_NEED(s,
            !in[SPANS] || (sn_rule_is(in[SPANS], SN_I64, 3) && in[SPANS]->shape[2].value == 2 &&
                           stretches(g, in[SPANS]->shape[0], q[0]) &&
                           sn_dim_equal(g, in[SPANS]->shape[1], q[1])),
            "needs i64 spans [batch, queries, 2] or [1, queries, 2]");
    SN_NEED(s,
            !in[BIAS] ||
                (sn_rule_is(in[BIAS], g->dtype, 4) && stretches(g, in[BIAS]->shape[0], q[0]) &&
                 stretches(g, in[BIAS]->shape[1], q[2]) && stretches(g, in[BIAS]->shape[2], q[1]) &&
                 sn_dim_equal(g, in[BIAS]->shape[3], k[1])),
            "needs a bias [batch, heads, queries, keys] in %s; any of the first three may be 1",
            sn_dtype_name(g->dtype));
    sn_rule_like(s, in[Q], g->dtype);
    if (!sn_json_get(s->node->attributes, "scale"))
        return sn_rule_set(s, "scale", cJSON_CreateNumber(1 / sqrt((double)q[3].value)));
    return SN_OK;
}

/* Turns one query's scores into weights: a softmax over the keys that it sees, and 0 elsewhere. */
static void weigh(float *scores, const sn_computing *c, int64_t batch, int64_t head, int64_t query)
{
    int64_t queries = c->inputs[Q].shape[1], keys = c->inputs[K].shape[1], first = 0, end = keys;
    const int64_t *mask = c->inputs[MASK].data, *span = c->inputs[SPANS].data;
    const int64_t *sides = c->inputs[BIAS].shape;
    const float *bias = c->inputs[BIAS].data;
    float most = -INFINITY;
    double sum = 0;

    if (bias)
        bias +=
            ((batch % sides[0] * sides[1] + head % sides[1]) * sides[2] + query % sides[2]) * keys;
    if (span) {
        span += 2 * (batch % c->inputs[SPANS].shape[0] * queries + query);
        first = span[0];
        end = span[1];
    }
    if (sn_node_number(c->node, "causal") != 0)
        end = MIN(end, query + 1 + keys - queries);
    for (int64_t i = 0; i < keys; i++) {
        scores[i] += bias ? bias[i] : 0;
        if (i < first || i >= end || (mask && !mask[batch * keys + i]))
            scores[i] = -INFINITY;
        most = MAX(most, scores[i]);
    }
    for (int64_t i = 0; i < keys; i++)
        sum += scores[i] = scores[i] == -INFINITY ? 0 : expf(scores[i] - most);
    for (int64_t i = 0; sum != 0 && i < keys; i++)
        scores[i] /= (float)sum;
}

/* Up to `most` rows of one head, from row `first`. */
static sn_matrix head_of(const sn_tensor *x, int64_t batch, int64_t head, int64_t first,
                         int64_t most)
{
    const int64_t *shape = x->shape;

    return (sn_matrix){(float *)x->data + ((batch * shape[1] + first) * shape[2] + head) * shape[3],
                       (size_t)MIN(most, shape[1] - first), (size_t)shape[3],
                       sn_tensor_span(x, 2, 4)};
}

static sn_status attend(float *room, const sn_computing *c, int64_t batch, int64_t head,
                        int64_t first)
{
    int64_t kv_head = head / (c->inputs[Q].shape[2] / c->inputs[K].shape[2]);
    sn_matrix q = head_of(&c->inputs[Q], batch, head, first, BLOCK);
    sn_matrix k = head_of(&c->inputs[K], batch, kv_head, 0, INT64_MAX);
    sn_matrix v = head_of(&c->inputs[V], batch, kv_head, 0, INT64_MAX);
    sn_matrix scores = {room, q.rows, k.rows, k.rows};

    SN_TRY(sn_blas_multiply(scores, q, k, true, (float)sn_node_number(c->node, "scale"), c->err));
    for (size_t i = 0; i < q.rows; i++)
        weigh(room + i * k.rows, c, batch, head, first + (int64_t)i);
    return sn_blas_multiply(head_of(c->outputs, batch, head, first, BLOCK), scores, v, false, 1,
                            c->err);
}

static sn_status compute(const sn_computing *c)
{
    const int64_t *q = c->inputs[Q].shape;
    float *room = SN_NEW(c->scratch, float, (size_t)(MIN(BLOCK, q[1]) * c->inputs[K].shape[1]));

    if (!room)
        return sn_fail_memory(c->err);
    for (int64_t batch = 0; batch < q[0]; batch++)
        for (int64_t head = 0; head < q[2]; head++)
            for (int64_t first = 0; first < q[1]; first += BLOCK)
                SN_TRY(attend(room, c, batch, head, first));
    return SN_OK;
}

const sn_op sn_op_attention = {
    "attention",
    3,
    6,
    shape,
    compute,
    .attributes = {{"causal", SN_ATTRIBUTE_BOOL, .fallback = "false"},
                   {"scale", SN_ATTRIBUTE_NUMBER}},
};
