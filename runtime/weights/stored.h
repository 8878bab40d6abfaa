/* A weight as a file holds it. */
#pragma once

#include "runtime/base/error.h"
#include "runtime/weights/encoding.h"

/* An encoded one has the shape that it decodes to, and the dtype f32. */
typedef struct sn_stored {
    sn_tensor tensor;
    sn_encoding encoding;
} sn_stored;

size_t sn_stored_bytes(const sn_stored *weight);
/* Elements as f32. Of an encoded weight, `first` and `count` are multiples of SN_RUN. */
sn_status sn_stored_read(float *out, const sn_stored *weight, size_t first, size_t count,
                         sn_error *err);

/* Refuses a shape that is impossible, or that splits a block. */
sn_status sn_stored_check(const sn_stored *weight, const char *path, sn_error *err);
