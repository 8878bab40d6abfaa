#include "runtime/base/npy.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/base/dtype.h"
#include "runtime/base/file.h"

#define MAGIC "\x93NUMPY"

enum { MAGIC_SIZE = 6, VERSION_END = 8, NEWEST = 3 };

typedef struct layout {
    bool swapped, column_major;
    size_t offset; /* of the elements */
} layout;

/* What follows `key` and its colon in the header, which is a Python dict; "" if it is absent. */
static const char *find_field(const char *header, const char *key)
{
    const char *at = strstr(header, key);

    if (!at)
        return "";
    at += strlen(key);
    at += *at != 0; /* the key's closing quote */
    return at + strspn(at, ": ");
}

static sn_status read_dtype(sn_dtype *out, const char *descr, sn_error *err)
{
    static const char *const codes[] = {
        [SN_F32] = "f4", [SN_F16] = "f2", [SN_F64] = "f8", [SN_I64] = "i8",
        [SN_I32] = "i4", [SN_I16] = "i2", [SN_I8] = "i1",  [SN_U64] = "u8",
        [SN_U32] = "u4", [SN_U16] = "u2", [SN_U8] = "u1",  [SN_BOOL] = "b1",
    };

    for (size_t i = 0; *descr && descr[1] && i < SN_COUNT(codes); i++)
        if (codes[i] && strchr("<>|=", descr[1]) && !strncmp(descr + 2, codes[i], 2) &&
            descr[4] == *descr) {
            *out = (sn_dtype)i;
            return SN_OK;
        }
    return sn_fail(err, SN_ERR_UNSUPPORTED, "its elements are %.*s, not plain numbers%s",
                   (int)strcspn(descr, ",\n"), descr,
                   !strncmp(descr, "'|O", 3) ? "; pad lists of different lengths to one length"
                                             : "; save bools, integers or floats");
}

static bool read_shape(sn_tensor *out, const char *at)
{
    char *end;

    if (*at != '(')
        return false;
    for (at++; *(at += strspn(at, ", L")) != ')'; at = end) {
        if (out->rank == SN_MAX_RANK)
            return false;
        out->shape[out->rank++] = strtoll(at, &end, 10);
        if (end == at)
            return false;
    }
    return sn_tensor_is_sound(out);
}

static sn_status read_header(sn_tensor *out, layout *form, sn_arena *arena, const sn_buf *file,
                             sn_error *err)
{
    const unsigned char *bytes = (const unsigned char *)file->data;
    const char *header, *descr, *order;
    uint32_t length = 0;
    size_t start;

    if (file->size >= 2 && !memcmp(bytes, "PK", 2))
        return sn_fail(err, SN_ERR_INVALID,
                       "is an archive, as numpy.savez and torch.save write; use numpy.save");
    if (file->size < VERSION_END + sizeof length || memcmp(bytes, MAGIC, MAGIC_SIZE) != 0)
        return sn_fail(err, SN_ERR_INVALID, "is not a .npy file; write it with numpy.save");
    if (bytes[MAGIC_SIZE] > NEWEST)
        return sn_fail(err, SN_ERR_UNSUPPORTED, "has .npy version %d", bytes[MAGIC_SIZE]);
    start = VERSION_END + (bytes[MAGIC_SIZE] == 1 ? 2 : 4);
    memcpy(&length, bytes + VERSION_END, start - VERSION_END);
    if (length > INT32_MAX || (form->offset = start + length) > file->size)
        return sn_fail(err, SN_ERR_CORRUPT, "ends inside its header");
    if (!(header = sn_arena_printf(arena, "%.*s", (int)length, file->data + start)))
        return sn_fail_memory(err);
    descr = find_field(header, "descr");
    order = find_field(header, "fortran_order");
    if (*descr)
        SN_TRY(read_dtype(&out->dtype, descr, err));
    if (!*descr || (*order != 'T' && *order != 'F') ||
        !read_shape(out, find_field(header, "shape")))
        return sn_fail(err, SN_ERR_CORRUPT, "has a damaged header, or over %d dimensions",
                       SN_MAX_RANK);
    form->swapped = descr[1] == '>';
    form->column_major = *order == 'T';
    return SN_OK;
}

/* Where element `index` of a row-major tensor lies when the first dimension varies fastest. */
static size_t column_major_place(const sn_tensor *tensor, size_t index)
{
    size_t place = 0;

    for (int i = tensor->rank; i--; index /= (size_t)tensor->shape[i])
        place = place * (size_t)tensor->shape[i] + index % (size_t)tensor->shape[i];
    return place;
}

static sn_status read_tensor(sn_tensor *out, sn_arena *arena, const sn_buf *file, sn_error *err)
{
    layout form = {0};
    size_t size, bytes;
    char *to;

    SN_TRY(read_header(out, &form, arena, file, err));
    size = sn_dtype_size(out->dtype);
    if ((bytes = sn_tensor_bytes(out)) != file->size - form.offset)
        return sn_fail(err, SN_ERR_CORRUPT, "has %zu bytes of elements, but its shape needs %zu",
                       file->size - form.offset, bytes);
    if (!(out->data = to = sn_arena_alloc(arena, bytes, 1)))
        return sn_fail_memory(err);
    if (!form.swapped && !form.column_major) {
        memcpy(to, file->data + form.offset, bytes);
        return SN_OK;
    }
    for (size_t i = 0; i < bytes / size; i++) {
        const char *from =
            file->data + form.offset + (form.column_major ? column_major_place(out, i) : i) * size;

        for (size_t j = 0; j < size; j++)
            *to++ = from[form.swapped ? size - 1 - j : j];
    }
    return SN_OK;
}

sn_status sn_npy_load(sn_tensor *out, sn_arena *arena, const char *path, sn_error *err)
{
    sn_buf file = {0};
    sn_status st = sn_file_read(&file, path, err);

    *out = (sn_tensor){0};
    if (!st && (st = read_tensor(out, arena, &file, err)))
        sn_error_prefix(err, "%s", path);
    sn_buf_free(&file);
    return st;
}
