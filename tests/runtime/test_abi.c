/* Holds the driver's types, as driver.h declares them, against the toolkit's own header. */
#include "runtime/device/driver.h"
#include "tests/support/check.h"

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
        {SN_CU_MAP_U16, CU_TENSOR_MAP_DATA_TYPE_UINT16},
        {SN_CU_MAP_L2_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B},
    };

    (void)state;
    for (size_t i = 0; i < SN_COUNT(pairs); i++)
        assert_int_equal(pairs[i][0], pairs[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(structures_are_laid_out_alike),
                                       cmocka_unit_test(constants_agree)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
    return EXIT_SKIPPED;
}
#endif
