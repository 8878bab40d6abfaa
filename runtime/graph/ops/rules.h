/* What the ops' shape rules and references share, and the ops themselves. */
#pragma once

#include "runtime/base/dtype.h"
#include "runtime/graph/op.h"

extern const sn_op sn_op_add, sn_op_sub, sn_op_mul, sn_op_div, sn_op_gelu, sn_op_gelu_tanh,
    sn_op_silu, sn_op_relu, sn_op_tanh, sn_op_sigmoid, sn_op_exp, sn_op_sin, sn_op_cos, sn_op_cast,
    sn_op_constant, sn_op_arange, sn_op_embedding, sn_op_linear, sn_op_layer_norm, sn_op_rms_norm,
    sn_op_reshape, sn_op_slice, sn_op_concat, sn_op_rope, sn_op_attention, sn_op_conv,
    sn_op_windows, sn_op_matmul, sn_op_softmax, sn_op_sum, sn_op_mean, sn_op_max, sn_op_transpose,
    sn_op_broadcast, sn_op_where, sn_op_integer, sn_op_maximum, sn_op_minimum, sn_op_pow,
    sn_op_less, sn_op_equal, sn_op_sqrt, sn_op_rsqrt, sn_op_log, sn_op_abs, sn_op_erf, sn_op_floor,
    sn_op_group_norm, sn_op_rotate, sn_op_timestep, sn_op_cuda;

/* Returns from a shape rule unless `condition` holds. The message says what the op needs. */
#define SN_NEED(s, condition, ...)                                                                 \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return sn_fail((s)->err, SN_ERR_INVALID, __VA_ARGS__);                                 \
    } while (0)

/* Whether `value` is absent, or has this dtype and rank. */
bool sn_rule_is(const sn_value *value, sn_dtype dtype, int rank);

/* Gives the first output this dtype, and the shape of `like`. */
void sn_rule_like(sn_shaping *s, const sn_value *like, sn_dtype dtype);

/* Sets the first output's dtype from the inputs, which must all be floats. */
sn_status sn_rule_promote(sn_shaping *s);

/* Starts the output as the first input, and reads `axis`, which counts from the end if negative. */
sn_status sn_rule_axis(int *out, sn_shaping *s);

/* Reads a list of expressions as the shape of `out`. */
sn_status sn_rule_shape(sn_value *out, sn_shaping *s, const cJSON *list);

/* Reads a dtype that a result may have. */
sn_status sn_rule_dtype(sn_dtype *out, const sn_shaping *s, const char *tag);

/*
 * Sets an attribute to `item`, which it takes. A rule runs again on finished nodes, which threads
 * share, so it calls this only for an attribute that is not yet in its final form.
 */
sn_status sn_rule_set(sn_shaping *s, const char *key, cJSON *item);

/* The product of the extents from `first` up to, but not including, `end`. */
size_t sn_tensor_span(const sn_tensor *tensor, int first, int end);
