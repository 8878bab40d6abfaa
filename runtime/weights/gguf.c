/* GGUF, versions 2 and 3, little-endian. Of its metadata only the alignment matters here. */
#include <string.h>

#include "runtime/base/dtype.h"
#include "runtime/weights/weight_file.h"

enum { U32 = 4, STRING = 8, ARRAY = 9, MOST_NESTING = 8, LEAST_ENTRY = 24, LONGEST_NAME = 4096 };

/* By ggml's numbers. One that is neither a dtype nor an encoding of ours is refused by its name. */
static const char *const types[] = {
    "fp32",    "fp16",  "Q4_0",   "Q4_1",  [6] = "Q5_0", "Q5_1",         "Q8_0",    "Q8_1",
    "Q2_K",    "Q3_K",  "Q4_K",   "Q5_K",  "Q6_K",       "Q8_K",         "IQ2_XXS", "IQ2_XS",
    "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S", "IQ2_S",      "IQ4_XS",       "i8",      "i16",
    "i32",     "i64",   "fp64",   "IQ1_M", "bf16",       [34] = "TQ1_0", "TQ2_0",   [39] = "MXFP4",
};

/* Past the end it gives zeros, and is `spent`. */
typedef struct cursor {
    const unsigned char *at, *end;
    bool spent;
} cursor;

static const unsigned char *take(cursor *c, uint64_t count, uint64_t size)
{
    const unsigned char *first = c->at;

    c->spent |= count > (uint64_t)(c->end - c->at) / size;
    c->at = c->spent ? c->end : c->at + count * size;
    return c->spent ? NULL : first;
}

static uint64_t take_number(cursor *c, size_t size)
{
    const unsigned char *bytes = take(c, 1, size);
    uint64_t number = 0;

    return bytes ? *(uint64_t *)memcpy(&number, bytes, size) : 0;
}

static sn_span take_string(cursor *c)
{
    size_t size = take_number(c, 8);
    const unsigned char *text = take(c, size, 1);

    return text ? (sn_span){text, size} : (sn_span){"", 0};
}

static void skip_values(cursor *c, uint64_t type, uint64_t count, int depth)
{
    static const unsigned char sizes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

    c->spent |= type >= SN_COUNT(sizes) || depth > MOST_NESTING;
    if (!c->spent && sizes[type])
        take(c, count, sizes[type]);
    else
        while (!c->spent && count--) {
            uint64_t inner = type == ARRAY ? take_number(c, 4) : 0;

            if (type == STRING)
                take_string(c);
            else
                skip_values(c, inner, take_number(c, 8), depth + 1);
        }
}

static uint64_t read_alignment(cursor *c, uint64_t count)
{
    static const char key[] = "general.alignment";
    uint64_t alignment = 32;

    while (!c->spent && count--) {
        sn_span name = take_string(c);
        uint64_t type = take_number(c, 4);

        if (type == U32 && name.size == sizeof key - 1 && !memcmp(name.data, key, name.size))
            alignment = take_number(c, 4);
        else
            skip_values(c, type, 1, 0);
    }
    return alignment;
}

static sn_status read_entry(sn_stored *out, uint64_t *offset, cursor *c, sn_arena *arena,
                            const char *path, sn_error *err)
{
    sn_tensor *tensor = &out->tensor;
    sn_span name = take_string(c);
    uint64_t rank = take_number(c, 4), type;
    const char *tag;

    if (rank > SN_MAX_RANK || name.size > LONGEST_NAME)
        return sn_fail(err, SN_ERR_CORRUPT, "%s: its list of tensors is damaged", path);
    if (!(tensor->name = sn_arena_printf(arena, "%.*s", (int)name.size, (const char *)name.data)))
        return sn_fail_memory(err);
    for (tensor->rank = (int)rank; rank--;) /* the innermost comes first */
        tensor->shape[rank] = (int64_t)take_number(c, 8);
    type = take_number(c, 4);
    *offset = take_number(c, 8);
    tag = type < SN_COUNT(types) && types[type] ? types[type] : "unknown";
    if (!(out->encoding = sn_encoding_find(tag)) && !sn_dtype_parse(&tensor->dtype, tag))
        return sn_fail(err, SN_ERR_UNSUPPORTED,
                       "%s: %s has the encoding %s (%d), which is not supported", path,
                       tensor->name, tag, (int)type);
    return sn_stored_check(out, path, err);
}

sn_status sn_gguf_read(sn_weights_file *out, sn_arena *arena, sn_error *err)
{
    const sn_mapping *file = out->file;
    cursor c = {file->data + 4, file->data + file->size};
    uint64_t version = take_number(&c, 4), count = take_number(&c, 8);
    uint64_t alignment = read_alignment(&c, take_number(&c, 8)), *offsets;

    if (version != 2 && version != 3)
        return sn_fail(err, SN_ERR_UNSUPPORTED, "%s is GGUF version %u, and only 2 and 3 are read",
                       file->path, (unsigned)version);
    c.spent |= !alignment || count > file->size / LEAST_ENTRY;
    SN_TRY(SN_ALLOCATE(out->weights, arena, c.spent ? 0 : count, err));
    SN_TRY(SN_ALLOCATE(offsets, arena, c.spent ? 0 : count, err));
    for (; !c.spent && out->count < count; out->count++)
        SN_TRY(read_entry(&out->weights[out->count], &offsets[out->count], &c, arena, file->path,
                          err));
    if (c.spent)
        return sn_fail(err, SN_ERR_CORRUPT, "%s is cut short, or its header is damaged",
                       file->path);
    take(&c, (alignment - (uint64_t)(c.at - file->data) % alignment) % alignment, 1);
    for (size_t i = 0; i < out->count; i++) {
        cursor own = c;

        take(&own, offsets[i], 1);
        if (!(out->weights[i].tensor.data =
                  (void *)take(&own, sn_stored_bytes(&out->weights[i]), 1)))
            return sn_fail(err, SN_ERR_CORRUPT, "%s is cut short: %s lies past its end", file->path,
                           out->weights[i].tensor.name);
    }
    return SN_OK;
}
