#include "builders/compiler/size.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/base/expr.h"

/* The length of the first factor: all of the text, unless its only outer operator is `*`. */
static size_t factor_length(const char *text)
{
    size_t star = 0, i = 0;

    for (int depth = 0; text[i]; i++) {
        depth += (text[i] == '(') - (text[i] == ')');
        if (!depth && strchr("+-/%<>=!&|", text[i]))
            return strlen(text);
        if (!depth && !star && text[i] == '*')
            star = i;
    }
    return star ? star : i;
}

sn_size sn_size_parse(sn_arena *arena, const char *text)
{
    sn_size size = {1};

    while (*text) {
        size_t length = factor_length(text);
        const char *factor = sn_arena_printf(arena, "%.*s", (int)length, text);
        int64_t number;

        if (!sn_expr_eval(&number, factor, NULL, 0, NULL))
            size.number *= number;
        else
            sn_words_add(&size.terms, arena, sn_dim_operand(arena, factor));
        text += length + (text[length] == '*');
    }
    return size;
}

sn_size sn_size_span(sn_arena *arena, const sn_value *value, int first, int end)
{
    sn_size size = {1};

    for (int i = first; i < end; i++)
        size = sn_size_times(arena, size, sn_size_parse(arena, value->shape[i].text));
    return size;
}

sn_size sn_size_times(sn_arena *arena, sn_size a, sn_size b)
{
    sn_size product = {a.number * b.number};

    for (size_t i = 0; i < a.terms.count; i++)
        sn_words_add(&product.terms, arena, a.terms.items[i]);
    for (size_t i = 0; i < b.terms.count; i++)
        sn_words_add(&product.terms, arena, b.terms.items[i]);
    return product;
}

bool sn_size_divide(sn_size *out, sn_arena *arena, sn_size a, sn_size b)
{
    sn_size rest;

    if (a.number % b.number)
        return false;
    rest = sn_size_times(arena, sn_size_of(1), a);
    rest.number /= b.number;
    for (size_t i = 0; i < b.terms.count; i++) {
        size_t at = 0;

        while (at < rest.terms.count && strcmp(rest.terms.items[at], b.terms.items[i]) != 0)
            at++;
        if (at == rest.terms.count)
            return false;
        rest.terms.items[at] = rest.terms.items[--rest.terms.count];
    }
    *out = rest;
    return true;
}

const char *sn_size_text(sn_arena *arena, sn_size size)
{
    const char *text = size.number == 1 && size.terms.count
                           ? NULL
                           : sn_arena_printf(arena, "%" PRId64, size.number);

    for (size_t i = size.terms.count; i--;)
        text =
            text ? sn_arena_printf(arena, "%s*%s", size.terms.items[i], text) : size.terms.items[i];
    return text;
}

const char *sn_size_code(sn_arena *arena, sn_size size)
{
    const char *terms;

    if (!size.terms.count)
        return sn_arena_printf(arena, "%" PRId64 "u", size.number);
    terms = sn_size_text(arena, (sn_size){1, size.terms});
    return size.number == 1
               ? sn_arena_printf(arena, "@{%s}", terms)
               : sn_arena_printf(arena, "(@{%s} * %" PRId64 "ull)", terms, size.number);
}
