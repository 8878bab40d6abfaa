/* One file of a checkpoint: safetensors or GGUF, with weights that may be encoded. */
#pragma once

#include "runtime/base/safetensors.h"
#include "runtime/weights/stored.h"

/* In a safetensors file's metadata, this and a tensor's name gives "ENCODING ROWS COLUMNS". */
#define SN_ENCODING_KEY "sn.encoding."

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

/* The reader of GGUF, for that function. */
sn_status sn_gguf_read(sn_weights_file *out, sn_arena *arena, sn_error *err);
