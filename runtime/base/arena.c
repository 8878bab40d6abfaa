#include "runtime/base/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* With no shared blocks, each request can fail by itself, and a sanitizer sees where it ends. */
#ifndef SN_ARENA_BLOCK
#define SN_ARENA_BLOCK (32 * 1024)
#endif

enum { BLOCK_SIZE = SN_ARENA_BLOCK, FIRST_CAPACITY = 4 };

struct sn_arena_block {
    struct sn_arena_block *next;
    size_t used, size;
    alignas(max_align_t) char bytes[];
};

struct sn_arena_cleanup {
    struct sn_arena_cleanup *next;
    void *item;
    void (*release)(void *);
};

static void (*memory_handler)(void);

void sn_set_memory_handler(void (*handler)(void))
{
    memory_handler = handler;
}

static void *exhausted(void)
{
    if (memory_handler)
        memory_handler();
    return NULL;
}

void *sn_realloc(void *old, size_t size)
{
    void *memory = realloc(old, size ? size : 1);

    return memory ? memory : exhausted();
}

/* A large request gets a block of its own, behind the one that small requests are filling. */
static struct sn_arena_block *add_block(sn_arena *arena, size_t bytes)
{
    size_t size = bytes > BLOCK_SIZE / 4 ? bytes : BLOCK_SIZE;
    struct sn_arena_block *block = sn_realloc(NULL, sizeof *block + size);
    struct sn_arena_block **link =
        size == bytes && arena->blocks ? &arena->blocks->next : &arena->blocks;

    if (!block)
        return NULL;
    *block = (struct sn_arena_block){.next = *link, .size = size};
    return *link = block;
}

void *sn_arena_alloc(sn_arena *arena, size_t count, size_t size)
{
    struct sn_arena_block *block = arena->blocks;
    size_t bytes;

    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        return exhausted();
    bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if ((!block || block->size - block->used < bytes) && !(block = add_block(arena, bytes)))
        return NULL;
    block->used += bytes;
    return memset(block->bytes + block->used - bytes, 0, bytes);
}

char *sn_arena_strdup(sn_arena *arena, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = sn_arena_alloc(arena, size, 1);

    return copy ? memcpy(copy, text, size) : NULL;
}

char *sn_arena_vprintf(sn_arena *arena, const char *format, va_list args)
{
    va_list again;
    size_t size;
    char *text;

    va_copy(again, args);
    size = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    if ((text = sn_arena_alloc(arena, size, 1)))
        vsnprintf(text, size, format, args);
    return text;
}

char *sn_arena_printf(sn_arena *arena, const char *format, ...)
{
    va_list args;
    char *text;

    va_start(args, format);
    text = sn_arena_vprintf(arena, format, args);
    va_end(args);
    return text;
}

/* The capacity is not stored: it is the next power of two. */
void *sn_arena_push(sn_arena *arena, void *array, size_t *count, size_t size)
{
    size_t n = *count;
    char *items;

    memcpy(&items, array, sizeof items);
    if (n == 0 || (n >= FIRST_CAPACITY && (n & (n - 1)) == 0)) {
        char *larger = sn_arena_alloc(arena, n ? 2 * n : FIRST_CAPACITY, size);

        if (!larger)
            return NULL;
        items = n ? memcpy(larger, items, n * size) : larger;
        memcpy(array, &items, sizeof items);
    }
    ++*count;
    return memset(items + n * size, 0, size);
}

sn_status sn_arena_own(sn_arena *arena, void *item, void (*release)(void *), sn_error *err)
{
    struct sn_arena_cleanup *cleanup = SN_NEW(arena, struct sn_arena_cleanup, 1);

    if (!cleanup) {
        release(item);
        return sn_fail_memory(err);
    }
    *cleanup = (struct sn_arena_cleanup){arena->cleanups, item, release};
    arena->cleanups = cleanup;
    return SN_OK;
}

void sn_arena_free(sn_arena *arena)
{
    for (; arena->cleanups; arena->cleanups = arena->cleanups->next)
        arena->cleanups->release(arena->cleanups->item);
    while (arena->blocks) {
        struct sn_arena_block *block = arena->blocks;

        arena->blocks = block->next;
        free(block);
    }
}
