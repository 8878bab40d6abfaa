/* Checking a model's entry against the keys that all models take, and those of its kind. */
#pragma once

#include "manifests/manifest.h"

/* Fills the model's name, kind, groups and limits from `entry`, checking every key. */
sn_status sn_schema_read(sn_model *out, sn_arena *arena, const sn_manifest *manifest,
                         const cJSON *entry, sn_error *err);

/* A list of strings, or one string; `node` may be NULL. */
sn_status sn_schema_strings(sn_words *out, sn_arena *arena, const sn_json *doc, const cJSON *node,
                            sn_error *err);

/* Checks the placeholders of a model that has its artifacts. `needs` gets the {artifact:} names. */
sn_status sn_schema_check_templates(sn_words *needs, sn_arena *arena, const sn_manifest *manifest,
                                    const sn_model *model, sn_error *err);
