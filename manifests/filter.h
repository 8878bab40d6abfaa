/* Choosing part of a matrix. */
#pragma once

#include "manifests/manifest.h"

/*
 * An artifact must match one word of each list that has any; for `axes`, one for each axis named.
 * One that lacks an axis is not held to it. Values may be separated by commas.
 */
typedef struct sn_filter {
    sn_words models; /* or groups */
    sn_words archs;
    sn_words axes;             /* NAME=VALUE */
    sn_words stems;            /* globs over stems and file names */
    size_t shard, shard_count; /* from 1; both 0 for the whole */
    int capability;            /* of the card that the arch "native" stands for */
    const char **unmatched; /* if not NULL, set to the stem that is refused for matching nothing */
} sn_filter;

typedef struct sn_selection {
    const sn_artifact **artifacts; /* in matrix order */
    size_t count;
    bool whole; /* nothing was left out */
} sn_selection;

/* Adds what the chosen artifacts need. A word that matches nothing is an error. */
sn_status sn_filter_apply(sn_selection *out, sn_arena *arena, const sn_filter *filter,
                          const sn_artifact *artifacts, size_t count, sn_error *err);
