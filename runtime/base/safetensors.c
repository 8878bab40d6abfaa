#include "runtime/base/safetensors.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/base/dtype.h"

enum { PREFIX = 8, MAX_HEADER = 100000000 };

#define METADATA "__metadata__"

static const char *const tags[] = {
    [SN_F32] = "F32", [SN_F16] = "F16", [SN_BF16] = "BF16", [SN_F64] = "F64", [SN_I64] = "I64",
    [SN_I32] = "I32", [SN_I16] = "I16", [SN_I8] = "I8",     [SN_U64] = "U64", [SN_U32] = "U32",
    [SN_U16] = "U16", [SN_U8] = "U8",   [SN_BOOL] = "BOOL",
};

static sn_status read_dtype(sn_dtype *out, const sn_json *doc, const cJSON *entry, sn_error *err)
{
    const char *tag;

    SN_TRY(sn_json_string(&tag, doc, entry, "dtype", err));
    for (size_t i = 0; i < SN_COUNT(tags); i++)
        if (!strcmp(tag, tags[i])) {
            *out = (sn_dtype)i;
            return SN_OK;
        }
    return sn_fail(err, SN_ERR_UNSUPPORTED, "%s: %s has the dtype %s, which is not supported",
                   doc->name, entry->string, tag);
}

static sn_status read_tensor(sn_tensor *out, const sn_json *doc, const cJSON *entry, sn_span data,
                             sn_error *err)
{
    const cJSON *shape, *offsets;
    int64_t begin, end;

    out->name = entry->string;
    SN_TRY(read_dtype(&out->dtype, doc, entry, err));
    SN_TRY(sn_json_array(&shape, doc, entry, "shape", err));
    for (const cJSON *extent = shape->child; extent; extent = extent->next) {
        if (out->rank == SN_MAX_RANK)
            return sn_json_fail(err, doc, shape, "has more than %d dimensions", SN_MAX_RANK);
        SN_TRY(sn_json_int(&out->shape[out->rank++], doc, extent, NULL, err));
    }
    SN_TRY(sn_json_array(&offsets, doc, entry, "data_offsets", err));
    if (cJSON_GetArraySize(offsets) != 2)
        return sn_json_fail(err, doc, offsets, "must be two numbers");
    SN_TRY(sn_json_int(&begin, doc, offsets->child, NULL, err));
    SN_TRY(sn_json_int(&end, doc, offsets->child->next, NULL, err));
    if (!sn_tensor_is_sound(out) || begin < 0 || end - begin != (int64_t)sn_tensor_bytes(out))
        return sn_json_fail(err, doc, entry, "its shape and its offsets disagree");
    if ((size_t)end > data.size)
        return sn_fail(err, SN_ERR_CORRUPT, "%s is cut short: %s lies past its end", doc->name,
                       out->name);
    out->data = (char *)data.data + begin;
    return SN_OK;
}

static int by_place(const void *a, const void *b)
{
    const sn_span *x = a, *y = b;

    if (x->data != y->data)
        return x->data < y->data ? -1 : 1;
    return (x->size > y->size) - (x->size < y->size);
}

static sn_status check_cover(const sn_safetensors *set, sn_arena *arena, sn_span data,
                             sn_error *err)
{
    sn_span *spans = SN_NEW(arena, sn_span, set->count);
    const char *at = data.data;
    size_t i = 0;

    if (!spans)
        return sn_fail_memory(err);
    for (size_t j = 0; j < set->count; j++)
        spans[j] = (sn_span){set->tensors[j].data, sn_tensor_bytes(&set->tensors[j])};
    qsort(spans, set->count, sizeof *spans, by_place);
    for (; i < set->count && spans[i].data == at; i++)
        at += spans[i].size;
    if (i < set->count || at != (const char *)data.data + data.size)
        return sn_fail(err, SN_ERR_CORRUPT, "%s: its tensors overlap, or leave bytes unused",
                       set->file->path);
    return SN_OK;
}

static sn_status read_header(const sn_json **out, sn_span *data, sn_arena *arena,
                             const sn_mapping *file, sn_error *err)
{
    static const char pointer[] = "version https://git-lfs";
    uint64_t size;

    if (file->size >= sizeof pointer && !memcmp(file->data, pointer, sizeof pointer - 1))
        return sn_fail(err, SN_ERR_INVALID, "%s is a Git LFS pointer; run `git lfs pull`",
                       file->path);
    if (file->size <= PREFIX || file->data[PREFIX] != '{')
        return sn_fail(err, SN_ERR_INVALID, "%s is not a safetensors file", file->path);
    memcpy(&size, file->data, PREFIX);
    if (size > MAX_HEADER || size > file->size - PREFIX)
        return sn_fail(err, SN_ERR_CORRUPT, "%s is cut short, or is not a safetensors file",
                       file->path);
    *data = (sn_span){file->data + PREFIX + size, file->size - PREFIX - size};
    return sn_json_parse(out, arena, file->path, (const char *)file->data + PREFIX, size, err);
}

