#include "runtime/base/buf.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/arena.h"

static bool reserve(sn_buf *buf, size_t more)
{
    size_t need = buf->size + more + 1;
    size_t capacity = need > 2 * buf->capacity ? need : 2 * buf->capacity;
    char *data;

    if (buf->failed || need <= buf->capacity)
        return !buf->failed;
    if (!(data = sn_realloc(buf->data, capacity))) {
        buf->failed = true;
        return false;
    }
    buf->data = data;
    buf->capacity = capacity;
    return true;
}

void sn_buf_add(sn_buf *buf, const void *bytes, size_t size)
{
    if (!reserve(buf, size))
        return;
    if (size)
        memcpy(buf->data + buf->size, bytes, size);
    buf->size += size;
    buf->data[buf->size] = '\0';
}

void sn_buf_printf(sn_buf *buf, const char *format, ...)
{
    va_list args;
    size_t size;

    va_start(args, format);
    size = (size_t)vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (!reserve(buf, size))
        return;
    va_start(args, format);
    vsnprintf(buf->data + buf->size, size + 1, format, args);
    va_end(args);
    buf->size += size;
}

const char *sn_buf_text(const sn_buf *buf)
{
    return buf->data ? buf->data : "";
}

void sn_buf_free(sn_buf *buf)
{
    free(buf->data);
    *buf = (sn_buf){0};
}
