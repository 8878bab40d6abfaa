/* A checkpoint as one safetensors file, with its matrices encoded. */
#pragma once

#include "runtime/base/words.h"
#include "runtime/weights/weight_file.h"

typedef struct sn_quantized {
    const sn_stored *from;
    sn_encoding encoding; /* SN_PLAIN for one that is copied as it is */
    size_t offset, bytes;
    double error; /* relative L2, once it is written */
} sn_quantized;

typedef struct sn_quantizing {
    sn_encoding encoding;
    sn_words keep, skip; /* globs of names: kept at 8 bits; left alone */

    sn_quantized *items; /* sn_quantize_plan fills in these */
    size_t count;
    cJSON *metadata;
} sn_quantizing;

/* Opens the checkpoint and chooses each tensor's encoding. A glob that matches nothing is refused.
 */
sn_status sn_quantize_plan(sn_quantizing *q, sn_arena *arena, const char *source, sn_error *err);
/* Writes it atomically. Each thread holds one tensor at a time. */
sn_status sn_quantize_write(sn_quantizing *q, sn_arena *arena, const char *path, size_t threads,
                            sn_error *err);
