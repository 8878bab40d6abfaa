/*
 * Host memory for what a stream will upload. Its pages are there already, and for a card they are
 * pinned, so neither a page fault nor the driver's own copy delays a step.
 */
#pragma once

#include "runtime/device/device.h"

typedef struct sn_shelf {
    char *data;
    volatile char *taken; /* a flag for each unit, which the card may clear */
    size_t units, unit_bytes;
    bool pinned;
} sn_shelf;

/* These two need the device entered. The card must be done with a shelf that is freed. */
sn_status sn_shelf_make(sn_shelf *out, const sn_device *device, size_t units, size_t unit_bytes,
                        sn_error *err);
void sn_shelf_free(sn_shelf *shelf);

/* NULL if no gap holds so many. */
char *sn_shelf_take(sn_shelf *shelf, size_t units);
/* With a `stream` that may still read them, they are vacant only after its work so far. */
sn_status sn_shelf_give_back(sn_shelf *shelf, const char *data, size_t units,
                             sn_cu_stream *const *stream, sn_error *err);
