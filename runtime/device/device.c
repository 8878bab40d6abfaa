#include "runtime/device/device.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "runtime/base/dtype.h"

enum { ALL_SHARED = 100 /* percent */ };

typedef struct kernel {
    sn_cu_function *function;
    unsigned shared;
} kernel;

sn_status sn_device_open(sn_device *device, int ordinal, sn_error *err)
{
    sn_card card;

    SN_TRY(sn_card_query(&card, ordinal, err));
    SN_TRY(SN_CU(err, DevicePrimaryCtxRetain, &device->context, card.handle));
    device->card = card;
    return SN_OK;
}

void sn_device_close(sn_device *device)
{
    bool entered = !sn_device_enter(device, NULL);

    sn_cublas_close(device->cublas);
    sn_arena_free(&device->arena);
    if (entered)
        sn_device_leave(device);
}

sn_status sn_device_enter(const sn_device *device, sn_error *err)
{
    return device->context ? SN_CU(err, CtxPushCurrent, device->context) : SN_OK;
}

void sn_device_leave(const sn_device *device)
{
    sn_cu_context *left;

    if (device->context)
        sn_cu.CtxPopCurrent(&left);
}

static sn_status check_budget(const sn_device *device, size_t used, size_t size, const char *what,
                              sn_error *err)
{
    if (!device->budget || (size <= device->budget && used <= device->budget - size))
        return SN_OK;
    return sn_fail(err, SN_ERR_MEMORY,
                   "%zu bytes are needed for %s, but the budget is %zu and has %zu free", size,
                   what, device->budget, device->budget > used ? device->budget - used : 0);
}

sn_status sn_device_afford(const sn_device *device, size_t size, size_t freed, const char *what,
                           sn_error *err)
{
    size_t spare, total;

    SN_TRY(check_budget(device, device->used - freed, size, what, err));
    if (!device->context || size <= freed)
        return SN_OK;
    SN_TRY(SN_CU(err, MemGetInfo, &spare, &total));
    return size - freed <= spare
               ? SN_OK
               : sn_fail(err, SN_ERR_MEMORY,
                         "%zu bytes are needed for %s, but card %d has %zu free, of %zu", size,
                         what, device->card.ordinal, spare + freed, total);
}

static sn_status allocate(void **out, const sn_device *device, size_t size, sn_error *err)
{
    if (device->context)
        return SN_CU(err, MemAlloc, out, size);
    return posix_memalign(out, SN_DEVICE_ALIGNMENT, size) ? sn_fail_memory(err) : SN_OK;
}

sn_status sn_device_alloc(sn_block *out, sn_device *device, size_t size, const char *what,
                          sn_error *err)
{
    void *data = NULL;
    sn_status st;

    *out = (sn_block){0};
    if (!size)
        return SN_OK;
    st = check_budget(device, atomic_fetch_add(&device->used, size), size, what, err);
    if (!st && (st = allocate(&data, device, size, err)))
        sn_error_prefix(err, "cannot allocate %zu bytes for %s", size, what);
    if (st)
        device->used -= size;
    else
        *out = (sn_block){data, size};
    return st;
}

void sn_device_free(sn_device *device, sn_block *block)
{
    if (block->data && device->context) {
        sn_cu.CtxSynchronize();
        sn_cu.MemFree(block->data);
    } else {
        free(block->data);
    }
    device->used -= block->size;
    *block = (sn_block){0};
}

