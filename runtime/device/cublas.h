/* cuBLASLt, which is loaded only for a package that says it needs it. */
#pragma once

#include "runtime/device/driver.h"

#define SN_CUBLAS "cublasLt" /* as plans and identities name it */

/* The library's own values, which a test holds against its headers. */
enum {
    SN_CUBLAS_F32 = 0,
    SN_CUBLAS_F16 = 2,
    SN_CUBLAS_BF16 = 14,
    SN_CUBLAS_COMPUTE_F32 = 68,
    SN_CUBLAS_TRANSPOSE = 1,
    SN_CUBLAS_FORM_OF_A = 3,
    SN_CUBLAS_MOST_WORKSPACE = 1,
    SN_CUBLAS_REDUCTIONS = 3,
    SN_CUBLAS_REDUCE_IN_F32 = 2,
    SN_CUBLAS_ALIGNMENT_OF_A = 5, /* and then those of B, C and D */
};

typedef struct sn_cublas_choice {
    uint64_t algorithm[8];
    size_t workspace;
    int state, reserved[5];
} sn_cublas_choice;

/* out [rows, width] = x [rows, depth] times the transpose of weight [width, depth]. */
typedef struct sn_product {
    sn_dtype dtype;
    void *x, *weight, *out, *workspace; /* each aligned to 16 bytes; the last to 256 */
    int64_t rows, width, depth, workspace_bytes;
} sn_product;

/* For the current card. Threads may share it. */
typedef struct sn_cublas sn_cublas;

sn_status sn_cublas_open(sn_cublas **out, sn_error *err);
void sn_cublas_close(sn_cublas *cublas);

sn_status sn_cublas_multiply(sn_cublas *cublas, const sn_product *product, sn_cu_stream *stream,
                             sn_error *err);
/* The same work as a graph, which the caller destroys. Equal sizes give graphs of one shape. */
sn_status sn_cublas_capture(sn_cu_graph **out, sn_cublas *cublas, const sn_product *product,
                            sn_error *err);
