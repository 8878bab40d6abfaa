/* The {placeholders} in a manifest's strings. */
#pragma once

#include "manifests/manifest.h"
#include "runtime/base/buf.h"

typedef struct sn_scope {
    const sn_manifest *manifest;
    const sn_artifact *artifact;
    /* What {output} and each of the artifact's needs stand for. With NULL they stay as written. */
    const char *output;
    const char *const *needs;
} sn_scope;

/* Adds `text` with its placeholders filled. Loading the manifest has checked them. */
void sn_template_add(sn_buf *out, const sn_scope *scope, const char *text);
/* The same as a new string. A number or a boolean gives its text, and no node gives NULL. */
const char *sn_template_fill(sn_arena *arena, const sn_scope *scope, const cJSON *node);
/* The model's string `key`, filled; NULL when it has none. */
const char *sn_template_get(sn_arena *arena, const sn_scope *scope, const char *key);
/* The same for a list of strings, or a lone string in its place. */
sn_words sn_template_list(sn_arena *arena, const sn_scope *scope, const cJSON *node);

/* The template that stands for exactly this text. */
const char *sn_template_quote(sn_arena *arena, const char *text);

/*
 * Checks the placeholders of `text` against the scope's artifact, and adds the models that it names
 * to `needs`. With NULL there, {output} and {artifact:MODEL} are refused.
 */
sn_status sn_template_check(sn_words *needs, sn_arena *arena, const sn_scope *scope,
                            const char *text, sn_error *err);
