#include "runtime/graph/blas.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>

#define LIBRARY "libopenblas.so.0"

enum { ROW_MAJOR = 101, AS_IS = 111, TRANSPOSED = 112 }; /* from cblas.h */

static void (*sgemm)(int order, int a_form, int b_form, int m, int n, int k, float alpha,
                     const float *a, int a_stride, const float *b, int b_stride, float beta,
                     float *c, int c_stride);

static void load(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);

    if (library)
        sgemm = (__typeof__(sgemm))dlsym(library, "cblas_sgemm");
}

sn_status sn_blas_multiply(sn_matrix out, sn_matrix a, sn_matrix b, bool transposed, float scale,
                           sn_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    if (!sgemm)
        return sn_fail(err, SN_ERR_NOT_FOUND,
                       "the CPU reference needs " LIBRARY "; install OpenBLAS (libopenblas0)");
    if ((out.rows | out.stride | a.stride | b.stride) > INT_MAX)
        return sn_fail(err, SN_ERR_UNSUPPORTED, "a matrix is too large for the CPU reference");
    sgemm(ROW_MAJOR, AS_IS, transposed ? TRANSPOSED : AS_IS, (int)out.rows, (int)out.columns,
          (int)a.columns, scale, a.data, (int)a.stride, b.data, (int)b.stride, 0, out.data,
          (int)out.stride);
    return SN_OK;
}
