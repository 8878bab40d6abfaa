/* Files that are written beside their final name, and that an interrupt must not leave behind. */
#pragma once

#include <limits.h>

#include "runtime/base/error.h"

typedef struct sn_temporary {
    char path[PATH_MAX];
    int fd;
    struct sn_temporary *next;
} sn_temporary;

/* Makes an empty file beside `path`. After a success `out` must not move until it is dropped. */
sn_status sn_temporary_open(sn_temporary *out, const char *path, sn_error *err);
/* Closes it, and removes it unless it has been renamed. */
void sn_temporary_drop(sn_temporary *temporary);

/* For a process that is about to die: removes them all, and blocks every thread that has one. */
void sn_temporary_abandon_all(void);