static sn_status read_metadata(const cJSON **out, const sn_json *doc, const cJSON *entry,
                               sn_error *err)
{
    const char *text;

    if (cJSON_IsNull(entry))
        return SN_OK;
    SN_TRY(sn_json_object(out, doc, entry, NULL, err));
    for (const cJSON *item = entry->child; item; item = item->next)
        SN_TRY(sn_json_string(&text, doc, item, NULL, err));
    return SN_OK;
}

sn_status sn_safetensors_open(const sn_safetensors **out, sn_arena *arena, const char *path,
                              sn_error *err)
{
    const sn_mapping *file;

    SN_TRY(sn_file_map(&file, arena, path, err));
    return sn_safetensors_read(out, arena, file, err);
}

sn_status sn_safetensors_read(const sn_safetensors **out, sn_arena *arena, const sn_mapping *file,
                              sn_error *err)
{
    sn_safetensors *set = SN_NEW(arena, sn_safetensors, 1);
    const sn_json *doc;
    sn_span data;

    if (!set)
        return sn_fail_memory(err);
    set->file = file;
    SN_TRY(read_header(&doc, &data, arena, set->file, err));
    if (!(set->tensors = SN_NEW(arena, sn_tensor, (size_t)cJSON_GetArraySize(doc->root))))
        return sn_fail_memory(err);
    for (const cJSON *entry = doc->root->child; entry; entry = entry->next) {
        void **slot;

        if (!strcmp(entry->string, METADATA)) {
            SN_TRY(read_metadata(&set->metadata, doc, entry, err));
            continue;
        }
        SN_TRY(read_tensor(&set->tensors[set->count], doc, entry, data, err));
        if (!(slot = sn_map_slot(&set->by_name, arena, entry->string)))
            return sn_fail_memory(err);
        *slot = &set->tensors[set->count++];
    }
    SN_TRY(check_cover(set, arena, data, err));
    *out = set;
    return SN_OK;
}

static bool add_entry(cJSON *header, const sn_tensor *tensor, size_t offset)
{
    cJSON *entry = cJSON_AddObjectToObject(header, tensor->name), *list;
    bool ok = cJSON_AddStringToObject(entry, "dtype", tags[tensor->dtype]);

    ok = (list = cJSON_AddArrayToObject(entry, "shape")) && ok;
    for (int i = 0; ok && i < tensor->rank; i++)
        ok = cJSON_AddItemToArray(list, cJSON_CreateNumber((double)tensor->shape[i]));
    return ok && (list = cJSON_AddArrayToObject(entry, "data_offsets")) &&
           cJSON_AddItemToArray(list, cJSON_CreateNumber((double)offset)) &&
           cJSON_AddItemToArray(list,
                                cJSON_CreateNumber((double)(offset + sn_tensor_bytes(tensor))));
}

/* NULL when memory runs out. */
static char *print_header(const sn_tensor *tensors, size_t count, const cJSON *metadata)
{
    cJSON *header = cJSON_CreateObject();
    bool ok = header;
    char *text;

    if (ok && metadata)
        ok = cJSON_AddItemReferenceToObject(header, METADATA, (cJSON *)metadata);
    for (size_t i = 0, offset = 0; ok && i < count; offset += sn_tensor_bytes(&tensors[i++]))
        ok = add_entry(header, &tensors[i], offset);
    text = ok ? cJSON_PrintUnformatted(header) : NULL;
    cJSON_Delete(header);
    return text;
}

sn_status sn_safetensors_header(sn_buf *out, const sn_tensor *tensors, size_t count,
                                const cJSON *metadata, sn_error *err)
{
    char *header = print_header(tensors, count, metadata);
    uint64_t padded = header ? (strlen(header) + 7) / 8 * 8 : 0;

    sn_buf_add(out, &padded, PREFIX);
    sn_buf_printf(out, "%-*s", (int)padded, header ? header : "");
    cJSON_free(header);
    return padded && !out->failed ? SN_OK : sn_fail_memory(err);
}

sn_status sn_safetensors_write(const char *path, const sn_tensor *tensors, size_t count,
                               const cJSON *metadata, sn_error *err)
{
    sn_span *parts = sn_realloc(NULL, (1 + count) * sizeof *parts);
    sn_buf header = {0};
    sn_status st =
        parts ? sn_safetensors_header(&header, tensors, count, metadata, err) : sn_fail_memory(err);

    if (!st) {
        parts[0] = (sn_span){header.data, header.size};
        for (size_t i = 0; i < count; i++)
            parts[1 + i] = (sn_span){tensors[i].data, sn_tensor_bytes(&tensors[i])};
        st = sn_file_write(path, parts, 1 + count, err);
    }
    sn_buf_free(&header);
    free(parts);
    return st;
}
