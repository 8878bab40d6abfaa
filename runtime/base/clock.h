/* Elapsed time. */
#pragma once

#include <time.h>

/* Seconds from an arbitrary start. It never goes back. */
static inline double sn_clock(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
