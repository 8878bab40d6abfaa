#include "cache/key.h"

#include <string.h>

void sn_key_start(sn_key *key, cJSON *fields)
{
    sn_hasher_start(&key->hasher);
    key->fields = fields;
}

/* Neither string can hold the NUL that ends it, so no two lists of fields give the same bytes. */
void sn_key_add(sn_key *key, const char *label, const char *value)
{
    sn_hasher_add(&key->hasher, label, strlen(label) + 1);
    sn_hasher_add(&key->hasher, value, strlen(value) + 1);
    if (key->fields && !cJSON_GetObjectItemCaseSensitive(key->fields, label))
        cJSON_AddStringToObject(key->fields, label, value);
}

sn_digest sn_key_finish(sn_key *key)
{
    return sn_hasher_finish(&key->hasher);
}
