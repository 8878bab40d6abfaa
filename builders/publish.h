/* Publishing a planned build to its first remote. What the remote has already is not even built. */
#pragma once

#include "builders/build.h"

typedef struct sn_publication {
    bool weights, replace;
    /* Filled in. A dry run counts what it would publish. */
    bool *published; /* by item */
    size_t count, files;
    int64_t bytes;
} sn_publication;

/* With `keep_going`, publishes what succeeded before it reports the rest. */
sn_status sn_publish(sn_publication *publication, sn_build *build, sn_error *err);
