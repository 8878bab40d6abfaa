#include "runtime/weights/weight_file.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/base/dtype.h"

static sn_status read_encoding(sn_stored *weight, char *text, const char *path, sn_error *err)
{
    sn_tensor *tensor = &weight->tensor;
    size_t bytes = sn_tensor_bytes(tensor);
    const char *name = strsep(&text, " ");

    if (!(weight->encoding = sn_encoding_find(name)))
        return sn_fail(err, SN_ERR_UNSUPPORTED,
                       "%s: %s has the encoding %.100s, which is not supported", path, tensor->name,
                       name);
    tensor->dtype = SN_F32, tensor->rank = 2;
    for (int i = 0; i < 2; i++)
        tensor->shape[i] = text ? strtoll(text, &text, 10) : -1;
    SN_TRY(sn_stored_check(weight, path, err));
    return sn_stored_bytes(weight) == bytes
               ? SN_OK
               : sn_fail(err, SN_ERR_CORRUPT, "%s: %s has %zu bytes, and its encoding needs %zu",
                         path, tensor->name, bytes, sn_stored_bytes(weight));
}

static sn_status read_safetensors(sn_weights_file *out, sn_arena *arena, sn_error *err)
{
    const sn_safetensors *set;

    SN_TRY(sn_safetensors_read(&set, arena, out->file, err));
    SN_TRY(SN_ALLOCATE(out->weights, arena, set->count, err));
    out->metadata = set->metadata;
    for (; out->count < set->count; out->count++)
        out->weights[out->count].tensor = set->tensors[out->count];
    for (const cJSON *item = set->metadata ? set->metadata->child : NULL; item; item = item->next) {
        size_t length = strlen(SN_ENCODING_KEY);
        const sn_tensor *tensor = strncmp(item->string, SN_ENCODING_KEY, length)
                                      ? NULL
                                      : sn_map_get(&set->by_name, item->string + length);
        char *text = tensor ? sn_arena_strdup(arena, item->valuestring) : NULL;

        if (tensor)
            SN_TRY(text ? read_encoding(&out->weights[tensor - set->tensors], text, out->file->path,
                                        err)
                        : sn_fail_memory(err));
    }
    return SN_OK;
}

sn_status sn_weights_file_open(const sn_weights_file **out, sn_arena *arena, const char *path,
                               sn_error *err)
{
    sn_weights_file *set;

    SN_TRY(SN_ALLOCATE(set, arena, 1, err));
    SN_TRY(sn_file_map(&set->file, arena, path, err));
    SN_TRY(set->file->size >= 4 && !memcmp(set->file->data, "GGUF", 4)
               ? sn_gguf_read(set, arena, err)
               : read_safetensors(set, arena, err));
    for (sn_stored *weight = set->weights; weight < set->weights + set->count; weight++) {
        void **slot = sn_map_slot(&set->by_name, arena, weight->tensor.name);

        if (!slot)
            return sn_fail_memory(err);
        if (*slot)
            return sn_fail(err, SN_ERR_CORRUPT, "%s has %s twice", path, weight->tensor.name);
        *slot = weight;
    }
    *out = set;
    return SN_OK;
}
