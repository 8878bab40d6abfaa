/* JSON documents that can say where a node stands, for messages with file, line and key. */
#pragma once

#include <cjson/cJSON.h>
#include <stdbool.h>

#include "runtime/base/arena.h"

typedef struct sn_json {
    const char *name; /* the file, as messages call it */
    const char *text;
    cJSON *root;
} sn_json;

/*
 * The document lasts as long as the arena, and copies `name` and `text`. Beyond what cJSON refuses,
 * a duplicate key, trailing text and a NUL in a string are errors.
 */
sn_status sn_json_parse(const sn_json **out, sn_arena *arena, const char *name, const char *text,
                        size_t size, sn_error *err);
sn_status sn_json_load(const sn_json **out, sn_arena *arena, const char *path, sn_error *err);

/* Has the arena delete a tree that the caller built. NULL counts as out of memory. */
sn_status sn_json_own(sn_arena *arena, cJSON *tree, sn_error *err);

/* An empty object that the arena owns; NULL when memory runs out. */
cJSON *sn_json_new(sn_arena *arena);
/* The tree as text that lasts as long as the arena; NULL when memory runs out. */
const char *sn_json_print(sn_arena *arena, const cJSON *tree, bool indented);
/* Adds a new object to the list. NULL, which every cJSON_Add function refuses, if that fails. */
cJSON *sn_json_append(cJSON *list);

/* Puts "FILE:LINE: KEY.PATH: " before the message; only "FILE: " for a node from elsewhere. */
void sn_json_blame(sn_error *err, const sn_json *doc, const cJSON *node);

/* Fails with SN_ERR_INVALID and a message that blames `node`. */
#define sn_json_fail(err, doc, node, ...)                                                          \
    (sn_error_set((err), SN_ERR_INVALID, __VA_ARGS__), sn_json_blame((err), (doc), (node)),        \
     SN_ERR_INVALID)

int sn_json_line(const sn_json *doc, const char *at); /* of a place in its text */

/* The member, matched with case; NULL when it or `object` is absent. */
const cJSON *sn_json_get(const cJSON *object, const char *key);

/* The value at a dotted path. As in transformers' configs, null means the same as no value. */
const cJSON *sn_json_at(const cJSON *object, const char *path);

/* Checks that `node` is an object with no key outside the NULL-ended `keys`. */
sn_status sn_json_check_keys(const sn_json *doc, const cJSON *node, const char *const *keys,
                             sn_error *err);

/* Readers of `object`'s member `key`, which must be there; of `object` itself if `key` is NULL. */
sn_status sn_json_string(const char **out, const sn_json *doc, const cJSON *object, const char *key,
                         sn_error *err);
sn_status sn_json_int(int64_t *out, const sn_json *doc, const cJSON *object, const char *key,
                      sn_error *err);
sn_status sn_json_number(double *out, const sn_json *doc, const cJSON *object, const char *key,
                         sn_error *err);
sn_status sn_json_bool(bool *out, const sn_json *doc, const cJSON *object, const char *key,
                       sn_error *err);
sn_status sn_json_array(const cJSON **out, const sn_json *doc, const cJSON *object, const char *key,
                        sn_error *err);
sn_status sn_json_object(const cJSON **out, const sn_json *doc, const cJSON *object,
                         const char *key, sn_error *err);
