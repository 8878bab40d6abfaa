/* The CPU reference's matrix product, from OpenBLAS, which is loaded on first use. */
#pragma once

#include <stdbool.h>

#include "runtime/base/error.h"

/* Row-major. `stride` counts floats from one row to the next. */
typedef struct sn_matrix {
    float *data;
    size_t rows, columns, stride;
} sn_matrix;

/* Sets `out` to scale * a * b, or with `transposed` to scale * a * b'. */
sn_status sn_blas_multiply(sn_matrix out, sn_matrix a, sn_matrix b, bool transposed, float scale,
                           sn_error *err);
