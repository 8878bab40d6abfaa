/* A manifest, checked and with its matrix expanded. It does not change, so threads may share it. */
#pragma once

#include "manifests/axis.h"
#include "manifests/field.h"
#include "runtime/base/words.h"

/* What a builder tells the manifest's reader. */
typedef struct sn_model_kind {
    const char *name;       /* the key that makes a model of this kind */
    const sn_field *fields; /* its own keys, ended by a NULL one */
    const char *extension;  /* of its files, if they have one */
    bool targets;           /* it needs "arch", as CUDA targets; for others that is a label */
    bool packages;          /* it makes packages, which have sizes, a dtype and weights */
} sn_model_kind;

typedef struct sn_model {
    const char *name;
    const sn_model_kind *kind;
    sn_words groups;
    const cJSON *entry; /* its keys are known and their types right; NULL in a lock file */
    int jobs;           /* how many may compile at once; 0 for any number */
    bool gpu;
    int depth; /* above that of every model that it needs */
    struct sn_artifact *artifacts;
    size_t artifact_count;
} sn_model;

typedef struct sn_artifact {
    const sn_model *model;
    const char *stem;
    const char *file;           /* its path inside the output folder */
    const sn_coordinate **axes; /* in the stem's order */
    size_t axis_count;
    const struct sn_artifact **needs; /* what its {artifact:MODEL} placeholders name */
    size_t need_count;
} sn_artifact;

typedef struct sn_manifest {
    const sn_json *doc;
    const sn_model_kind *const *kinds; /* that its models may be of, ended by NULL */
    const char *folder;                /* absolute; the manifest's paths start here */
    const char *name;
    const char *version; /* "" when it has none */
    sn_words remotes;
    sn_model *models;
    size_t model_count;
    sn_artifact *artifacts; /* in matrix order */
    size_t artifact_count;
} sn_manifest;

/* `path`, as the manifest wrote it, made absolute. */
const char *sn_manifest_path(sn_arena *arena, const sn_manifest *manifest, const char *path);

/* What is wrong with `file` as a path inside the output folder; NULL if nothing is. */
const char *sn_manifest_file_fault(const char *file);

/* NULL when the artifact has no such axis. */
const sn_coordinate *sn_artifact_axis(const sn_artifact *artifact, const char *axis);
/* A new object of the artifact's axes, for the caller to delete. */
cJSON *sn_artifact_axes_json(const sn_artifact *artifact);
