#include "tests/support/check.h"

#include <string.h>

void check_ok(sn_status status, const sn_error *err, const char *file, int line)
{
    if (status == SN_OK)
        return;
    print_error("unexpected error: %s\n", err->message);
    _fail(file, line);
}

void check_refused(sn_status status, const sn_error *err, const char *words, const char *file,
                   int line)
{
    if (status != SN_OK && strstr(err->message, words))
        return;
    print_error("expected an error with \"%s\", got: %s\n", words,
                status ? err->message : "success");
    _fail(file, line);
}
