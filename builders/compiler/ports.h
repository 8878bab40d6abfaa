/* What a plan says of a graph's outside: its axes, weights, state, inputs and outputs. */
#pragma once

#include "runtime/graph/graph.h"

/* The first `called` functions are the ones that callers run. */
void sn_ports_of_graph(cJSON *plan, const sn_graph *graph, size_t called, sn_arena *arena);
void sn_ports_of_function(cJSON *entry, const sn_function *function);
