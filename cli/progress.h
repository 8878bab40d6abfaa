/* Status on stderr: lines, and on a terminal a bar below them. One thread at a time. */
#pragma once

#include "builders/build.h"

/* Sets the options' hooks. */
void sn_progress_attach(sn_build_options *options);

void sn_progress_note(const char *format, ...) SN_PRINTF(1, 2);
/* Redraws the bar: `part` of the work is done, and it began at `start`. */
void sn_progress_bar(double part, double start, const char *format, ...) SN_PRINTF(3, 4);
/* Takes the bar away. */
void sn_progress_end(void);

typedef struct sn_bytes_text {
    char text[24];
} sn_bytes_text;

/* "1.5 GB". */
sn_bytes_text sn_format_bytes(double bytes);
