/* Holds the driver's types, as driver.h declares them, against the toolkit's own header. */
#include "runtime/device/cublas.h"
#include "tests/support/check.h"

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>
#endif

#if __has_include(<cuda.h>)
#include <cuda.h>

#define SAME_PLACE(ours, member, theirs, field)                                                    \
    assert_int_equal(offsetof(ours, member), offsetof(theirs, field))

static void structures_are_laid_out_alike(void **state)
{
    (void)state;
    assert_int_equal(sizeof(sn_cu_launch_attribute), sizeof(CUlaunchAttribute));
    assert_int_equal(sizeof(sn_cu_launch), sizeof(CUlaunchConfig));
    assert_int_equal(sizeof(sn_cu_kernel_node), sizeof(CUDA_KERNEL_NODE_PARAMS));
    assert_int_equal(sizeof(sn_cu_edge), sizeof(CUgraphEdgeData));
    assert_int_equal(sizeof(sn_cu_copy), sizeof(CUDA_MEMCPY3D));
    assert_int_equal(sizeof(sn_cu_map), sizeof(CUtensorMap));
    SAME_PLACE(sn_cu_launch_attribute, value, CUlaunchAttribute, value);
    SAME_PLACE(sn_cu_launch, attribute_count, CUlaunchConfig, numAttrs);
    SAME_PLACE(sn_cu_kernel_node, arguments, CUDA_KERNEL_NODE_PARAMS, kernelParams);
    SAME_PLACE(sn_cu_edge, type, CUgraphEdgeData, type);
    SAME_PLACE(sn_cu_copy, to.pitch, CUDA_MEMCPY3D, dstPitch);
    SAME_PLACE(sn_cu_copy, width, CUDA_MEMCPY3D, WidthInBytes);
}

static void constants_agree(void **state)
{
    static const int pairs[][2] = {
        {SN_CU_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY},
        {SN_CU_MULTIPROCESSOR_COUNT, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
        {SN_CU_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
        {SN_CU_MAX_DYNAMIC_SHARED, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES},
        {SN_CU_SHARED_CARVEOUT, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT},
        {SN_CU_POINTER_ORDINAL, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL},
        {SN_CU_POINTER_RANGE_SIZE, CU_POINTER_ATTRIBUTE_RANGE_SIZE},
        {SN_CU_LAUNCH_PROGRAMMATIC, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION},
        {SN_CU_PORT_PROGRAMMATIC, CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC},
        {SN_CU_EDGE_PROGRAMMATIC, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC},
        {SN_CU_CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED},
        {SN_CU_MAP_U16, CU_TENSOR_MAP_DATA_TYPE_UINT16},
        {SN_CU_MAP_L2_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B},
    };

    (void)state;
    for (size_t i = 0; i < SN_COUNT(pairs); i++)
        assert_int_equal(pairs[i][0], pairs[i][1]);
}

static void cublas_agrees(void **state)
{
    (void)state;
#ifdef CUBLAS_VER_MAJOR
    assert_int_equal(sizeof(sn_cublas_choice), sizeof(cublasLtMatmulHeuristicResult_t));
    assert_int_equal(SN_CUBLAS_F32, CUDA_R_32F);
    assert_int_equal(SN_CUBLAS_F16, CUDA_R_16F);
    assert_int_equal(SN_CUBLAS_BF16, CUDA_R_16BF);
    assert_int_equal(SN_CUBLAS_COMPUTE_F32, CUBLAS_COMPUTE_32F);
    assert_int_equal(SN_CUBLAS_TRANSPOSE, CUBLAS_OP_T);
    assert_int_equal(SN_CUBLAS_FORM_OF_A, CUBLASLT_MATMUL_DESC_TRANSA);
    assert_int_equal(SN_CUBLAS_MOST_WORKSPACE, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
    assert_int_equal(SN_CUBLAS_REDUCTIONS, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
    assert_int_equal(SN_CUBLAS_REDUCE_IN_F32, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    assert_int_equal(SN_CUBLAS_ALIGNMENT_OF_A + 3, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);
#else
    skip();
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(structures_are_laid_out_alike),
                                       cmocka_unit_test(constants_agree),
                                       cmocka_unit_test(cublas_agrees)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
    return EXIT_SKIPPED;
}
#endif
