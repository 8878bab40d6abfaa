/* Tuning one graph at one fixed shape. */
#pragma once

#include "builders/kinds/graph.h"
#include "builders/tuner/sweep.h"

/* `sweeps` gets one for each site that no pin has, with its winner. They last as long as the task's
 * arena. */
sn_status sn_tune_shape(sn_sweep **sweeps, size_t *count, const sn_tuner *tuner,
                        const sn_task *task, const sn_graph_request *request, const char *card,
                        sn_error *err);
