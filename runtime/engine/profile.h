/* Where a call's time goes. */
#pragma once

#include "runtime/engine/trial.h"

typedef struct sn_launch_time {
    const char *name, *class, *kernel; /* the launch's name and class, and its kernel's label */
    double flops, bytes;
    double seconds;
} sn_launch_time;

/*
 * What each launch adds to the time of those just before it, as neighbours overlap. The trial must
 * have been timed, and `call` is the seconds that it gave.
 */
sn_status sn_profile(sn_launch_time **out, size_t *count, sn_arena *arena, const sn_trial *trial,
                     double call, sn_error *err);
