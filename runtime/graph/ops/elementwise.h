/* Defining an op by a formula of up to three floats, a, b and c, with NumPy's broadcasting. */
#pragma once

#include "runtime/graph/ops/rules.h"

sn_status sn_elementwise_shape(sn_shaping *s);
sn_status sn_elementwise_compute(const sn_computing *c);

/* With another formula for the `card`, as text, which may use kernels/row_ops.cuh. */
#define SN_ELEMENTWISE_AS(name, inputs, formula, card)                                             \
    static float scalar_##name(float a, float b, float c)                                          \
    {                                                                                              \
        (void)b, (void)c;                                                                          \
        return formula;                                                                            \
    }                                                                                              \
    const sn_op sn_op_##name = {                                                                   \
        #name, inputs,        inputs, sn_elementwise_shape, sn_elementwise_compute,                \
        NULL,  scalar_##name, card}

#define SN_ELEMENTWISE(name, inputs, formula) SN_ELEMENTWISE_AS(name, inputs, formula, #formula)
