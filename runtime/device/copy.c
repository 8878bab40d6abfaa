#include "runtime/device/copy.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "runtime/base/dtype.h"

/* A copy with its contiguous dimensions merged: `rank` loops around runs of `width` bytes. */
typedef struct region {
    size_t width;
    int rank;
    struct {
        size_t count, to, from; /* the last two are strides, in bytes */
    } loops[SN_MAX_RANK];       /* innermost first */
    bool to_device, from_device;
    sn_cu_stream *stream;
} region;

static region merge(const sn_tensor *to, const sn_tensor *from)
{
    size_t to_stride = sn_dtype_size(to->dtype), from_stride = to_stride;
    region r = {.width = to_stride, .to_device = to->on_device, .from_device = from->on_device};

    for (int i = to->rank - 1; i >= 0; i--) {
        size_t count = (size_t)MIN(to->shape[i], from->shape[i]);
        __typeof__(*r.loops) *last = r.rank ? &r.loops[r.rank - 1] : NULL;

        if (!last && to_stride == r.width && from_stride == r.width)
            r.width *= count;
        else if (last && to_stride == last->count * last->to &&
                 from_stride == last->count * last->from)
            last->count *= count;
        else if (count != 1)
            r.loops[r.rank++] = (__typeof__(*r.loops)){count, to_stride, from_stride};
        to_stride *= (size_t)to->shape[i];
        from_stride *= (size_t)from->shape[i];
    }
    return r;
}

static sn_status copy_run(const region *r, char *to, char *from, sn_error *err)
{
    if (r->to_device && r->from_device)
        return SN_CU(err, MemcpyDtoDAsync, to, from, r->width, r->stream);
    if (r->to_device)
        return SN_CU(err, MemcpyHtoDAsync, to, from, r->width, r->stream);
    if (r->from_device)
        return SN_CU(err, MemcpyDtoHAsync, to, from, r->width, r->stream);
    memcpy(to, from, r->width);
    return SN_OK;
}

static sn_cu_copy_side side(void *data, bool on_device, size_t pitch, size_t height)
{
    return (sn_cu_copy_side){.memory = on_device ? SN_CU_MEMORY_DEVICE : SN_CU_MEMORY_HOST,
                             .host = on_device ? NULL : data,
                             .device = on_device ? data : NULL,
                             .pitch = pitch,
                             .height = height};
}

/* The 3D call, as the 2D one may refuse pitches that the driver did not choose. */
static sn_status copy_rows(const region *r, char *to, char *from, sn_error *err)
{
    size_t rows = r->loops[0].count;
    sn_cu_copy copy = {side(from, r->from_device, r->loops[0].from, rows),
                       side(to, r->to_device, r->loops[0].to, rows), r->width, rows, 1};

    return SN_CU(err, Memcpy3DAsync, &copy, r->stream);
}

static sn_status copy_loops(const region *r, int rank, char *to, char *from, sn_error *err)
{
    if (!rank)
        return copy_run(r, to, from, err);
    if (rank == 1 && (r->to_device || r->from_device) &&
        MAX(r->loops[0].to, r->loops[0].from) <= INT_MAX)
        return copy_rows(r, to, from, err);
    for (size_t i = 0; i < r->loops[rank - 1].count; i++)
        SN_TRY(copy_loops(r, rank - 1, to + i * r->loops[rank - 1].to,
                          from + i * r->loops[rank - 1].from, err));
    return SN_OK;
}

sn_status sn_copy(const sn_tensor *to, const sn_tensor *from, sn_cu_stream *stream, sn_error *err)
{
    region r = merge(to, from);

    if (!sn_tensor_count(to) || !sn_tensor_count(from))
        return SN_OK;
    r.stream = stream;
    return copy_loops(&r, r.rank, to->data, from->data, err);
}

sn_status sn_fill(const sn_tensor *tensor, double value, sn_cu_stream *stream, sn_error *err)
{
    size_t size = sn_dtype_size(tensor->dtype), count = sn_tensor_count(tensor);
    uint32_t words[2] = {0, 0};
    bool zero;

    SN_TRY(sn_dtype_convert(words, tensor->dtype, &value, SN_F64, 1, err));
    zero = !words[0] && !words[1];
    if (!count)
        return SN_OK;
    if (!tensor->on_device) {
        char *data = tensor->data;

        memcpy(data, words, size);
        for (size_t done = size; done < count * size; done *= 2)
            memcpy(data + done, data, MIN(done, count * size - done));
        return SN_OK;
    }
    if (zero || size == 1)
        return SN_CU(err, MemsetD8Async, tensor->data, (uint8_t)words[0], count * size, stream);
    if (size == 2)
        return SN_CU(err, MemsetD16Async, tensor->data, (uint16_t)words[0], count, stream);
    if (size == 4)
        return SN_CU(err, MemsetD32Async, tensor->data, words[0], count, stream);
    /* The driver has no 64-bit fill: the high halves go everywhere, then the low in a column. */
    SN_TRY(SN_CU(err, MemsetD32Async, tensor->data, words[1], 2 * count, stream));
    return SN_CU(err, MemsetD2D32Async, tensor->data, size, words[0], 1, count, stream);
}
