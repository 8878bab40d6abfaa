/* Memory by lifetime. No arena may be shared by threads. */
#pragma once

#include <stdarg.h>

#include "runtime/base/error.h"

/*
 * Every allocation of the base goes through sn_realloc. When memory runs out it calls the handler,
 * if one is set, and then returns NULL. The tool's handler exits, so code outside runtime/ does not
 * check allocations; libsn sets none, so code inside runtime/ checks each one.
 */
void sn_set_memory_handler(void (*handler)(void));
void *sn_realloc(void *old, size_t size);

/* Starts as {0}. */
typedef struct sn_arena {
    struct sn_arena_block *blocks;
    struct sn_arena_cleanup *cleanups;
} sn_arena;

/* Zeroed and aligned for any C type. */
void *sn_arena_alloc(sn_arena *arena, size_t count, size_t size);
#define SN_NEW(arena, type, count) ((type *)sn_arena_alloc((arena), (count), sizeof(type)))

/* Points `pointer` at `count` new elements, and yields a status. */
#define SN_ALLOCATE(pointer, arena, count, err)                                                    \
    (((pointer) = sn_arena_alloc((arena), (count), sizeof *(pointer))) ? SN_OK                     \
                                                                       : sn_fail_memory(err))

char *sn_arena_strdup(sn_arena *arena, const char *text);
char *sn_arena_printf(sn_arena *arena, const char *format, ...) SN_PRINTF(2, 3);
char *sn_arena_vprintf(sn_arena *arena, const char *format, va_list args) SN_PRINTF(2, 0);

/*
 * Adds one zeroed element to `array`, which starts as NULL with a size_t `count` of 0, and yields
 * its address. The array may move.
 */
#define SN_PUSH(arena, array, count)                                                               \
    ((__typeof__(array))sn_arena_push((arena), &(array), &(count), sizeof *(array)))
void *sn_arena_push(sn_arena *arena, void *array, size_t *count, size_t size);

/* Has sn_arena_free call `release(item)`, latest first. If this fails it calls it at once. */
sn_status sn_arena_own(sn_arena *arena, void *item, void (*release)(void *), sn_error *err);

/* Frees everything and leaves the arena empty and usable. */
void sn_arena_free(sn_arena *arena);
