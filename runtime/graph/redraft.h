/* Adding nodes to the copy of a graph, as the compiler's passes and the ops' spellings do. */
#pragma once

#include "runtime/graph/draft.h"

/* After a failure each call gives NULL, and `status` keeps it. Memory must not run out. */
typedef struct sn_redraft {
    const sn_graph *from;
    sn_draft draft;
    const sn_value **copies; /* by the old values' ids */
    const char *name;        /* for the results that are made now */
    const sn_op *(*find)(const char *name);
    sn_status status;
    sn_error *err;
} sn_redraft;

#define SN_STEP(r, call) ((r)->status = (r)->status ? (r)->status : (call))

/* Copies a node with these inputs, and notes the copies of its results. */
void sn_redraft_node(sn_redraft *r, const sn_node *node, const sn_value *const *inputs);

/* A new node's result. The format gives the members of its attributes, as JSON. */
const sn_value *sn_redraft_op(sn_redraft *r, const char *op, const sn_value *const *inputs,
                              size_t count, const char *format, ...) SN_PRINTF(5, 6);

/* Its inputs, and an op with no attributes. */
#define SN_IN(...)                                                                                 \
    (const sn_value *[]){__VA_ARGS__},                                                             \
        sizeof((const sn_value *[]){__VA_ARGS__}) / sizeof(sn_value *)
#define SN_PLAIN(r, op, ...) sn_redraft_op(r, op, SN_IN(__VA_ARGS__), " ")

const sn_value *sn_redraft_number(sn_redraft *r, double x);
const sn_value *sn_redraft_cast(sn_redraft *r, const sn_value *x, sn_dtype dtype);
const sn_value *sn_redraft_cut(sn_redraft *r, const sn_value *x, int axis, int64_t start,
                               int64_t length);
/* `op` with a shape: the first `kept` extents of `like`, and then `last`. */
const sn_value *sn_redraft_shaped(sn_redraft *r, const char *op, const sn_value *x,
                                  const sn_value *like, int kept, int64_t last);
