/* First manifests, for `sn-build init`. Each lives in the arena. */
#pragma once

#include "manifests/filter.h"

typedef struct sn_init {
    sn_arena *arena;
    const sn_json *config;
    sn_filter matrix; /* its models, archs and axes set the matrix */
    sn_error *err;
    bool splat; /* it may do without weights */
} sn_init;

typedef struct sn_init_model {
    const char *name;             /* of the folder or repo */
    const char *config, *weights; /* as the manifest is to name them; `weights` may be NULL */
    const char *target;           /* that suits this host's card; NULL if it has none */
    sn_words files; /* of a diffusers pipeline: its parts' files, from the folder of its `config` */
} sn_init_model;

/* For a transformers checkpoint. A config that no bundled graph implements is refused. */
sn_status sn_init_transformer(const cJSON **out, const sn_init *init, const sn_init_model *model);

/* For the model_index.json of a diffusers SDXL pipeline. */
#define SN_INIT_PIPELINE "model_index.json"
sn_status sn_init_diffusers(const cJSON **out, const sn_init *init, const sn_init_model *model);

typedef struct sn_init_sdxl {
    const char *bucket;   /* NULL for shark-ai's own */
    const char *flags;    /* the text of a flag file; may be NULL */
    const char *compiler; /* iree-compile's version; NULL if it is not installed */
    bool hip; /* that iree-compile is one of those that call AMD's target --iree-hip-target */
} sn_init_sdxl;

/* For a shortfin SDXL config. The modules' `prebuilt` have no digests yet. */
bool sn_init_is_shortfin(const sn_json *config);
sn_status sn_init_shortfin(cJSON **out, const sn_init *init, const sn_init_sdxl *options);

/* A list of the values that the command line gives an axis; NULL if it gives none. */
sn_status sn_init_axis(cJSON **out, const sn_init *init, const char *axis);
/* Adds an axis, unless it is there: the command line's values, or else the JSON list `usual`. */
sn_status sn_init_set_axis(cJSON *matrix, const sn_init *init, const char *axis, const char *usual);
/* The same for "arch", whose usual is this host's card, or else the two most common targets. */
sn_status sn_init_set_arch(cJSON *matrix, const sn_init *init, const sn_init_model *model);
/* A manifest with its name and version. */
cJSON *sn_init_root(const sn_init *init, const sn_init_model *model);
/* The text as a name can have it, with anything else as "_". */
const char *sn_init_word(sn_arena *arena, const char *text);
