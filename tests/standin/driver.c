/*
 * A stand-in for libcuda.so.1, so that selection, memory and graphs can be tested with no card. Its
 * memory is the host's. Its kernels do nothing, unless tests/emulator compiled them for the host;
 * then they run, and it makes no graphs.
 *
 * STANDIN_CARDS lists capabilities, such as "80,90", and STANDIN_DRIVER is its version. STANDIN_SMS
 * is a card's number of multiprocessors. STANDIN_FAIL names a call that fails. STANDIN_LOG is a
 * file that gets a line, with the card, for each thing that is made. STANDIN_ROGUE, as "hang:N",
 * "fault:N" or "wrong:N", is what a kernel with N bytes of shared memory does; a wrong one also
 * looks fast.
 */
#include <dlfcn.h>
#include <elf.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/device/driver.h"
#include "tests/emulator/map.h"

#define EXPORT __attribute__((visibility("default")))
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { INVALID = 1, NO_DEVICE = 100, UNKNOWN = 999, MOST_BLOCKS = 4096 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
    char *start;
    size_t size;
    int card;
} blocks[MOST_BLOCKS];
static _Thread_local int current[8], depth;
static bool wrong, emulating;

static int capability_of(int card)
{
    char *at = getenv("STANDIN_CARDS");
    long capability = 0;

    for (int i = 0; at && i <= card; i++, at += *at == ',')
        capability = strtol(at, &at, 10);
    return (int)capability;
}

static int outcome(const char *call)
{
    const char *failing = getenv("STANDIN_FAIL");

    return failing && !strcmp(failing, call) ? UNKNOWN : 0;
}

