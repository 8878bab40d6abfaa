/* One plan on the card with stand-in weights and inputs, for tuning and profiling. */
#pragma once

#include "runtime/package/package.h"

typedef struct sn_trial sn_trial;

typedef struct sn_launch_time {
    const char *name, *class, *kernel; /* the launch's name and class, and its kernel's label */
    double flops, bytes;
    double seconds;
} sn_launch_time;

/*
 * Loads `contents`, which must outlast the trial. Only its plan and cubins are read. Stand-ins are
 * seeded by name, so two trials of one graph compute the same thing. `function` may be NULL. Axes
 * that are left out take their largest.
 */
sn_status sn_trial_open(sn_trial **out, int device, const sn_package_contents *contents,
                        const char *function, const sn_binding *axes, size_t axis_count,
                        sn_error *err);
/* The same for what the engine would choose for these axes. The engine must outlast the trial. */
sn_status sn_trial_of_engine(sn_trial **out, sn_engine *engine, const char *function,
                             const sn_binding *axes, size_t axis_count, sn_error *err);
void sn_trial_close(sn_trial *trial);

/* The context that it runs in, and the values of the axes. */
const sn_context *sn_trial_context(const sn_trial *trial);
const sn_binding *sn_trial_axes(const sn_trial *trial, size_t *count);

/* Runs once from zeroed state over poisoned scratch. Gives host tensors in f32, in the arena. */
sn_status sn_trial_run(sn_tensor **outputs, size_t *count, sn_arena *arena, sn_trial *trial,
                       sn_error *err);

/* Seconds for one call as a CUDA graph: the median of 11 batches that last `duration` in all. */
sn_status sn_trial_time(double *out, sn_trial *trial, double duration, sn_error *err);

/* Times each launch that runs, in their order. The list lasts as long as the arena. */
sn_status sn_trial_profile(sn_launch_time **out, size_t *count, sn_arena *arena, sn_trial *trial,
                           sn_error *err);
