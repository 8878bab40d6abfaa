/* Keys: SHA-256 over labelled fields, which can be kept so that a change can be named. */
#pragma once

#include <cjson/cJSON.h>

#include "cache/digest.h"

typedef struct sn_key {
    sn_hasher hasher;
    cJSON *fields; /* if not NULL, an object that gets each field's value under its label */
} sn_key;

void sn_key_start(sn_key *key, cJSON *fields);
void sn_key_add(sn_key *key, const char *label, const char *value);
sn_digest sn_key_finish(sn_key *key);
