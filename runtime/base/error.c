#include "runtime/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(sn_error *err, const char *format, va_list args)
{
    size_t used = strlen(err->message);

    vsnprintf(err->message + used, sizeof err->message - used, format, args);
}

void sn_error_set(sn_error *err, sn_status status, const char *format, ...)
{
    va_list args;

    if (!err)
        return;
    err->status = status;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
}

sn_status sn_error_set_errno(sn_error *err, const char *format, ...)
{
    int code = errno;
    sn_status status = code == ENOENT ? SN_ERR_NOT_FOUND : SN_ERR_IO;
    char text[128];
    va_list args;

    if (!err)
        return status;
    err->status = status;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    sn_error_append(err, ": %s", strerror_r(code, text, sizeof text));
    return status;
}

void sn_error_prefix(sn_error *err, const char *format, ...)
{
    sn_error cause;
    va_list args;

    if (!err)
        return;
    cause = *err;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    sn_error_append(err, ": %s", cause.message);
}

void sn_error_append(sn_error *err, const char *format, ...)
{
    va_list args;

    if (!err)
        return;
    va_start(args, format);
    append(err, format, args);
    va_end(args);
}
