/* cmocka with the headers that it needs first, and assertions on sn_status. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "runtime/base/error.h"

/* What a test program returns when it cannot run here, such as with no card. */
enum { EXIT_SKIPPED = 77 };

/* Fails the test, showing the message in `err`, unless `status` is SN_OK. */
#define assert_ok(status, err) check_ok((status), (err), __FILE__, __LINE__)
/* Fails the test unless `status` is an error whose message in `err` holds `words`. */
#define assert_refused(status, err, words)                                                         \
    check_refused((status), (err), (words), __FILE__, __LINE__)

void check_ok(sn_status status, const sn_error *err, const char *file, int line);
void check_refused(sn_status status, const sn_error *err, const char *words, const char *file,
                   int line);
