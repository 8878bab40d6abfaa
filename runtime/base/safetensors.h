/* The safetensors container, which holds weights, packages and results. */
#pragma once

#include "runtime/base/file.h"
#include "runtime/base/json.h"
#include "runtime/base/map.h"

typedef struct sn_safetensors {
    const sn_mapping *file;
    const cJSON *metadata; /* strings by name; NULL when the file has none */
    sn_tensor *tensors;    /* in the header's order; `data` points into `file`, unaligned */
    size_t count;
    sn_map by_name; /* to sn_tensor */
} sn_safetensors;

/* Maps and checks a file, for as long as the arena lasts. Threads may share the result. */
sn_status sn_safetensors_open(const sn_safetensors **out, sn_arena *arena, const char *path,
                              sn_error *err);

/* The same for a file that is mapped already. */
sn_status sn_safetensors_read(const sn_safetensors **out, sn_arena *arena, const sn_mapping *file,
                              sn_error *err);

/* What goes before the tensors' bytes, which follow in this order. Their data is not read. */
sn_status sn_safetensors_header(sn_buf *out, const sn_tensor *tensors, size_t count,
                                const cJSON *metadata, sn_error *err);
/* Writes host tensors in the order given, atomically. `metadata` may be NULL. */
sn_status sn_safetensors_write(const char *path, const sn_tensor *tensors, size_t count,
                               const cJSON *metadata, sn_error *err);
