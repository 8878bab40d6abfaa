/* Products of two stacks of matrices, of any sizes. */
#include "runtime/graph/blas.h"
#include "runtime/graph/ops/rules.h"

static sn_status shape(sn_shaping *s)
{
    const sn_value *a = s->node->inputs[0], *b = s->node->inputs[1];
    bool fits = a->rank >= 2 && a->dtype == s->graph->dtype && sn_rule_is(b, a->dtype, a->rank);

    for (int i = 0; fits && i < a->rank; i++)
        fits = i == a->rank - 2 || sn_dim_equal(s->graph, a->shape[i], b->shape[i]);
    SN_NEED(s, fits, "needs [..., M, K] and [..., N, K], both in %s",
            sn_dtype_name(s->graph->dtype));
    sn_rule_like(s, a, SN_F32);
    s->outputs->shape[a->rank - 1] = b->shape[a->rank - 2];
    return SN_OK;
}

static sn_matrix matrix_of(const sn_tensor *stack, size_t index)
{
    size_t rows = (size_t)stack->shape[stack->rank - 2],
           columns = (size_t)stack->shape[stack->rank - 1];

    return (sn_matrix){(float *)stack->data + index * rows * columns, rows, columns, columns};
}

static sn_status compute(const sn_computing *c)
{
    for (size_t i = sn_tensor_span(c->outputs, 0, c->outputs->rank - 2); i--;)
        SN_TRY(sn_blas_multiply(matrix_of(c->outputs, i), matrix_of(&c->inputs[0], i),
                                matrix_of(&c->inputs[1], i), true, 1, c->err));
    return SN_OK;
}

const sn_op sn_op_matmul = {"matmul", 2, 2, shape, compute};
