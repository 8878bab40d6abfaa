/* A hash table from strings to pointers, held in an arena. */
#pragma once

#include "runtime/base/arena.h"

/* Starts as {0}. Keys are not copied, so they must last as long as the map. */
typedef struct sn_map {
    struct sn_map_entry *entries;
    size_t count, capacity;
} sn_map;

/* NULL when the key is absent. */
void *sn_map_get(const sn_map *map, const char *key);
/* Where the key's value is kept, NULL-filled if it is new. Valid until the next call of this. */
void **sn_map_slot(sn_map *map, sn_arena *arena, const char *key);
