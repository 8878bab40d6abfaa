/* One function of an engine on its card, with stand-in inputs, for tuning and profiling. */
#pragma once

#include "runtime/base/arena.h"

typedef struct sn_trial sn_trial;

/*
 * `function` may be NULL, and axes that are left out take their largest. Stand-ins are seeded by
 * name, so two trials of one graph compute the same thing. The trial closes with the arena, which
 * must be freed before the engine is.
 */
sn_status sn_trial_open(sn_trial **out, sn_arena *arena, sn_engine *engine, const char *function,
                        const sn_binding *axes, size_t axis_count, sn_error *err);
/* From now on runs this package instead, which must be of the same graph and hold the trial's
 * shape. */
sn_status sn_trial_use(sn_trial *trial, const char *path, sn_error *err);

/* The context that it runs in, and the values of the axes. */
const sn_context *sn_trial_context(const sn_trial *trial);
const sn_binding *sn_trial_axes(const sn_trial *trial, size_t *count);

/* Runs once from zeroed state over poisoned scratch. Gives the outputs and then the state on the
 * host, until the next run. */
sn_status sn_trial_run(const sn_tensor **results, size_t *count, sn_trial *trial, sn_error *err);

/* Seconds for one call as a CUDA graph: the median of 11 batches in about `duration`, or of 3 slow
 * calls. */
sn_status sn_trial_time(double *out, sn_trial *trial, double duration, sn_error *err);

/* It sorts them. */
double sn_median(double *times, size_t count);
