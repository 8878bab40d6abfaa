/* One file of a checkpoint: safetensors or GGUF, with weights that may be encoded. */
#pragma once

#include "runtime/base/safetensors.h"
#include "runtime/weights/encoding.h"

/* In a safetensors file's metadata, this and a tensor's name gives "ENCODING ROWS COLUMNS". */
#define SN_ENCODING_KEY "sn.encoding."

/* An encoded one has the shape that it decodes to, and the dtype f32. */
typedef struct sn_stored {
    sn_tensor tensor;
    sn_encoding encoding;
} sn_stored;

typedef struct sn_weights_file {
    const sn_mapping *file;
    const cJSON *metadata; /* of a safetensors file; else NULL */
    sn_stored *weights;
    size_t count;
    sn_map by_name; /* to sn_stored */
} sn_weights_file;

/* Maps and checks a file, for as long as the arena lasts. Threads may share the result. */
sn_status sn_weights_file_open(const sn_weights_file **out, sn_arena *arena, const char *path,
                               sn_error *err);

size_t sn_stored_bytes(const sn_stored *weight);
/* Elements as f32. Of an encoded weight, `first` and `count` are multiples of SN_RUN. */
sn_status sn_stored_read(float *out, const sn_stored *weight, size_t first, size_t count,
                         sn_error *err);

/* For the two readers. The first refuses a shape that is impossible, or that splits a block. */
sn_status sn_stored_check(const sn_stored *weight, const char *path, sn_error *err);
sn_status sn_gguf_read(sn_weights_file *out, sn_arena *arena, sn_error *err);
