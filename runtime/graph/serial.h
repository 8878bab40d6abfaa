/* An expanded graph as JSON, which is how a package carries it. */
#pragma once

#include "runtime/graph/graph.h"

/* The tree lasts as long as the arena, and one graph always gives the same tree. */
sn_status sn_graph_to_json(const cJSON **out, sn_arena *arena, const sn_graph *graph,
                           sn_error *err);

/* Reads the tree `node`, checking every shape again. The graph borrows strings from the tree. */
sn_status sn_graph_from_json(const sn_graph **out, sn_arena *arena, const sn_json *doc,
                             const cJSON *node, sn_error *err);
