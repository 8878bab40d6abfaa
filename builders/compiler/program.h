/* What the graph compiler is asked for, and what it gives. */
#pragma once

#include "runtime/graph/graph.h"

typedef struct sn_kernel {
    const char *label;  /* for people: "gemm 4096x1024, 128x256 s4 pair" */
    const char *source; /* one NVRTC program; equal text means the same kernel */
    bool foreign;       /* a `cuda` op's own text, which may include the toolkit's headers */
} sn_kernel;

/* One launch, in all the layers that repeat it. Figures are for the top of every range. */
typedef struct sn_site {
    const char *name;   /* what a pin calls it */
    const char *shape;  /* equal for sites that do the same work */
    int64_t rows;       /* what a ranged package changes tile by */
    const char **tiles; /* those that it can take, NULL-ended */
    double *costs;      /* the cost model's cycles for each */
    size_t tile_count, launches;
    size_t chosen, kernel; /* its tile, and the kernel that has it */
    bool pinned, tuned;    /* which of the request's choices it took */
} sn_site;

typedef struct sn_program {
    const cJSON *plan;  /* docs/formats.md; it calls kernels by their place in `kernels` */
    sn_kernel *kernels; /* no two alike */
    size_t kernel_count;
    sn_site **sites;
    size_t site_count;
} sn_program;

#define SN_LIBRARY_TILE "cublaslt"
/* Gives each product of a shared launch one of its own, which is a site with a tile of its own. */
#define SN_APART_TILE "apart"

typedef struct sn_compile_request {
    const sn_graph *graph;
    const char *target;
    /*
     * Each may be NULL, or gives for a site either a tile, or tiles by the most rows that each is
     * for. A pin that does not fit the graph is an error; a tuned choice that does not is left out.
     */
    const cJSON *pins, *tuned;
    bool cublaslt;       /* a GEMM may take SN_LIBRARY_TILE */
    bool fp8;            /* products take e4m3 operands, where their sides allow */
    bool fp8_attention;  /* and so do long attentions, for their scores */
    bool quantized;      /* weights may come encoded, and are expanded for each product */
    const cJSON *scales; /* NULL, or for values by name, what they are stored divided by */
} sn_compile_request;
