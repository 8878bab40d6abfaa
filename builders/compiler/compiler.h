/* The graph compiler: from an expanded graph to a plan and the CUDA source of its kernels. */
#pragma once

#include "runtime/base/embedded.h"
#include "runtime/graph/graph.h"

/* The headers that generated kernels include by name. */
extern const sn_embedded sn_bundled_kernels[];
/* A SHA-256, in hex, over those headers and the compiler's own source. */
extern const char sn_bundled_kernels_digest[];

typedef struct sn_kernel {
    const char *label;  /* for people: "gemm 128x256, 4096x1024" */
    const char *source; /* one NVRTC program; equal text means the same kernel */
    bool foreign;       /* a `cuda` op's own text, which may include the toolkit's headers */
} sn_kernel;

/* A GEMM or an attention, in all the layers that repeat it. */
typedef struct sn_site {
    const char *name;   /* what a pin calls it */
    const char **tiles; /* those that it can take, NULL-ended */
    double *costs;      /* the cost model's cycles for each, at the top of every range */
    size_t tile_count;
} sn_site;

typedef struct sn_program {
    const cJSON *plan;  /* docs/formats.md; it calls kernels by their place in `kernels` */
    sn_kernel *kernels; /* no two alike */
    size_t kernel_count;
    sn_site *sites;
    size_t site_count;
} sn_program;

/* The NULL-ended list of targets that graphs compile for. */
const char *const *sn_compiler_targets(void);

/*
 * A pure function of its arguments, which needs no CUDA and takes about a millisecond for a hundred
 * ops. The program lives in the arena. `tiles` is a model's "tiles" object, or NULL: for each
 * target, tile names by site.
 */
sn_status sn_compile(sn_program *out, sn_arena *arena, const sn_graph *graph, const char *target,
                     const cJSON *tiles, sn_error *err);
