/* The ops that row programs compute: where each reads its inputs, and the code that it becomes. */
#pragma once

#include "builders/compiler/job.h"
#include "runtime/base/buf.h"

/* One row program as it is being written. Operands are declared, fetched, and then used. */
typedef struct sn_row_writer {
    const sn_lowering *l;
    sn_arena *arena;
    sn_part *part;
    int number; /* of the part in its kernel */
    sn_buf tables, members, early, late, finish;
    sn_map known;
    int names;
} sn_row_writer;

/* A node's result at one place. */
typedef struct sn_use {
    sn_arena *arena;
    const sn_node *node;
    sn_place place;
} sn_use;

typedef enum sn_fusing {
    SN_FUSE_FREELY, /* it costs about what a load does, so each user computes it */
    SN_FUSE_ONCE,   /* into one user */
    SN_FUSE_NORM,   /* into one user that has its rows side by side */
    SN_FUSE_ROTATION,
    SN_FUSE_NARROWING, /* it is always stored, and in rows of its own width */
    SN_FUSE_PRODUCT,   /* it makes its one user a GEMM's epilogue */
} sn_fusing;

typedef struct sn_row_op {
    const char *name;
    sn_fusing fusing;
    unsigned whole; /* a bit for each input that must be stored */
    sn_place (*reads)(const sn_use *use,
                      size_t at); /* the place of input `at`; NULL for the same */
    /* The name of its Values, once the code for them is in `finish`. */
    const char *(*write)(sn_row_writer *w, const sn_use *use);
    const char *(*integer)(sn_row_writer *w, const sn_use *use); /* an i64 result's text */
} sn_row_op;

extern const sn_row_op sn_row_views[]; /* ended by a NULL name */

/* NULL for an op that has a kernel of its own. */
const sn_row_op *sn_row_op_find(const sn_node *node);
sn_place sn_row_op_reads(const sn_use *use, size_t at);
sn_place sn_row_reads_broadcast(const sn_use *use, size_t at);
/* Whether a norm or a rotation over the last dimension can work within a warp at this place. */
bool sn_row_op_nests(const sn_use *use);

/* Sets the code of a job's parts: `struct PartN`, as kernels/rows.cuh and gemm.cuh take it. */
void sn_row_programs_write(const sn_lowering *l, sn_job *job);

/* The code that reports a fault with this message: the buffer, and the message's number. */
const char *sn_row_fault(sn_row_writer *w, const char *message);

/* What the ops' code is made of (row_program.c). Each gives a name or an expression. */
const char *sn_row_values(sn_row_writer *w, const sn_value *value, sn_place place);
const char *sn_row_input(sn_row_writer *w, const sn_use *use, size_t at);
const char *sn_row_integer(sn_row_writer *w, const sn_value *value, sn_place place);
/* `array` is a pointer's text. What is `early` is fetched before the previous kernel ends. */
const char *sn_row_load(sn_row_writer *w, sn_dtype dtype, const char *array, sn_place place,
                        bool early);
/* The same from a buffer, whose scale it undoes. */
const char *sn_row_read(sn_row_writer *w, const sn_buffer *buffer, sn_place place, bool early);
/* Values times `scale`, unless that is 0. */
const char *sn_row_scaled(sn_row_writer *w, const char *values, double scale);
/* An integer expression of `row` and `column`, as floats. */
const char *sn_row_floats(sn_row_writer *w, const char *integer, sn_gait gait);
/* Values whose `i`th is this expression. */
const char *sn_row_each(sn_row_writer *w, const char *format, ...) SN_PRINTF(2, 3);
/* Values that are this expression as a whole. */
const char *sn_row_all(sn_row_writer *w, const char *format, ...) SN_PRINTF(2, 3);
