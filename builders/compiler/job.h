/* Between graph and plan: a function as jobs, each of which becomes one launch. */
#pragma once

#include "builders/compiler/chip.h"
#include "builders/compiler/place.h"
#include "runtime/base/map.h"
#include "runtime/graph/op.h"

enum { SN_MAX_PARTS = 4, SN_MAX_SPAN = 128, SN_FP8_BLOCK = 128 /* columns that share a scale */ };

/* Where a stored value lies. */
typedef struct sn_buffer {
    const char *kind; /* as a plan names it */
    size_t index;     /* a slot's is set once the jobs are in order */
    size_t id;        /* its place in the lowering's `buffers` */
    const sn_value *value;
    struct sn_job *writer, *last_reader;
    double scale; /* that it holds the value divided by; 0 for none */
} sn_buffer;

/* A value that one row program stores, together with all that was fused into it. */
typedef struct sn_part {
    struct sn_job *job;
    const sn_value *root;
    sn_buffer *from, *to; /* `from` is set if it only copies */
    sn_size rows;
    int64_t width;
    sn_place home;
    const struct sn_job *alone; /* a product's job as it was before any shared a launch */

    const sn_node *products[2]; /* the linears whose sums it starts from */
    int product_count;
    int span;       /* of the widest group of columns that must share a warp */
    bool whole_row; /* a norm needs all of its width at once */

    const char *code; /* row_program.c writes these */
    int operands;     /* 16-bit values that it loads for each column */
    int common;       /* those of them that are the same in every row */
} sn_part;

typedef struct sn_job {
    const struct sn_job_kind *kind;
    const sn_node *node; /* of a job that has no parts */
    sn_part *parts[SN_MAX_PARTS];
    size_t part_count;
    sn_buffer **reads, **writes;
    size_t read_count, write_count;
    size_t order;
} sn_job;

/* One function on its way to a plan. */
typedef struct sn_lowering {
    sn_arena *arena;
    const sn_graph *graph;
    const sn_function *function;
    const sn_chip *chip;
    sn_words *faults; /* the plan's */
    sn_error *err;

    sn_buffer **stored; /* by value id; NULL for one that is computed wherever it is used */
    sn_buffer **buffers, *fault;
    size_t buffer_count;
    sn_job **jobs;
    size_t job_count;
    sn_words slots; /* their sizes */
    struct sn_spare {
        sn_buffer *buffer;
        sn_words sizes;
    } spares[SN_MAX_PARTS + 1];
} sn_lowering;

/* The value whose elements this one has: itself, unless it is a reshape. */
const sn_value *sn_value_base(const sn_value *value);
/* Whether the value is that op's result, or a reshape of it. */
bool sn_value_is(const sn_value *value, const char *op);
/* How many of the value's columns share a scale; 0 unless it is e4m3 with scales of its own. */
int sn_fp8_block(const sn_value *value);
/* "layers.3.mlp" becomes "layers.*.mlp", and loses any "#" and number that made it unique. */
const char *sn_site_name(sn_arena *arena, const char *name);
/* The buffer of a stored value, or of a reshape of one. */
sn_buffer *sn_lowering_buffer(const sn_lowering *l, const sn_value *value);

/* Decides what is stored, and makes the jobs in an order that can run. */
sn_status sn_fuse(sn_lowering *l);
/* Joins jobs that can share a launch. */
void sn_merge(sn_lowering *l);
/* Gives each scratch buffer a slot, which buffers whose lives do not meet may share. */
void sn_assign_slots(sn_lowering *l);
/*
 * After that, one of the slots that hold nothing from one job to the next, grown to `bytes`. Its
 * elements are like those of `value`.
 */
const sn_buffer *sn_spare_slot(sn_lowering *l, size_t which, const sn_value *value,
                               const char *bytes);
