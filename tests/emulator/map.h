/* A tensor map, as the stand-in driver fills it in and the emulator reads it. */
#pragma once

#include <stdint.h>

typedef struct emulated_map {
    const char *base;
    uint64_t strides[5]; /* in bytes; the first is an element's */
    uint32_t dims[5];
    uint16_t box[5]; /* of a map of windows: the channels, and the pixels */
    uint8_t rank, swizzle;
    int8_t lower[2], upper[2];
    uint8_t steps[2];
} emulated_map;
