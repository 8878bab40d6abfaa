/*
 * The weights' block goes to the card in chunks. Each thread fills one pinned buffer while its
 * other is on the way. Files are read with pread, which spares a page fault for every 4 KB.
 */
#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "runtime/base/crew.h"
#include "runtime/base/dtype.h"
#include "runtime/device/copy.h"
#include "runtime/engine/weights.h"

enum { CHUNK = 2 << 20, BYTES_A_THREAD = 8 << 20, MOST_THREADS = 12, SPARE = 256 << 10 };

typedef struct upload {
    sn_engine *engine;
    const sn_bound *bound;
    const sn_block *block;
    size_t *offsets; /* of each weight in the block, and of its end */
    char *pinned;
    atomic_size_t next;
} upload;

/* The weight as it is copied: an encoded one that is to stay so is just bytes. */
static sn_found as_sent(sn_dtype *dtype, const sn_found *found, const sn_port *port)
{
    sn_found sent = *found;

    *dtype = port->dtype;
    if (found->encoding && port->encoded) {
        sent = (sn_found){sn_bytes(found->tensor.data,
                                   sn_stored_bytes(&(sn_stored){found->tensor, found->encoding}),
                                   false),
                          found->file};
        *dtype = SN_U8;
    }
    return sent;
}

static size_t room_of(const sn_bound *bound, const sn_engine *engine, size_t i, bool passing)
{
    const sn_port *port = &engine->plan->weights.items[i];
    sn_dtype dtype;
    sn_found sent = as_sent(&dtype, &bound->found[i], port);

    if (sent.tensor.on_device || port->passing != passing)
        return 0;
    return sn_device_align(sn_tensor_count(&sent.tensor) * sn_dtype_size(dtype)) +
           (port->encoded ? SN_ENCODED_HEADER : 0);
}

size_t sn_weights_bytes(const sn_bound *bound, const sn_engine *engine, bool passing)
{
    size_t bytes = 0;

    for (size_t i = 0; i < engine->plan->weights.count; i++)
        bytes += room_of(bound, engine, i, passing);
    return bytes;
}

static sn_status read_bytes(void *out, const sn_found *found, size_t first, size_t count,
                            sn_error *err)
{
    size_t size = sn_dtype_size(found->tensor.dtype), left = count * size;
    off_t at =
        (const unsigned char *)found->tensor.data - found->file->data + (off_t)(first * size);

    for (ssize_t got; left; left -= (size_t)got, at += got, out = (char *)out + got) {
        errno = ENODATA;
        if ((got = TEMP_FAILURE_RETRY(pread(found->file->fd, out, left, at))) <= 0)
            return sn_fail_errno(err, "cannot read %s", found->file->path);
    }
    return SN_OK;
}

static sn_status fill(char *out, sn_dtype dtype, const sn_found *found, size_t first, size_t count,
                      char *spare, sn_error *err)
{
    const sn_tensor *from = &found->tensor;
    size_t size = sn_dtype_size(from->dtype);

    if (!from->data) {
        sn_splat(out, dtype, from, first, count);
        return SN_OK;
    }
    if (!found->file)
        return sn_dtype_convert(out, dtype, (const char *)from->data + first * size, from->dtype,
                                count, err);
    if (from->dtype == dtype && !found->encoding)
        return read_bytes(out, found, first, count, err);
    for (size_t done = 0, part; done < count; done += part) {
        part = MIN(count - done, SPARE / size);
        if (found->encoding)
            sn_decode((float *)spare, sn_encoded_of(found->encoding, from), first + done, part);
        else
            SN_TRY(read_bytes(spare, found, first + done, part, err));
        SN_TRY(sn_dtype_convert(out + done * sn_dtype_size(dtype), dtype, spare, from->dtype, part,
                                err));
    }
    return SN_OK;
}