static int logged(const char *call)
{
    FILE *log = getenv("STANDIN_LOG") ? fopen(getenv("STANDIN_LOG"), "ae") : NULL;

    if (log) {
        fprintf(log, "%s %d\n", call, depth ? current[depth - 1] : -1);
        fclose(log);
    }
    return depth ? outcome(call) : INVALID;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DOES(name, parameters, work)                                                               \
    EXPORT int name parameters                                                                     \
    {                                                                                              \
        work;                                                                                      \
        return outcome(#name);                                                                     \
    }
#define NOTHING(name) DOES(name, (void), (void)0)
#define MAKES(name)                                                                                \
    EXPORT int name(void **out)                                                                    \
    {                                                                                              \
        int result = logged(#name);                                                                \
                                                                                                   \
        *out = result ? NULL : blocks;                                                             \
        return result;                                                                             \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

static int setting(const char *name, int usual)
{
    const char *text = getenv(name);

    return text ? (int)strtol(text, NULL, 10) : usual;
}

/* clang-format off */
NOTHING(cuCtxSynchronize) NOTHING(cuModuleUnload) NOTHING(cuFuncSetAttribute)
NOTHING(cuStreamDestroy_v2) NOTHING(cuStreamSynchronize) NOTHING(cuStreamWaitEvent)
NOTHING(cuEventDestroy_v2) NOTHING(cuEventRecord) NOTHING(cuEventSynchronize)
NOTHING(cuGraphDestroy) NOTHING(cuGraphAddDependencies_v2) NOTHING(cuGraphExecDestroy)
NOTHING(cuGraphExecKernelNodeSetParams_v2) NOTHING(cuGraphUpload) 
NOTHING(cuGraphLaunch)
MAKES(cuStreamCreate) MAKES(cuEventCreate)
NOTHING(cuStreamBeginCapture_v2) NOTHING(cuStreamEndCapture) NOTHING(cuGraphExecChildGraphNodeSetParams)
MAKES(cuGraphAddChildGraphNode) MAKES(cuGraphAddKernelNode_v2) MAKES(cuGraphInstantiateWithFlags)

DOES(cuDriverGetVersion, (int *out), *out = setting("STANDIN_DRIVER", 99000))
DOES(cuGetErrorName, (int result, const char **out), *out = "STANDIN_ERROR")
DOES(cuGetErrorString, (int result, const char **out), *out = "the stand-in refuses")
DOES(cuDeviceGetCount, (int *out), for (*out = 0; capability_of(*out);) ++*out)
DOES(cuDeviceGet, (int *out, int card), *out = card)
DOES(cuDeviceGetName, (char *out, int size, int card), snprintf(out, (size_t)size, "Stand-in %d", card))
DOES(cuDeviceTotalMem_v2, (size_t *out, int card), *out = (size_t)1 << 33)
DOES(cuMemGetInfo_v2, (size_t *spare, size_t *total), *spare = (size_t)1 << 32; *total = (size_t)1 << 33)
DOES(cuDeviceGetAttribute, (int *out, int which, int card),
     *out = which == SN_CU_CAPABILITY_MAJOR ? capability_of(card) / 10 : which == SN_CU_CAPABILITY_MINOR ? capability_of(card) % 10 : setting("STANDIN_SMS", 100))
DOES(cuDevicePrimaryCtxRetain, (intptr_t *out, int card), *out = card + 1)
DOES(cuCtxPushCurrent_v2, (intptr_t context), current[depth++] = (int)context - 1)
DOES(cuCtxPopCurrent_v2, (intptr_t *out), *out = current[--depth] + 1)
DOES(cuMemHostAlloc, (void **out, size_t size), *out = calloc(1, size))
DOES(cuMemFreeHost, (void *memory), free(memory))
DOES(cuMemcpyHtoDAsync_v2, (void *to, const void *from, size_t size), memcpy(to, from, size))
DOES(cuMemcpyDtoHAsync_v2, (void *to, const void *from, size_t size), wrong ? memset(to, 1, size) : memcpy(to, from, size); wrong = false)
DOES(cuMemcpyDtoDAsync_v2, (void *to, const void *from, size_t size), memcpy(to, from, size))
DOES(cuMemsetD8Async, (void *to, unsigned char value, size_t count), memset(to, value, count))
DOES(cuMemsetD16Async, (uint16_t *to, uint16_t value, size_t count), while (count--) to[count] = value)
DOES(cuMemsetD32Async, (uint32_t *to, uint32_t value, size_t count), while (count--) to[count] = value)
DOES(cuMemsetD2D32Async, (uint32_t *to, size_t pitch, uint32_t value, size_t width, size_t rows), while (rows--) to[rows * pitch / 4] = value)
DOES(cuModuleGetFunction, (void **out, void *module), *out = module)
DOES(cuStreamIsCapturing, (void *stream, int *out), *out = 0)
DOES(cuEventElapsedTime, (float *out), *out = wrong ? 0.1f : 1)
    /* clang-format on */

    EXPORT int cuInit(void)
{
    return capability_of(0) ? 0 : NO_DEVICE;
}

EXPORT int cuModuleLoadData(void **out, const void *image)
{
    int result = logged("cuModuleLoadData"), file;
    Elf64_Ehdr elf;
    char path[32];

    memcpy(&elf, image, sizeof elf);
    *out = result ? NULL : blocks;
    if (result || elf.e_machine == EM_CUDA)
        return result;
    /* The file stays open, as the loader would take another with its number for the same. */
    snprintf(path, sizeof path, "/proc/self/fd/%d", file = memfd_create("kernel", MFD_CLOEXEC));
    if (write(file, image, elf.e_shoff + (size_t)elf.e_shnum * elf.e_shentsize) < 0 ||
        !(*out = dlopen(path, RTLD_NOW)))
        return INVALID;
    *out = dlsym(*out, "sn_emulate");
    emulating = true;
    return 0;
}

EXPORT int cuGraphCreate(void **out)
{
    int result = emulating ? INVALID : logged("cuGraphCreate");

    *out = result ? NULL : blocks;
    return result;
}

EXPORT int cuLaunchKernelEx(const sn_cu_launch *launch, void (*run)(const void *, void **),
                            void **arguments)
{
    const char *rogue = getenv("STANDIN_ROGUE"), *colon = rogue ? strchr(rogue, ':') : NULL;

    if (emulating)
        run(launch, arguments);
    if (!colon || strtoul(colon + 1, NULL, 10) != launch->shared)
        return outcome("cuLaunchKernelEx");
    while (*rogue == 'h')
        pause();
    wrong = *rogue == 'w';
    return wrong ? 0 : UNKNOWN;
}

/* Refuses what the driver's manual rules out. */
EXPORT int cuTensorMapEncodeTiled(emulated_map *map, int type, uint32_t rank, const char *base,
                                  const uint64_t *dims, const uint64_t *strides,
                                  const uint32_t *box, const uint32_t *steps, int interleave,
                                  int swizzle)
{
    bool fits = (uintptr_t)base % 16 == 0 && (!swizzle || 2 * box[0] <= 16U << swizzle);

    *map = (emulated_map){base, .rank = (uint8_t)rank, swizzle ? 16 << swizzle : 0};
    for (uint32_t i = 0; i < rank; i++) {
        map->strides[i] = i ? strides[i - 1] : 2;
        map->dims[i] = (uint32_t)dims[i], map->box[i] = (uint16_t)box[i];
        fits &= (!i || strides[i - 1] % 16 == 0) && box[i] && box[i] <= 256 && steps[i] <= 8;
    }
    return fits ? outcome("cuTensorMapEncodeTiled") : INVALID;
}

EXPORT int cuTensorMapEncodeIm2col(emulated_map *map, int type, uint32_t rank, const char *base,
                                   const uint64_t *dims, const uint64_t *strides, const int *lower,
                                   const int *upper, uint32_t channels, uint32_t pixels,
                                   const uint32_t *steps, int interleave, int swizzle)
{
    int result = cuTensorMapEncodeTiled(map, type, rank, base, dims, strides,
                                        (uint32_t[]){channels, pixels, 1, 1}, steps, 0, swizzle);

    for (int i = 0; i < 2; i++) {
        map->lower[i] = (int8_t)lower[i], map->upper[i] = (int8_t)upper[i];
        map->steps[i] = (uint8_t)steps[1 + i];
        if (map->lower[i] != lower[i] || map->upper[i] != upper[i])
            result = INVALID;
    }
    return result;
}

EXPORT int cuMemcpy3DAsync_v2(const sn_cu_copy *copy)
{
    char *to = copy->to.host ? copy->to.host : copy->to.device;
    const char *from = copy->from.host ? copy->from.host : copy->from.device;

    for (size_t row = 0; row < copy->height; row++)
        memcpy(to + row * copy->to.pitch, from + row * copy->from.pitch, copy->width);
    return 0;
}

/* The block that holds an address; for NULL, a free one. With the mutex held. */
static size_t find(const char *address)
{
    size_t i = 0;

    while (i < MOST_BLOCKS &&
           (address ? address < blocks[i].start || address >= blocks[i].start + blocks[i].size
                    : blocks[i].size != 0))
        i++;
    return i;
}

EXPORT int cuMemAlloc_v2(void **out, size_t size)
{
    int result = logged("cuMemAlloc_v2");
    size_t i;

    if (result || posix_memalign(out, 256, size))
        return result ? result : SN_CU_OUT_OF_MEMORY;
    pthread_mutex_lock(&mutex);
    i = find(NULL);
    blocks[i].start = memset(*out, emulating ? 0xff : 0, size), blocks[i].size = size,
    blocks[i].card = current[depth - 1];
    pthread_mutex_unlock(&mutex);
    return 0;
}

EXPORT int cuMemFree_v2(void *memory)
{
    pthread_mutex_lock(&mutex);
    blocks[find(memory)].size = 0;
    pthread_mutex_unlock(&mutex);
    free(memory);
    return 0;
}

EXPORT int cuPointerGetAttributes(unsigned count, const int *which, void **answers,
                                  const void *address)
{
    size_t i;

    pthread_mutex_lock(&mutex);
    for (i = find(address); i < MOST_BLOCKS && count--;)
        if (which[count] == SN_CU_POINTER_MEMORY_TYPE || which[count] == SN_CU_POINTER_ORDINAL)
            *(int *)answers[count] =
                which[count] == SN_CU_POINTER_ORDINAL ? blocks[i].card : SN_CU_MEMORY_DEVICE;
        else
            *(size_t *)answers[count] =
                which[count] == SN_CU_POINTER_RANGE_SIZE ? blocks[i].size : (size_t)blocks[i].start;
    pthread_mutex_unlock(&mutex);
    return 0;
}
