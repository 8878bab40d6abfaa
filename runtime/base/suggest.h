/* "Did you mean" for misspelt names. */
#pragma once

#include "runtime/base/error.h"

/* Ends the message with the nearest of the NULL-ended `known`, or with all when none is near. */
void sn_error_suggest(sn_error *err, const char *word, const char *const *known);
