/* A graph being built. Every step is checked, so a finished graph is sound wherever it came from.
 */
#pragma once

#include "runtime/base/map.h"
#include "runtime/graph/op.h"

enum { SN_MAX_VALUES = 200000 };

/* Starts with sn_draft_begin. Strings given to it must last as long as the arena. */
typedef struct sn_draft {
    sn_arena *arena;
    sn_graph *graph;
    sn_function *function; /* the one being built */
    sn_map shared;         /* weights and states by name */
    bool lowered;          /* it is the compiler's own, and may hold bytes too */
} sn_draft;

sn_status sn_draft_begin(sn_draft *out, sn_arena *arena, sn_dtype dtype, const sn_axis *axes,
                         size_t axis_count, sn_error *err);

/* Starts a function. Inputs, nodes, outputs and updates then go to it. */
sn_status sn_draft_function(sn_draft *draft, const char *name, sn_error *err);

/* Adds a copy of an input, a weight or a state. A weight that is there already is given again. */
sn_status sn_draft_value(const sn_value **out, sn_draft *draft, const sn_value *value,
                         sn_error *err);

/*
 * Adds a node, whose outputs the caller then names with sn_draft_name. `attributes` is an object
 * that the arena owns; its defaults are filled in.
 */
sn_status sn_draft_node(const sn_node **out, sn_draft *draft, const sn_op *op,
                        const sn_value *const *inputs, size_t input_count, cJSON *attributes,
                        sn_error *err);

/* Adds to a result's `names`. The first becomes its `name`, in place of its op's. */
sn_status sn_draft_name(sn_draft *draft, const sn_value *result, const char *name, sn_error *err);

sn_status sn_draft_output(sn_draft *draft, const char *name, const sn_value *value, sn_error *err);
sn_status sn_draft_update(sn_draft *draft, const sn_value *state, const sn_value *value,
                          sn_error *err);

/* Drops the functions that give nothing, and the nodes and weights that nothing needs. */
sn_status sn_draft_finish(const sn_graph **out, sn_draft *draft, sn_error *err);
