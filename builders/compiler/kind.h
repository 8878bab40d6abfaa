/* The kinds of job. Each knows its tiles, what they cost, and how to launch one. */
#pragma once

#include "builders/compiler/unit.h"

/* One way to run a job. Each kind uses the members that it needs. */
typedef struct sn_tile {
    const char *name;
    int m, n, stages, query_stages;
    int warp_m, warp_n;
    int chunk; /* columns that a row program takes at a time */
    int split;
    bool pair, turns;
    int threads, shared, resident;
    const struct sn_job_kind *kind; /* which costs and writes it */
} sn_tile;

typedef struct sn_tiles {
    sn_tile *items;
    size_t count;
} sn_tiles;

typedef struct sn_job_summary {
    const char *name;  /* of the value that best names it */
    const char *shape; /* all that its tiles and their costs depend on, but for the axes' values */
    const char *label;
    const char *rows, *flops; /* expressions */
} sn_job_summary;

typedef struct sn_job_kind {
    const char *class;
    sn_status (*summarise)(sn_job_summary *out, const sn_lowering *l, const sn_job *job);
    void (*list)(sn_tiles *out, const sn_lowering *l, const sn_job *job);
    /* In clock cycles, with the graph's axes at `point`. */
    double (*cost)(const sn_lowering *l, const sn_job *job, const sn_tile *tile,
                   const sn_binding *point);
    void (*write)(sn_unit *unit, const sn_job *job, const sn_tile *tile);
} sn_job_kind;

extern const sn_job_kind sn_job_rows, sn_job_reduce, sn_job_matmul, sn_job_foreign;
extern const sn_job_kind sn_job_moments, sn_job_group_terms, sn_job_narrow_values;
extern const sn_job_kind sn_job_hopper_gemm, sn_job_portable_gemm, sn_job_library_gemm;
extern const sn_job_kind sn_job_hopper_attention, sn_job_portable_attention;

/* For a job of one node that does little arithmetic. */
sn_status sn_job_summarise(sn_job_summary *out, const sn_lowering *l, const sn_job *job);

/* An expression's value with the graph's axes at `point`. */
double sn_lowering_eval(const sn_lowering *l, const char *expression, const sn_binding *point);

enum { SN_MOMENTS_CHUNK = 256 /* places */, SN_VALUES_CHUNK = 128 /* keys */, SN_ONES_ROWS = 8 };

bool sn_gemm_suits_tma(const sn_node *linear);
/* What the GEMM reads as its x: that, or the image if x is windows that it can take from there. */
const sn_value *sn_gemm_source(const sn_node *linear);

enum {
    SN_Q,
    SN_K,
    SN_V,
    SN_MASK,
    SN_SPANS,
    SN_BIAS,
    SN_KEY_SCALES,
    SN_VALUE_TERMS,
    SN_PREFIX_K,
    SN_PREFIX_V,
    SN_ATTENTION_OPERANDS
};

/* What the kernel reads. Keys and values that are two tensors joined are read where they lie. */
void sn_attention_operands(const sn_value **out, const sn_graph *graph, const sn_node *node);
