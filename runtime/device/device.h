/*
 * Where one engine runs: a card's primary context, or the host. It counts memory against a budget
 * and holds each kernel once. Threads may share it. All but open and close need it entered.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "runtime/base/file.h"
#include "runtime/base/map.h"
#include "runtime/device/card.h"
#include "runtime/device/cublas.h"

/* Starts as SN_DEVICE_INIT, which is the host. */
typedef struct sn_device {
    sn_cu_context *context; /* NULL for the host */
    sn_card card;
    size_t budget; /* 0 for none */
    atomic_size_t used;
    pthread_mutex_t lock; /* guards the rest */
    sn_arena arena;
    sn_map kernels;
    sn_cublas *cublas;
} sn_device;

#define SN_DEVICE_INIT                                                                             \
    ((sn_device){.card.ordinal = SN_DEVICE_CPU, .lock = PTHREAD_MUTEX_INITIALIZER})

/* The primary context is never released: as with the CUDA runtime, it ends with the process. */
sn_status sn_device_open(sn_device *device, int ordinal, sn_error *err);
void sn_device_close(sn_device *device);

/* Makes the card this thread's current one, and then gives the thread back the one that it had. */
sn_status sn_device_enter(const sn_device *device, sn_error *err);
void sn_device_leave(const sn_device *device);

/* Starts as {0}. */
typedef struct sn_block {
    char *data;
    size_t size;
} sn_block;

static inline size_t sn_device_align(size_t size)
{
    return (size + SN_DEVICE_ALIGNMENT - 1) / SN_DEVICE_ALIGNMENT * SN_DEVICE_ALIGNMENT;
}

/* Fails, naming `what`, if the budget or the card has no room for `size` more bytes once `freed`
 * are gone. */
sn_status sn_device_afford(const sn_device *device, size_t size, size_t freed, const char *what,
                           sn_error *err);
sn_status sn_device_alloc(sn_block *out, sn_device *device, size_t size, const char *what,
                          sn_error *err);
/* Waits for the card's work first, and leaves the block empty. */
void sn_device_free(sn_device *device, sn_block *block);

/* Checks that a caller's tensor lies wholly inside one allocation on this card. */
sn_status sn_device_check(const sn_device *device, const sn_tensor *tensor, sn_error *err);

/* Checks that one which is said to be on the host is not on a card. */
sn_status sn_device_check_host(const sn_device *device, const sn_tensor *tensor, sn_error *err);

/* The entry point of a cubin, ready for `shared` bytes of dynamic shared memory. */
sn_status sn_device_kernel(sn_cu_function **out, sn_device *device, sn_span cubin,
                           const char *entry, unsigned shared, sn_error *err);

/* Loads cuBLASLt, once. */
sn_status sn_device_cublas(sn_cublas **out, sn_device *device, sn_error *err);
