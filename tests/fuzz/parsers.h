/* Each of the project's parsers behind one call, for libFuzzer and for the property tests. */
#pragma once

#include "runtime/base/buf.h"
#include "runtime/base/file.h"

/*
 * Gives `input` to the parser called `name`. Adds a line to `said`: "ok" and what was read, or
 * "refused" and the message. Aborts if the parser breaks a promise of its header.
 */
void parse_with(sn_buf *said, const char *name, sn_span input);
