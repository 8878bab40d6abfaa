/* Copying and filling dense tensors, on the host or in a stream of the card. */
#pragma once

#include "runtime/device/driver.h"

/*
 * Copies the elements whose places both tensors have, which pads or crops. They must agree in dtype
 * and rank. Pageable host memory is done with on return.
 */
sn_status sn_copy(const sn_tensor *to, const sn_tensor *from, sn_cu_stream *stream, sn_error *err);

sn_status sn_fill(const sn_tensor *tensor, double value, sn_cu_stream *stream, sn_error *err);

/* `size` bytes as a tensor. */
static inline sn_tensor sn_bytes(const void *data, size_t size, bool on_device)
{
    return (sn_tensor){NULL, SN_U8, 1, {(int64_t)size}, (void *)data, on_device};
}
