/* Expanding a model's matrix into artifacts, and naming them. */
#pragma once

#include "manifests/manifest.h"

/* No axis may have the name of one of these placeholders. */
#define SN_TAKEN_NAMES "name", "model", "version", "stem", "file", "output", "artifact"
/* Nor can an axis of sizes have the name of one of these keys of a matrix. */
#define SN_RESERVED_NAMES SN_TAKEN_NAMES, "dims", "dtype", "arch", "exclude"

typedef struct sn_matrix_axis {
    const char *name;
    const cJSON *node;
    sn_coordinate *values;
    size_t count;
} sn_matrix_axis;

typedef struct sn_matrix {
    sn_matrix_axis *axes; /* in the stem's order */
    size_t axis_count;
    const cJSON **exclusions;
    size_t exclusion_count;
} sn_matrix;

/* Reads the "matrix" and "exclude" of `owner`, a manifest or a model, over those of `base`. */
sn_status sn_matrix_read(sn_matrix *out, sn_arena *arena, const sn_matrix *base, const sn_json *doc,
                         const cJSON *owner, sn_error *err);

/* Adds its combinations to `sum`, and refuses more than a manifest may have. */
sn_status sn_matrix_count(size_t *sum, const sn_matrix *matrix, const sn_json *doc,
                          const cJSON *owner, sn_error *err);

/* Adds the model's artifacts to the manifest's, with their axes and stems. Count them first. */
sn_status sn_matrix_expand(sn_manifest *manifest, sn_arena *arena, sn_model *model,
                           const sn_matrix *matrix, sn_error *err);

/* Refuses an exclusion, from the one numbered `first` on, that names none of `axes`. */
sn_status sn_matrix_check_exclusions(const sn_matrix *matrix, size_t first, sn_words axes,
                                     const sn_json *doc, sn_error *err);
