/* Packages (.snp): one file with an identity, a graph, a plan and cubins (docs/formats.md). */
#pragma once

#include "runtime/base/safetensors.h"

enum { SN_PACKAGE_FORMAT = 1 };

typedef struct sn_identity {
    const char *stem, *target;
    const char *version, *key; /* the manifest's version stamp, and the recipe key */
    int driver;                /* the least CUDA version of the driver: 13000 */
    const cJSON *axes;         /* as the index has them */
    const cJSON *config;       /* what the graph was expanded for; may be NULL */
    bool cublas;               /* its plan calls cuBLASLt */
} sn_identity;

typedef struct sn_package_contents {
    sn_identity identity;
    const cJSON *graph, *plan;
    const sn_span *cubins; /* in the order of the plan's kernels */
    size_t cubin_count;
} sn_package_contents;

/* Atomic, and the same contents give the same bytes. */
sn_status sn_package_write(const char *path, const sn_package_contents *contents, sn_error *err);

typedef struct sn_package {
    const sn_safetensors *container;
    sn_identity identity;
    const sn_json *doc; /* the identity's; its "extents" are the plan's axes */
} sn_package;

/* Maps the file and reads only its identity. Threads may share the result. */
sn_status sn_package_open(const sn_package **out, sn_arena *arena, const char *path, sn_error *err);

/* Each of these checks the part against its checksum. A cubin's bytes are not aligned. */
sn_status sn_package_json(const sn_json **out, sn_arena *arena, const sn_package *package,
                          const char *part, sn_error *err);
sn_status sn_package_cubin(sn_span *out, const sn_package *package, size_t kernel, sn_error *err);
