/* The part of a config that matters to a graph. */
#include "manifests/expand/expander.h"

static void allow(cJSON *allowed, const cJSON *value)
{
    cJSON_AddItemToArray(allowed, cJSON_Duplicate(value, true));
}

/* What another config may have for the key, and still mean the same model. */
static void add_allowed(cJSON *allowed, const cJSON *key, const cJSON *value)
{
    const cJSON *only = sn_json_get(key, "only"), *fallback = sn_json_get(key, "default"), *choice;
    const cJSON *meaning = NULL;

    value = value ? value : fallback;
    if (cJSON_IsObject(only) && cJSON_IsString(value))
        meaning = sn_json_get(only, value->valuestring);
    if (value && (!only || (cJSON_IsArray(only) && fallback) || sn_json_get(key, "type")))
        allow(allowed, value);
    else
        cJSON_ArrayForEach (choice, only)
            if (!choice->string)
                allow(allowed, choice);
            else if (!meaning || cJSON_Compare(choice, meaning, true))
                cJSON_AddItemToArray(allowed, cJSON_CreateString(choice->string));
}

const cJSON *sn_graph_config_terms(cJSON *read, sn_arena *arena, const sn_graph_request *request)
{
    const cJSON *keys = sn_json_get(request->file->doc->root, "config"), *key, *path;
    cJSON *terms = sn_json_new(arena);

    if (!cJSON_IsObject(keys))
        return terms;
    cJSON_ArrayForEach (key, keys) {
        const cJSON *given = sn_json_get(key, "from"), *first = NULL;
        cJSON *term = cJSON_AddObjectToObject(terms, key->string);
        cJSON *from = given ? cJSON_Duplicate(given, true)
                            : cJSON_CreateStringArray((const char *[]){key->string}, 1);

        cJSON_AddItemToObject(term, "from", from);
        cJSON_ArrayForEach (path, from) {
            const cJSON *value = cJSON_IsString(path)
                                     ? sn_json_at(sn_expand_config_root(request), path->valuestring)
                                     : NULL;

            if (value)
                cJSON_AddItemToObject(read, path->valuestring, cJSON_Duplicate(value, true));
            first = first ? first : value;
        }
        /* A default that is an expression follows from other keys, which are held already. */
        if (first || sn_json_get(key, "only") || !cJSON_IsString(sn_json_get(key, "default")))
            add_allowed(cJSON_AddArrayToObject(term, "allowed"), key, first);
    }
    return terms;
}
