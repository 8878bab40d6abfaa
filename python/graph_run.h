#pragma once

#include "runtime/graph/graph.h"

/* Each text is a file's path, and all but the graph are safetensors. */
typedef struct sn_graph_trial {
    const char *graph, *inputs, *results;
    const char *const *weights;
    size_t weight_count, axis_count;
    sn_axis axes[SN_MAX_AXES];     /* their whole ranges */
    sn_binding sizes[SN_MAX_AXES]; /* and their values in this call */
} sn_graph_trial;

/* Writes the results. */
sn_status sn_graph_run(const sn_graph_trial *trial, sn_arena *arena, sn_error *err);
