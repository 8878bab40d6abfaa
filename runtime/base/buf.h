/* A growing run of bytes, always followed by a NUL once it has any. */
#pragma once

#include <stdbool.h>

#include "runtime/base/error.h"

/* Starts as {0}. When memory runs out `failed` is set and stays, so check it once at the end. */
typedef struct sn_buf {
    char *data;
    size_t size, capacity;
    bool failed;
} sn_buf;

void sn_buf_add(sn_buf *buf, const void *bytes, size_t size);
void sn_buf_printf(sn_buf *buf, const char *format, ...) SN_PRINTF(2, 3);
/* The contents as a string; "" when there are none. */
const char *sn_buf_text(const sn_buf *buf);
void sn_buf_free(sn_buf *buf);
