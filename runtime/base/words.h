/* A list of strings in an arena. */
#pragma once

#include <stdbool.h>

#include "runtime/base/arena.h"

/* Starts as {0}. Once it has any items a NULL follows them, as in argv. They are not copied. */
typedef struct sn_words {
    const char **items;
    size_t count;
} sn_words;

/* False when memory runs out. */
bool sn_words_add(sn_words *words, sn_arena *arena, const char *word);
bool sn_words_has(sn_words words, const char *word);
void sn_words_sort(sn_words *words);
