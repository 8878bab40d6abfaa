/* Passes that copy a graph with changes, before it is fused. */
#pragma once

#include "runtime/graph/draft.h"

/* Spells out the ops that have no kernel in those that do. */
sn_status sn_spell_out(const sn_graph **graph, sn_arena *arena, sn_error *err);

/*
 * Moves what depends on weights alone into one more function, the last, and sets `*prepares`. That
 * runs once for a set of weights. Its outputs are the graph's last weights, which have no names.
 */
sn_status sn_hoist(const sn_graph **graph, bool *prepares, sn_arena *arena, sn_error *err);

/* What the passes share. After a failure each call gives NULL, and the finish gives the status. */
typedef struct sn_redraft {
    const sn_graph *from;
    sn_draft draft;
    const sn_value **copies; /* by the old values' ids */
    const char *name;        /* for the results that are made now */
    sn_status status;
    sn_error *err;
} sn_redraft;

/* Starts with copies of the weights and states. */
void sn_redraft_begin(sn_redraft *r, const sn_graph *from, sn_arena *arena, sn_error *err);
/* Starts a function, with copies of its inputs. */
void sn_redraft_function(sn_redraft *r, const sn_function *function);
/* Copies a node with these inputs, and notes the copies of its results. */
void sn_redraft_node(sn_redraft *r, const sn_node *node, const sn_value *const *inputs);
/* Ends a function with its outputs and updates, whose values must have copies. */
void sn_redraft_results(sn_redraft *r, const sn_function *function);
sn_status sn_redraft_finish(const sn_graph **out, sn_redraft *r);

/* A new node's result. The format gives the members of its attributes, as JSON. */
const sn_value *sn_redraft_op(sn_redraft *r, const char *op, const sn_value *const *inputs,
                              size_t count, const char *format, ...) SN_PRINTF(5, 6);
