/* What the ops' shape rules and references share, and the ops themselves. */
#pragma once

#include "runtime/base/dtype.h"
#include "runtime/graph/op.h"

/* Each row is an op, which a file of this folder defines as sn_op_NAME. */
/* clang-format off */
#define SN_OPS(X) \
    X(embedding) X(linear) X(layer_norm) X(rms_norm) X(rope) X(attention) X(add) X(sub) X(mul) \
    X(div) X(gelu) X(gelu_tanh) X(silu) X(relu) X(tanh) X(sigmoid) X(exp) X(sin) X(cos) X(cast) \
    X(constant) X(arange) X(reshape) X(slice) X(concat) X(conv) X(windows) X(matmul) X(softmax) \
    X(sum) X(mean) X(max) X(transpose) X(broadcast) X(where) X(integer) X(maximum) X(minimum) \
    X(pow) X(less) X(equal) X(sqrt) X(rsqrt) X(log) X(abs) X(erf) X(floor) X(group_norm) \
    X(rotate) X(timestep) X(cuda) X(exact)
/* clang-format on */

#define SN_OP_DECLARE(name) extern const sn_op sn_op_##name;
SN_OPS(SN_OP_DECLARE)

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
