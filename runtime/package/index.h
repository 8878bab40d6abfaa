/* An output folder's index.json (docs/formats.md). */
#pragma once

#include "runtime/base/json.h"

enum { SN_INDEX_FORMAT = 1 };
#define SN_INDEX_FILE "index.json"

typedef struct sn_index_file {
    const char *path; /* inside the folder */
    int64_t size;
    const char *sha256;
} sn_index_file;

typedef struct sn_index_entry {
    const char *stem, *model;
    const cJSON *axes; /* an object of numbers, words, lists of numbers and {"min", "max"} */
    const char *key;   /* the recipe key */
    sn_index_file file;
    sn_index_file *weights; /* every shard; libsn skips the files that end in .json */
    size_t weight_count;
    bool splat; /* it has stand-ins instead of weights */
} sn_index_entry;

typedef struct sn_index {
    const char *name, *version;
    sn_index_entry *entries;
    size_t count;
    const cJSON *pending; /* the paths that a build was changing when it stopped; may be NULL */
} sn_index;

/* The index lasts as long as the arena. A folder that has none is SN_ERR_NOT_FOUND. */
sn_status sn_index_load(sn_index *out, sn_arena *arena, const char *folder, sn_error *err);

/* Atomic. An index that already has these bytes is left alone. */
sn_status sn_index_write(const char *folder, const sn_index *index, sn_error *err);

/* Keeps only the entries of `model`; NULL stands for the only model that there is. */
sn_status sn_index_keep_model(sn_index *index, sn_arena *arena, const char *model, sn_error *err);
