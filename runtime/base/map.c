#include "runtime/base/map.h"

#include <stdbool.h>
#include <string.h>
#include <xxhash.h>

struct sn_map_entry {
    const char *key;
    uint64_t hash;
    void *value;
};

/* The key's entry, or the empty one where it belongs. */
static struct sn_map_entry *probe(const sn_map *map, const char *key, uint64_t hash)
{
    for (size_t i = hash;; i++) {
        struct sn_map_entry *entry = &map->entries[i & (map->capacity - 1)];

        if (!entry->key || (entry->hash == hash && !strcmp(entry->key, key)))
            return entry;
    }
}

static bool grow(sn_map *map, sn_arena *arena)
{
    sn_map larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};

    if (!(larger.entries = SN_NEW(arena, struct sn_map_entry, larger.capacity)))
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->entries[i].key)
            *probe(&larger, map->entries[i].key, map->entries[i].hash) = map->entries[i];
    *map = larger;
    return true;
}

void *sn_map_get(const sn_map *map, const char *key)
{
    return map->count ? probe(map, key, XXH3_64bits(key, strlen(key)))->value : NULL;
}

void **sn_map_slot(sn_map *map, sn_arena *arena, const char *key)
{
    uint64_t hash = XXH3_64bits(key, strlen(key));
    struct sn_map_entry *entry;

    if (2 * map->count >= map->capacity && !grow(map, arena))
        return NULL;
    entry = probe(map, key, hash);
    if (!entry->key) {
        *entry = (struct sn_map_entry){key, hash, NULL};
        map->count++;
    }
    return &entry->value;
}
