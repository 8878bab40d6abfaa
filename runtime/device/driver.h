/*
 * The CUDA driver, loaded on first use. The types are declared here so that building needs no
 * toolkit; tests/runtime/test_abi.c holds them against cuda.h.
 */
#pragma once

#include <stdalign.h>

#include "runtime/base/error.h"

typedef struct sn_cu_context sn_cu_context;
typedef struct sn_cu_module sn_cu_module;
typedef struct sn_cu_function sn_cu_function;
typedef struct sn_cu_stream sn_cu_stream;
typedef struct sn_cu_event sn_cu_event;
typedef struct sn_cu_graph sn_cu_graph;
typedef struct sn_cu_node sn_cu_node;
typedef struct sn_cu_exec sn_cu_exec;

/* Of what the driver allocates, and the least that kernels and cuBLASLt are given. */
enum { SN_DEVICE_ALIGNMENT = 256, SN_POINTER_ALIGNMENT = 16 };

enum {
    SN_CU_OUT_OF_MEMORY = 2,

    SN_CU_CLOCK_RATE = 13,
    SN_CU_MULTIPROCESSOR_COUNT = 16,
    SN_CU_MEMORY_CLOCK_RATE = 36,
    SN_CU_MEMORY_BUS_WIDTH = 37,
    SN_CU_CAPABILITY_MAJOR = 75,
    SN_CU_CAPABILITY_MINOR = 76,

    SN_CU_MAX_DYNAMIC_SHARED = 8,
    SN_CU_SHARED_CARVEOUT = 9,

    SN_CU_POINTER_MEMORY_TYPE = 2,
    SN_CU_POINTER_ORDINAL = 9,
    SN_CU_POINTER_RANGE_START = 11,
    SN_CU_POINTER_RANGE_SIZE = 12,
    SN_CU_MEMORY_HOST = 1,
    SN_CU_MEMORY_DEVICE = 2,

    SN_CU_HOST_DEVICE_MAP = 2,
    SN_CU_STREAM_NON_BLOCKING = 1,
    SN_CU_CAPTURE_RELAXED = 2,
    SN_CU_EVENT_NO_TIMING = 2,
    SN_CU_LAUNCH_PROGRAMMATIC = 6,
    SN_CU_PORT_PROGRAMMATIC = 1,
    SN_CU_EDGE_PROGRAMMATIC = 1,

    SN_CU_MAP_U8 = 0,
    SN_CU_MAP_U16 = 1,
    SN_CU_MAP_U32 = 2,
    SN_CU_MAP_U64 = 4,
    SN_CU_MAP_L2_128B = 2,
};

typedef struct sn_cu_launch_attribute {
    int id;
    union {
        int allowed;
        uint64_t size[8];
    } value;
} sn_cu_launch_attribute;

typedef struct sn_cu_launch {
    unsigned grid[3], block[3], shared;
    sn_cu_stream *stream;
    sn_cu_launch_attribute *attributes;
    unsigned attribute_count;
} sn_cu_launch;

typedef struct sn_cu_kernel_node {
    sn_cu_function *function;
    unsigned grid[3], block[3], shared;
    void **arguments, **extra;
    void *kernel, *context;
} sn_cu_kernel_node;

typedef struct sn_cu_edge {
    unsigned char from_port, to_port, type, reserved[5];
} sn_cu_edge;

typedef struct sn_cu_copy_side {
    size_t x, y, z, level;
    int memory;
    void *host, *device, *array, *reserved;
    size_t pitch, height;
} sn_cu_copy_side;

typedef struct sn_cu_copy {
    sn_cu_copy_side from, to;
    size_t width, height, depth;
} sn_cu_copy;

typedef struct sn_cu_map {
    alignas(128) uint64_t opaque[16];
} sn_cu_map;

