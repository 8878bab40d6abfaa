/* Passes that copy a graph with changes, before it is fused. */
#pragma once

#include "builders/compiler/chip.h"
#include "runtime/graph/redraft.h"

/* Spells out the ops that have no kernel in those that do. */
sn_status sn_spell_out(const sn_graph **graph, sn_arena *arena, sn_error *err);

/* The spelling of a group norm that has kernels of its own, and whether those can take it. */
sn_spelling sn_spell_moments;
bool sn_has_moments(const sn_node *node);

/* Gives products e4m3 operands. */
sn_status sn_take_fp8(const sn_graph **graph, const sn_chip *chip, sn_arena *arena, sn_error *err);
/* The same for the operands of long attentions. It goes first. */
sn_status sn_take_fp8_attention(const sn_graph **graph, const sn_chip *chip, sn_arena *arena,
                                sn_error *err);

/* Has each product take its weight from an `expand`, so that the weight may stay encoded. */
sn_status sn_expand_weights(const sn_graph **graph, sn_arena *arena, sn_error *err);

/*
 * Moves what depends on weights alone into one more function, the last, and sets `*prepares`. That
 * runs once for a set of weights. Its outputs are the graph's last weights, which have no names.
 */
sn_status sn_hoist(const sn_graph **graph, bool *prepares, sn_arena *arena, sn_error *err);

/* One reading of a value, as input `at` of `reader`, or with NULL as a function's result. */
typedef void sn_reading(const sn_value *value, const sn_node *reader, size_t at, void *user);
void sn_each_reading(const sn_graph *graph, sn_reading *note, void *user);

/* Starts with copies of the weights and states. */
void sn_redraft_begin(sn_redraft *r, const sn_graph *from, sn_arena *arena, sn_error *err);
/* Starts a function, with copies of its inputs. */
void sn_redraft_function(sn_redraft *r, const sn_function *function);
/* Ends a function with its outputs and updates, whose values must have copies. */
void sn_redraft_results(sn_redraft *r, const sn_function *function);
sn_status sn_redraft_finish(const sn_graph **out, sn_redraft *r);

/* Gives what stands for the node's result, made from the copies `in`; or NULL to copy the node. */
typedef const sn_value *sn_respelling(sn_redraft *r, const sn_node *node, const sn_value *const *in,
                                      void *user);
/* A whole pass that goes node by node. */
sn_status sn_redraft_each(const sn_graph **graph, sn_arena *arena, sn_respelling *respell,
                          void *user, sn_error *err);

/* What to divide by, so that `most` becomes the largest e4m3. */
const sn_value *sn_fp8_scales(sn_redraft *r, const sn_value *most);

/* The ops that only these passes write (inner_ops.c), and then those of graph files. */
const sn_op *sn_redraft_find(const char *name);