sn_status sn_device_check(const sn_device *device, const sn_tensor *tensor, sn_error *err)
{
    int wanted[] = {SN_CU_POINTER_MEMORY_TYPE, SN_CU_POINTER_ORDINAL, SN_CU_POINTER_RANGE_START,
                    SN_CU_POINTER_RANGE_SIZE};
    int memory = 0, ordinal = 0;
    size_t start = 0, size = 0, left;
    void *answers[] = {&memory, &ordinal, &start, &size};

    if (!device->context)
        return sn_fail(err, SN_ERR_INVALID, "%s is on a card, but the engine runs on the CPU",
                       tensor->name);
    SN_TRY(SN_CU(err, PointerGetAttributes, SN_COUNT(wanted), wanted, answers, tensor->data));
    if (memory != SN_CU_MEMORY_DEVICE)
        return sn_fail(err, SN_ERR_INVALID, "%s is marked on_device, but is not a card's memory",
                       tensor->name);
    if (ordinal != device->card.ordinal)
        return sn_fail(err, SN_ERR_INVALID, "%s is on card %d, but the engine runs on card %d",
                       tensor->name, ordinal, device->card.ordinal);
    left = start + size - (uintptr_t)tensor->data;
    if (size && sn_tensor_bytes(tensor) > left)
        return sn_fail(err, SN_ERR_INVALID, "%s needs %zu bytes, but its allocation ends after %zu",
                       tensor->name, sn_tensor_bytes(tensor), left);
    return SN_OK;
}

sn_status sn_device_check_host(const sn_device *device, const sn_tensor *tensor, sn_error *err)
{
    int wanted = SN_CU_POINTER_MEMORY_TYPE, memory = 0;

    if (device->context)
        SN_TRY(SN_CU(err, PointerGetAttributes, 1, &wanted, (void *[]){&memory}, tensor->data));
    if (memory == SN_CU_MEMORY_DEVICE)
        return sn_fail(err, SN_ERR_INVALID, "%s is a card's memory, but is not marked on_device",
                       tensor->name);
    return SN_OK;
}

static void unload(void *module)
{
    sn_cu.ModuleUnload(module);
}

static sn_status load(kernel **out, sn_device *device, sn_span cubin, const char *entry,
                      sn_error *err)
{
    /* The driver reads the image as ELF structures, so it gets an aligned copy, which it may keep.
     */
    char *image = sn_arena_alloc(&device->arena, cubin.size + 1, 1);
    kernel *k = SN_NEW(&device->arena, kernel, 1);
    sn_cu_module *module;

    if (!image || !k)
        return sn_fail_memory(err);
    memcpy(image, cubin.data, cubin.size);
    SN_TRY(SN_CU(err, ModuleLoadData, &module, image));
    SN_TRY(sn_arena_own(&device->arena, module, unload, err));
    SN_TRY(SN_CU(err, ModuleGetFunction, &k->function, module, entry));
    /* With one carve-out for all, the card need not drain between kernels to change it. */
    SN_TRY(SN_CU(err, FuncSetAttribute, k->function, SN_CU_SHARED_CARVEOUT, ALL_SHARED));
    *out = k;
    return SN_OK;
}

static sn_status find_or_load(sn_cu_function **out, sn_device *device, sn_span cubin,
                              const char *entry, unsigned shared, sn_error *err)
{
    XXH128_hash_t hash = XXH3_128bits(cubin.data, cubin.size);
    const char *key = sn_arena_printf(&device->arena, "%016" PRIx64 "%016" PRIx64 "%s", hash.high64,
                                      hash.low64, entry);
    void **slot = key ? sn_map_slot(&device->kernels, &device->arena, key) : NULL;
    kernel *k = slot ? *slot : NULL;

    if (!slot)
        return sn_fail_memory(err);
    if (!k)
        SN_TRY(load(&k, device, cubin, entry, err));
    *slot = k;
    if (shared > k->shared) {
        SN_TRY(SN_CU(err, FuncSetAttribute, k->function, SN_CU_MAX_DYNAMIC_SHARED, (int)shared));
        k->shared = shared;
    }
    *out = k->function;
    return SN_OK;
}

sn_status sn_device_kernel(sn_cu_function **out, sn_device *device, sn_span cubin,
                           const char *entry, unsigned shared, sn_error *err)
{
    sn_status st;

    pthread_mutex_lock(&device->lock);
    st = find_or_load(out, device, cubin, entry, shared, err);
    pthread_mutex_unlock(&device->lock);
    return st;
}

sn_status sn_device_cublas(sn_cublas **out, sn_device *device, sn_error *err)
{
    sn_status st;

    pthread_mutex_lock(&device->lock);
    st = device->cublas ? SN_OK : sn_cublas_open(&device->cublas, err);
    *out = device->cublas;
    pthread_mutex_unlock(&device->lock);
    return st;
}
