#include "builders/quantize/quantize.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "builders/quantize/encode.h"
#include "runtime/base/crew.h"
#include "runtime/base/dtype.h"
#include "runtime/base/path.h"
#include "runtime/base/temporary.h"
#include "runtime/package/shards.h"

/* A matrix with fewer rows is a small table, which saves nothing and is sensitive. */
enum { LEAST_ROWS = 32, BLOCK = 32 };

static bool matches(sn_words globs, const char *name)
{
    for (size_t i = 0; i < globs.count; i++)
        if (!fnmatch(globs.items[i], name, 0))
            return true;
    return false;
}

static sn_encoding choose(const sn_quantizing *q, const sn_tensor *tensor)
{
    if (tensor->rank != 2 || !sn_dtype_is_float(tensor->dtype) || tensor->shape[0] < LEAST_ROWS ||
        !tensor->shape[1] || tensor->shape[1] % BLOCK || matches(q->skip, tensor->name))
        return SN_PLAIN;
    return q->encoding == SN_Q4_TILED && matches(q->keep, tensor->name) ? SN_Q8_2F : q->encoding;
}

static sn_status add_file(sn_quantizing *q, sn_map *seen, sn_arena *arena, const char *path,
                          sn_error *err)
{
    const sn_weights_file *file;
    const cJSON *entry;

    SN_TRY(sn_weights_file_open(&file, arena, path, err));
    cJSON_ArrayForEach (entry, file->metadata)
        if (!sn_json_get(q->metadata, entry->string))
            cJSON_AddStringToObject(q->metadata, entry->string, entry->valuestring);
    for (const sn_stored *from = file->weights; from < file->weights + file->count; from++) {
        sn_encoding encoding = choose(q, &from->tensor);

        if (from->encoding)
            return sn_fail(err, SN_ERR_INVALID,
                           "%s: %s is %s already; start from the checkpoint in 16 bits", path,
                           from->tensor.name, sn_encoding_name(from->encoding));
        if (sn_map_get(seen, from->tensor.name))
            continue;
        *sn_map_slot(seen, arena, from->tensor.name) = seen;
        *SN_PUSH(arena, q->items, q->count) = (sn_quantized){
            from, encoding, .bytes = sn_stored_bytes(&(sn_stored){from->tensor, encoding})};
    }
    return SN_OK;
}

static sn_status check_globs(const sn_quantizing *q, sn_words globs, sn_error *err)
{
    for (size_t i = 0; i < globs.count; i++) {
        size_t j = 0;

        while (j < q->count &&
               !matches((sn_words){globs.items + i, 1}, q->items[j].from->tensor.name))
            j++;
        if (j == q->count)
            return sn_fail(err, SN_ERR_INVALID, "no tensor's whole name matches %s",
                           globs.items[i]);
    }
    return SN_OK;
}

sn_status sn_quantize_plan(sn_quantizing *q, sn_arena *arena, const char *source, sn_error *err)
{
    sn_words paths = {0};
    sn_map seen = {0};

    q->metadata = sn_json_new(arena);
    SN_TRY(sn_shards_list(&paths, arena, source, err));
    for (size_t i = 0; i < paths.count; i++)
        if (!sn_shards_is_index(paths.items[i]))
            SN_TRY(add_file(q, &seen, arena, paths.items[i], err));
    SN_TRY(check_globs(q, q->keep, err));
    return check_globs(q, q->skip, err);
}

typedef struct writing {
    sn_quantizing *q;
    const char *path, *draft;
} writing;

static sn_status write_one(void *user, size_t index, sn_arena *scratch, sn_error *err)
{
    const writing *w = user;
    sn_quantized *item = &w->q->items[index];
    void *bytes =
        item->encoding ? sn_arena_alloc(scratch, item->bytes, 1) : item->from->tensor.data;
    int fd = sn_file_open(scratch, w->draft, O_WRONLY);
    sn_status st = item->encoding
                       ? sn_encode(bytes, &item->error, item->encoding, item->from, scratch, err)
                       : SN_OK;

    if (st) {
        sn_error_prefix(err, "%s", item->from->tensor.name);
        return st;
    }
    if (fd < 0 || lseek(fd, (off_t)item->offset, SEEK_SET) < 0)
        return sn_fail_errno(err, "cannot write %s", w->path);
    return sn_file_write_all(fd, bytes, item->bytes, w->path, err);
}

static sn_status write_header(sn_quantizing *q, sn_arena *arena, int fd, const char *path,
                              sn_error *err)
{
    sn_tensor *tensors = SN_NEW(arena, sn_tensor, q->count);
    sn_buf header = {0};
    sn_status st;

    for (size_t i = 0; i < q->count; i++) {
        const sn_quantized *item = &q->items[i];
        const sn_tensor *from = &item->from->tensor;

        tensors[i] =
            item->encoding ? (sn_tensor){from->name, SN_U8, 1, {(int64_t)item->bytes}} : *from;
        if (item->encoding)
            cJSON_AddStringToObject(
                q->metadata, sn_arena_printf(arena, SN_ENCODING_KEY "%s", from->name),
                sn_arena_printf(arena, "%s %lld %lld", sn_encoding_name(item->encoding),
                                (long long)from->shape[0], (long long)from->shape[1]));
    }
    if (!(st = sn_safetensors_header(&header, tensors, q->count, q->metadata, err)))
        st = sn_file_write_all(fd, header.data, header.size, path, err);
    for (size_t i = 0, offset = header.size; i < q->count; offset += q->items[i++].bytes)
        q->items[i].offset = offset;
    sn_buf_free(&header);
    return st;
}

sn_status sn_quantize_write(sn_quantizing *q, sn_arena *arena, const char *path, size_t threads,
                            sn_error *err)
{
    sn_temporary draft;
    sn_status st;

    SN_TRY(sn_temporary_open(&draft, path, err));
    if (!(st = write_header(q, arena, draft.fd, path, err)) &&
        !(st = sn_crew_run(q->count, threads, write_one, &(writing){q, path, draft.path}, err)))
        st = fsync(draft.fd) ? sn_fail_errno(err, "cannot write %s", path)
                             : sn_rename(draft.path, path, err);
    sn_temporary_drop(&draft);
    return st;
}
