/* Files that the build puts inside the program (cmake/embed.cmake). */
#pragma once

#include <stddef.h>

/* One row of a table that ends with a NULL name. `text` ends with a NUL that `size` leaves out. */
typedef struct sn_embedded {
    const char *name;
    const char *text;
    size_t size;
} sn_embedded;
