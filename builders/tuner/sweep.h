/* What the tuner is asked for, and what it reports. */
#pragma once

#include "builders/kernels.h"

typedef struct sn_candidate {
    const char *tile;
    const char *fault; /* why it is unusable; else NULL */
    double ratio;      /* its time over that of the model as it stood */
    double estimate;   /* the cost model's cycles */
    sn_cubin kernel;   /* the one that it changes */
    bool cached;
} sn_candidate;

/* One site at one shape. It has no candidates if it follows another, or takes too little time. */
typedef struct sn_sweep {
    const char *stem, *site, *shape, *winner;
    int64_t rows;
    sn_candidate *candidates;
    size_t count;
    size_t leader; /* the first sweep that does the same work, whose winner it takes */
    double compile_seconds, timing_seconds;
} sn_sweep;

typedef struct sn_tuner {
    int device;
    size_t breadth; /* candidates of each site that are timed: the cost model's best */
    /* The hooks are called one at a time. */
    void (*timing)(void *user, const sn_sweep *sweep, size_t done, size_t total);
    /* After each shape. The times are of one call, by the cost model's tiles and by the winners. */
    void (*swept)(void *user, const sn_sweep *sweeps, size_t count, double before, double after);
    void *user;
    bool afresh; /* times again what the store has timings of */
} sn_tuner;
