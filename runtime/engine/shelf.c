#include "runtime/engine/shelf.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/base/dtype.h"
#include "runtime/device/copy.h"

sn_status sn_shelf_make(sn_shelf *out, const sn_device *device, size_t units, size_t unit_bytes,
                        sn_error *err)
{
    size_t size = units * (unit_bytes + 1);
    void *data = NULL;

    if (device->context)
        SN_TRY(SN_CU(err, MemHostAlloc, &data, size, SN_CU_HOST_DEVICE_MAP));
    else if (!(data = sn_realloc(NULL, size)))
        return sn_fail_memory(err);
    memset(data, 0, size);
    *out = (sn_shelf){data, (char *)data + units * unit_bytes, units, unit_bytes,
                      device->context != NULL};
    return SN_OK;
}

void sn_shelf_free(sn_shelf *shelf)
{
    if (shelf->pinned)
        sn_cu.MemFreeHost(shelf->data);
    else
        free(shelf->data);
}

char *sn_shelf_take(sn_shelf *shelf, size_t units)
{
    size_t end = 0, vacant = 0;

    while (vacant < units && end < shelf->units)
        vacant = shelf->taken[end++] ? 0 : vacant + 1;
    if (vacant < units)
        return NULL;
    memset((char *)shelf->taken + end - units, true, units);
    return shelf->data + (end - units) * shelf->unit_bytes;
}

sn_status sn_shelf_give_back(sn_shelf *shelf, const char *data, size_t units,
                             sn_cu_stream *const *stream, sn_error *err)
{
    size_t first = (size_t)(data - shelf->data) / shelf->unit_bytes;
    sn_tensor flags = sn_bytes((char *)shelf->taken + first, units, stream && shelf->pinned);

    return sn_fill(&flags, 0, stream ? *stream : NULL, err);
}
