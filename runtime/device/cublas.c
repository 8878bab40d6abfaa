#include "runtime/device/cublas.h"

#include <dlfcn.h>
#include <pthread.h>

/* clang-format off */
#define CALLS(X) \
    X(Create, (sn_cublas **)) \
    X(Destroy, (sn_cublas *)) \
    X(MatmulDescCreate, (void **, int, int)) \
    X(MatmulDescSetAttribute, (void *, int, const void *, size_t)) \
    X(MatmulDescDestroy, (void *)) \
    X(MatrixLayoutCreate, (void **, int, uint64_t, uint64_t, int64_t)) \
    X(MatrixLayoutDestroy, (void *)) \
    X(MatmulPreferenceCreate, (void **)) \
    X(MatmulPreferenceSetAttribute, (void *, int, const void *, size_t)) \
    X(MatmulPreferenceDestroy, (void *)) \
    X(MatmulAlgoGetHeuristic, (sn_cublas *, void *, void *, void *, void *, void *, void *, int, \
                               sn_cublas_choice *, int *)) \
    X(Matmul, (sn_cublas *, void *, const float *, const void *, void *, const void *, void *, \
               const float *, const void *, void *, void *, void *, const void *, void *, size_t, \
               sn_cu_stream *))
/* clang-format on */

static struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are a declarator's parts */
#define MEMBER(name, parameters) int(*name) parameters;
    CALLS(MEMBER)
#undef MEMBER
} lt;

static sn_error failure;

#define LT(err, name, ...) check(lt.name(__VA_ARGS__), "cublasLt" #name, (err))

static sn_status check(int result, const char *call, sn_error *err)
{
    return result ? sn_fail(err, SN_ERR_DEVICE, "%s failed with status %d", call, result) : SN_OK;
}

static void load(void)
{
    void *library = dlopen("libcublasLt.so.13", RTLD_NOW | RTLD_LOCAL);
    bool whole = library || (library = dlopen("libcublasLt.so.12", RTLD_NOW | RTLD_LOCAL));

#define FIND(name, parameters)                                                                     \
    whole = whole && (*(void **)&lt.name = dlsym(library, "cublasLt" #name));
    CALLS(FIND)
#undef FIND
    if (!whole)
        sn_error_set(&failure, SN_ERR_NOT_FOUND,
                     "it needs cuBLASLt 12 or 13 (%s); install that, or build without \"cublaslt\"",
                     dlerror());
}

sn_status sn_cublas_open(sn_cublas **out, sn_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    return failure.status ? sn_fail(err, failure.status, "%s", failure.message)
                          : LT(err, Create, out);
}

void sn_cublas_close(sn_cublas *cublas)
{
    if (cublas)
        lt.Destroy(cublas);
}

/* The library is column-major, so it is asked for the transpose: weight times x. */
typedef struct terms {
    void *operation, *weight, *x, *out, *preference;
} terms;

static sn_status describe(terms *t, const sn_product *p, sn_error *err)
{
    int type = p->dtype == SN_BF16 ? SN_CUBLAS_BF16 : SN_CUBLAS_F16;
    uint64_t rows = (uint64_t)p->rows, width = (uint64_t)p->width, depth = (uint64_t)p->depth;

    SN_TRY(LT(err, MatmulDescCreate, &t->operation, SN_CUBLAS_COMPUTE_F32, SN_CUBLAS_F32));
    SN_TRY(LT(err, MatmulDescSetAttribute, t->operation, SN_CUBLAS_FORM_OF_A,
              &(int32_t){SN_CUBLAS_TRANSPOSE}, sizeof(int32_t)));
    SN_TRY(LT(err, MatrixLayoutCreate, &t->weight, type, depth, width, p->depth));
    SN_TRY(LT(err, MatrixLayoutCreate, &t->x, type, depth, rows, p->depth));
    SN_TRY(LT(err, MatrixLayoutCreate, &t->out, type, width, rows, p->width));
    SN_TRY(LT(err, MatmulPreferenceCreate, &t->preference));
    SN_TRY(LT(err, MatmulPreferenceSetAttribute, t->preference, SN_CUBLAS_MOST_WORKSPACE,
              &p->workspace_bytes, sizeof p->workspace_bytes));
    for (int i = 0; i < 4; i++)
        SN_TRY(LT(err, MatmulPreferenceSetAttribute, t->preference, SN_CUBLAS_ALIGNMENT_OF_A + i,
                  &(uint32_t){SN_POINTER_ALIGNMENT}, sizeof(uint32_t)));
    return LT(err, MatmulPreferenceSetAttribute, t->preference, SN_CUBLAS_REDUCTIONS,
              &(uint32_t){SN_CUBLAS_REDUCE_IN_F32}, sizeof(uint32_t));
}

static sn_status launch(sn_cublas *cublas, const terms *t, const sn_product *p,
                        sn_cu_stream *stream, sn_error *err)
{
    sn_cublas_choice choice;
    int found = 0;

    SN_TRY(LT(err, MatmulAlgoGetHeuristic, cublas, t->operation, t->weight, t->x, t->out, t->out,
              t->preference, 1, &choice, &found));
    if (!found)
        return sn_fail(err, SN_ERR_UNSUPPORTED, "cuBLASLt has no kernel for this product");
    return LT(err, Matmul, cublas, t->operation, &(float){1}, p->weight, t->weight, p->x, t->x,
              &(float){0}, p->out, t->out, p->out, t->out, choice.algorithm, p->workspace,
              (size_t)p->workspace_bytes, stream);
}

sn_status sn_cublas_multiply(sn_cublas *cublas, const sn_product *product, sn_cu_stream *stream,
                             sn_error *err)
{
    terms t = {0};
    sn_status st = describe(&t, product, err);
    void *layouts[] = {t.weight, t.x, t.out};

    if (!st)
        st = launch(cublas, &t, product, stream, err);
    for (size_t i = 0; i < SN_COUNT(layouts); i++)
        if (layouts[i])
            lt.MatrixLayoutDestroy(layouts[i]);
    if (t.preference)
        lt.MatmulPreferenceDestroy(t.preference);
    if (t.operation)
        lt.MatmulDescDestroy(t.operation);
    return st;
}

sn_status sn_cublas_capture(sn_cu_graph **out, sn_cublas *cublas, const sn_product *product,
                            sn_error *err)
{
    sn_cu_stream *stream;
    sn_status st, ended;

    *out = NULL;
    SN_TRY(SN_CU(err, StreamCreate, &stream, SN_CU_STREAM_NON_BLOCKING));
    if (!(st = SN_CU(err, StreamBeginCapture, stream, SN_CU_CAPTURE_RELAXED))) {
        st = sn_cublas_multiply(cublas, product, stream, err);
        ended = SN_CU(st ? NULL : err, StreamEndCapture, stream, out);
        st = st ? st : ended;
    }
    sn_cu.StreamDestroy(stream);
    return st;
}