static sn_status fill_chunk(char *out, const upload *u, size_t start, size_t end, char *spare,
                            sn_error *err)
{
    const sn_ports *ports = &u->engine->plan->weights;

    for (size_t i = 0; i < ports->count && u->offsets[i] < end; i++) {
        const sn_found *found = &u->bound->found[i];
        sn_dtype dtype;
        sn_found sent = as_sent(&dtype, found, &ports->items[i]);
        size_t first = u->offsets[i] + (ports->items[i].encoded ? SN_ENCODED_HEADER : 0);
        size_t size = sn_dtype_size(dtype), from = MAX(start, first);
        size_t to = MIN(end, first + sn_tensor_count(&sent.tensor) * size);
        sn_status st;

        if (u->offsets[i + 1] <= MAX(start, u->offsets[i]))
            continue;
        if (ports->items[i].encoded && u->offsets[i] >= start)
            memcpy(out + (u->offsets[i] - start), &found->encoding, sizeof found->encoding);
        if (from < to && (st = fill(out + (from - start), dtype, &sent, (from - first) / size,
                                    (to - from) / size, spare, err))) {
            sn_error_prefix(err, "the weight %s", found->tensor.name);
            return st;
        }
    }
    return SN_OK;
}

static sn_status send_chunks(upload *u, char *pinned, sn_cu_stream *stream, char *spare,
                             sn_error *err)
{
    const sn_block *block = u->block;

    for (size_t start, turn = 0; (start = u->next++ * CHUNK) < block->size; turn ^= 1) {
        size_t end = MIN(start + CHUNK, block->size);

        SN_TRY(fill_chunk(pinned + turn * CHUNK, u, start, end, spare, err));
        SN_TRY(SN_CU(err, StreamSynchronize, stream));
        SN_TRY(SN_CU(err, MemcpyHtoDAsync, block->data + start, pinned + turn * CHUNK, end - start,
                     stream));
    }
    return SN_CU(err, StreamSynchronize, stream);
}

static sn_status serve(void *user, size_t index, sn_arena *scratch, sn_error *err)
{
    upload *u = user;
    sn_cu_stream *stream;
    sn_status st;
    char *spare;

    SN_TRY(SN_ALLOCATE(spare, scratch, SPARE, err));
    SN_TRY(sn_device_enter(&u->engine->device, err));
    if (!(st = SN_CU(err, StreamCreate, &stream, SN_CU_STREAM_NON_BLOCKING))) {
        st = send_chunks(u, u->pinned + index * 2 * CHUNK, stream, spare, err);
        sn_cu.StreamSynchronize(stream);
        sn_cu.StreamDestroy(stream);
    }
    sn_device_leave(&u->engine->device);
    return st;
}

sn_status sn_weights_upload(sn_block *block, sn_bound *bound, sn_engine *engine, bool passing,
                            sn_error *err)
{
    const sn_ports *ports = &engine->plan->weights;
    upload u = {engine, bound, block};
    cpu_set_t cpus;
    size_t threads =
        sched_getaffinity(0, sizeof cpus, &cpus) ? 1 : MIN(MOST_THREADS, (size_t)CPU_COUNT(&cpus));
    sn_status st;

    SN_TRY(SN_ALLOCATE(u.offsets, &bound->arena, ports->count + 1, err));
    for (size_t i = 0; i < ports->count; i++)
        u.offsets[i + 1] = u.offsets[i] + room_of(bound, engine, i, passing);
    SN_TRY(sn_device_alloc(block, &engine->device, u.offsets[ports->count], "the weights", err));
    for (size_t i = 0; i < ports->count; i++)
        if (ports->items[i].passing == passing)
            bound->addresses[i] = bound->found[i].tensor.on_device ? bound->found[i].tensor.data
                                                                   : block->data + u.offsets[i];
    if (!(threads = MIN(threads, howmany(block->size, BYTES_A_THREAD))))
        return SN_OK;
    SN_TRY(SN_CU(err, MemHostAlloc, (void **)&u.pinned, threads * 2 * CHUNK, 0));
    st = sn_crew_run(threads, threads, serve, &u, err);
    sn_cu.MemFreeHost(u.pinned);
    return st;
}