/* Each row is a call, the suffix of the version that is meant, and its parameters. */
/* clang-format off */
#define SN_CU_CALLS(X) \
    X(Init, , (unsigned)) \
    X(DriverGetVersion, , (int *)) \
    X(GetErrorName, , (int, const char **)) \
    X(GetErrorString, , (int, const char **)) \
    X(DeviceGetCount, , (int *)) \
    X(DeviceGet, , (int *, int)) \
    X(DeviceGetName, , (char *, int, int)) \
    X(DeviceGetAttribute, , (int *, int, int)) \
    X(DeviceTotalMem, _v2, (size_t *, int)) \
    X(DevicePrimaryCtxRetain, , (sn_cu_context **, int)) \
    X(CtxPushCurrent, _v2, (sn_cu_context *)) \
    X(CtxPopCurrent, _v2, (sn_cu_context **)) \
    X(CtxSynchronize, , (void)) \
    X(MemGetInfo, _v2, (size_t *, size_t *)) \
    X(MemAlloc, _v2, (void **, size_t)) \
    X(MemFree, _v2, (void *)) \
    X(MemHostAlloc, , (void **, size_t, unsigned)) \
    X(MemFreeHost, , (void *)) \
    X(MemcpyHtoDAsync, _v2, (void *, const void *, size_t, sn_cu_stream *)) \
    X(MemcpyDtoHAsync, _v2, (void *, const void *, size_t, sn_cu_stream *)) \
    X(MemcpyDtoDAsync, _v2, (void *, const void *, size_t, sn_cu_stream *)) \
    X(Memcpy3DAsync, _v2, (const sn_cu_copy *, sn_cu_stream *)) \
    X(MemsetD8Async, , (void *, unsigned char, size_t, sn_cu_stream *)) \
    X(MemsetD16Async, , (void *, unsigned short, size_t, sn_cu_stream *)) \
    X(MemsetD32Async, , (void *, unsigned, size_t, sn_cu_stream *)) \
    X(MemsetD2D32Async, , (void *, size_t, unsigned, size_t, size_t, sn_cu_stream *)) \
    X(PointerGetAttributes, , (unsigned, int *, void **, const void *)) \
    X(ModuleLoadData, , (sn_cu_module **, const void *)) \
    X(ModuleUnload, , (sn_cu_module *)) \
    X(ModuleGetFunction, , (sn_cu_function **, sn_cu_module *, const char *)) \
    X(FuncSetAttribute, , (sn_cu_function *, int, int)) \
    X(LaunchKernelEx, , (const sn_cu_launch *, sn_cu_function *, void **, void **)) \
    X(StreamCreate, , (sn_cu_stream **, unsigned)) \
    X(StreamDestroy, _v2, (sn_cu_stream *)) \
    X(StreamSynchronize, , (sn_cu_stream *)) \
    X(StreamWaitEvent, , (sn_cu_stream *, sn_cu_event *, unsigned)) \
    X(StreamIsCapturing, , (sn_cu_stream *, int *)) \
    X(StreamBeginCapture, _v2, (sn_cu_stream *, int)) \
    X(StreamEndCapture, , (sn_cu_stream *, sn_cu_graph **)) \
    X(EventCreate, , (sn_cu_event **, unsigned)) \
    X(EventDestroy, _v2, (sn_cu_event *)) \
    X(EventRecord, , (sn_cu_event *, sn_cu_stream *)) \
    X(EventSynchronize, , (sn_cu_event *)) \
    X(EventElapsedTime, , (float *, sn_cu_event *, sn_cu_event *)) \
    X(GraphCreate, , (sn_cu_graph **, unsigned)) \
    X(GraphDestroy, , (sn_cu_graph *)) \
    X(GraphAddKernelNode, _v2, (sn_cu_node **, sn_cu_graph *, sn_cu_node *const *, size_t, \
                                const sn_cu_kernel_node *)) \
    X(GraphAddChildGraphNode, , (sn_cu_node **, sn_cu_graph *, sn_cu_node *const *, size_t, \
                                 sn_cu_graph *)) \
    X(GraphExecChildGraphNodeSetParams, , (sn_cu_exec *, sn_cu_node *, sn_cu_graph *)) \
    X(GraphAddDependencies, _v2, (sn_cu_graph *, sn_cu_node *const *, sn_cu_node *const *, \
                                  const sn_cu_edge *, size_t)) \
    X(GraphInstantiateWithFlags, , (sn_cu_exec **, sn_cu_graph *, unsigned long long)) \
    X(GraphExecDestroy, , (sn_cu_exec *)) \
    X(GraphExecKernelNodeSetParams, _v2, (sn_cu_exec *, sn_cu_node *, const sn_cu_kernel_node *)) \
    X(GraphUpload, , (sn_cu_exec *, sn_cu_stream *)) \
    X(GraphLaunch, , (sn_cu_exec *, sn_cu_stream *)) \
    X(TensorMapEncodeIm2col, , (sn_cu_map *, int, uint32_t, void *, const uint64_t *, \
                                const uint64_t *, const int *, const int *, uint32_t, uint32_t, \
                                const uint32_t *, int, int, int, int)) \
    X(TensorMapEncodeTiled, , (sn_cu_map *, int, uint32_t, void *, const uint64_t *, \
                               const uint64_t *, const uint32_t *, const uint32_t *, int, int, \
                               int, int))
/* clang-format on */

typedef struct sn_driver {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are a declarator's parts */
#define SN_CU_MEMBER(name, suffix, parameters) int(*name) parameters;
    SN_CU_CALLS(SN_CU_MEMBER)
#undef SN_CU_MEMBER
} sn_driver;

/* Filled once sn_driver_start has succeeded. */
extern sn_driver sn_cu;

/* Loads and starts the driver, once. A host with no driver or no card is SN_ERR_NO_DEVICE. */
sn_status sn_driver_start(sn_error *err);

/* Calls cuNAME, and yields a status whose message has the driver's words. */
#define SN_CU(err, name, ...) sn_driver_check(sn_cu.name(__VA_ARGS__), "cu" #name, (err))
void sn_driver_explain(sn_error *err, sn_status status, int result, const char *call);

static inline sn_status sn_driver_check(int result, const char *call, sn_error *err)
{
    sn_status status = result == SN_CU_OUT_OF_MEMORY ? SN_ERR_MEMORY : SN_ERR_DEVICE;

    if (!result)
        return SN_OK;
    sn_driver_explain(err, status, result, call);
    return status;
}
