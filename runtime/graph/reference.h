/*
 * The CPU reference: runs a graph op by op in f32. It knows no plan and fuses nothing, which makes
 * it an oracle for the kernels. OpenBLAS is loaded on first use. Threads may run it at once.
 */
#pragma once

#include "runtime/base/expr.h"
#include "runtime/graph/graph.h"

typedef struct sn_reference_call {
    const sn_graph *graph;
    const char *function; /* NULL for the first */

    /* Host tensors, by name, in any dtype that converts. They are checked, and never padded. */
    const sn_tensor *inputs;
    size_t input_count;

    /* For axes that no input has as an extent of its own, which otherwise take their largest. */
    const sn_binding *axes;
    size_t axis_count;

    /*
     * Gives a weight as a host tensor of any float dtype and alignment; its shape is checked. It is
     * called for each node that reads the weight. The data may lie in `scratch`, which is freed
     * after that node.
     */
    sn_status (*weight)(sn_tensor *out, void *user, const sn_value *weight, sn_arena *scratch,
                        sn_error *err);

    /* Optional. Sees each result as it is made, for as long as it takes to return. */
    sn_status (*observe)(void *user, const sn_value *value, const sn_tensor *result, sn_error *err);
    void *user;

    /* From sn_reference_states, and changed only by a call that succeeds. NULL for all zeros. */
    sn_tensor *states;
} sn_reference_call;

/* The graph's states in its order, as zeros, in f32 or i64. */
sn_status sn_reference_states(sn_tensor **out, sn_arena *arena, const sn_graph *graph,
                              sn_error *err);

/* Gives the function's outputs in its order, named, in f32 or i64. They last as long as `arena`. */
sn_status sn_reference_run(sn_tensor **out, size_t *count, sn_arena *arena,
                           const sn_reference_call *call, sn_error *err);
