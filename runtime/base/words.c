#include "runtime/base/words.h"

#include <stdlib.h>
#include <string.h>

bool sn_words_add(sn_words *words, sn_arena *arena, const char *word)
{
    size_t slots = words->count ? words->count + 1 : 0;

    while (slots < words->count + 2)
        if (!SN_PUSH(arena, words->items, slots))
            return false;
    words->items[words->count++] = word;
    return true;
}

bool sn_words_has(sn_words words, const char *word)
{
    for (size_t i = 0; i < words.count; i++)
        if (!strcmp(words.items[i], word))
            return true;
    return false;
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void sn_words_sort(sn_words *words)
{
    if (words->count)
        qsort(words->items, words->count, sizeof *words->items, by_text);
}
