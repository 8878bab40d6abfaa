/* A guard on whole numbers that are held in f32. */
#include <math.h>

#include "runtime/graph/ops/rules.h"

static sn_status shape(sn_shaping *s)
{
    SN_NEED(s, s->node->inputs[0]->dtype == SN_F32, "needs fp32");
    sn_rule_like(s, s->node->inputs[0], SN_F32);
    return SN_OK;
}

static sn_status compute(const sn_computing *c)
{
    const float *x = c->inputs->data;
    float *y = c->outputs->data;

    for (size_t i = 0; i < sn_tensor_count(c->inputs); i++)
        if (fabsf(y[i] = x[i]) >= 0x1p24f)
            return sn_fail(c->err, SN_ERR_INVALID, "%s reached %.0f, " SN_INEXACT,
                           c->node->outputs[0]->name, (double)x[i]);
    return SN_OK;
}

const sn_op sn_op_exact = {"exact", 1, 1, shape, compute};
