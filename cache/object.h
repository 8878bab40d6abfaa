/* Objects as the JSON formats write them: "sha256", "size", and "folder" or "executable" if so. */
#pragma once

#include "cache/digest.h"
#include "runtime/base/json.h"

/* Adds the members to `node`. */
void sn_object_write(cJSON *node, const sn_object *object);
sn_status sn_object_read(sn_object *out, const sn_json *doc, const cJSON *node, sn_error *err);
bool sn_object_equal(const sn_object *a, const sn_object *b);

/* Reads the member `key` of `node`. */
sn_status sn_digest_read(sn_digest *out, const sn_json *doc, const cJSON *node, const char *key,
                         sn_error *err);

/* Refuses a document whose "format" is newer than `known`, as SN_ERR_UNSUPPORTED. */
sn_status sn_format_check(const sn_json *doc, int known, sn_error *err);
