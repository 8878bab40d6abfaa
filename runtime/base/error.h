/* The one error convention: return a status, fill a message, add context on the way up. */
#pragma once

#include <sn.h>

#define SN_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define SN_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Fills `err`, which may be NULL, and yields `status`. A macro, so that analysers see the value. */
#define sn_fail(err, status, ...) (sn_error_set((err), (status), __VA_ARGS__), (status))
#define sn_fail_memory(err) sn_fail((err), SN_ERR_MEMORY, "out of memory")

/* The same with ": " and errno's text added. ENOENT yields SN_ERR_NOT_FOUND, others SN_ERR_IO. */
#define sn_fail_errno(err, ...)                                                                    \
    (sn_error_set_errno((err), __VA_ARGS__) == SN_ERR_NOT_FOUND ? SN_ERR_NOT_FOUND : SN_ERR_IO)

/* Returns from the caller when `call` fails. Only for functions that have nothing to release. */
#define SN_TRY(call)                                                                               \
    do {                                                                                           \
        sn_status tried = (call);                                                                  \
        if (tried)                                                                                 \
            return tried;                                                                          \
    } while (0)

void sn_error_set(sn_error *err, sn_status status, const char *format, ...) SN_PRINTF(3, 4);
sn_status sn_error_set_errno(sn_error *err, const char *format, ...) SN_PRINTF(2, 3);

/* Puts "CONTEXT: " before the message. */
void sn_error_prefix(sn_error *err, const char *format, ...) SN_PRINTF(2, 3);
/* Adds to the end of the message, as far as it has room. */
void sn_error_append(sn_error *err, const char *format, ...) SN_PRINTF(2, 3);
