#include "runtime/base/suggest.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

enum { LONGEST = 64, NEAR = 2 };

/* Edit distance, ignoring case. */
static size_t distance(const char *a, const char *b)
{
    size_t n = strlen(b), row[LONGEST + 1];

    if (n > LONGEST || strlen(a) > LONGEST)
        return LONGEST;
    for (size_t j = 0; j <= n; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= n; j++) {
            size_t swap =
                diagonal + (tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]));

            diagonal = row[j];
            row[j] = MIN(swap, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[n];
}

void sn_error_suggest(sn_error *err, const char *word, const char *const *known)
{
    const char *nearest = NULL;
    size_t least = NEAR + 1;

    for (size_t i = 0; known[i]; i++) {
        size_t d = distance(word, known[i]);

        if (d < least) {
            least = d;
            nearest = known[i];
        }
    }
    if (nearest) {
        sn_error_append(err, "; did you mean \"%s\"?", nearest);
        return;
    }
    for (size_t i = 0; known[i]; i++)
        sn_error_append(err, "%s%s", i ? ", " : "; the choices are ", known[i]);
}
