#include "manifests/init/flags.h"

#include <ctype.h>
#include <string.h>

#include "runtime/base/suggest.h"

/* False if a quote is left open. */
static bool split(sn_words *out, sn_arena *arena, const char *line)
{
    while (*(line += strspn(line, " \t\r")) && *line != '#') {
        char *word = SN_NEW(arena, char, strlen(line) + 1), *to = word, quote = 0;

        for (; *line && (quote || !isspace((unsigned char)*line)); line++)
            if (*line == quote || (!quote && strchr("'\"", *line)))
                quote = (char)(quote ? 0 : *line);
            else
                *to++ = *(line += *line == '\\' && quote != '\'' && line[1]);
        if (quote)
            return false;
        sn_words_add(out, arena, word);
    }
    return true;
}

sn_status sn_flags_for(sn_words *out, sn_arena *arena, const char *text, const char *part,
                       sn_error *err)
{
    static const char *headings[] = {"all", "clip", "unet", "vae", "scheduler", NULL};
    char *rest = sn_arena_strdup(arena, text + (strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3));
    bool applies = true;

    for (int number = 1; rest; number++) {
        sn_words words = {0};

        if (!split(&words, arena, strsep(&rest, "\n")))
            return sn_fail(err, SN_ERR_INVALID, "line %d of the flag file leaves a quote open",
                           number);
        if (!words.count || *words.items[0] == '-') {
            for (size_t i = 0; applies && i < words.count; i++)
                sn_words_add(out, arena, words.items[i]);
        } else if (words.count == 1 &&
                   sn_words_has((sn_words){headings, SN_COUNT(headings) - 1}, words.items[0])) {
            applies = !strcmp(words.items[0], "all") || !strcmp(words.items[0], part);
        } else {
            sn_error_set(err, SN_ERR_INVALID,
                         "line %d of the flag file is neither a flag nor a heading", number);
            sn_error_suggest(err, words.items[0], headings);
            return SN_ERR_INVALID;
        }
    }
    return SN_OK;
}
