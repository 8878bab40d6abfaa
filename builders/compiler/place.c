#include "builders/compiler/place.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/base/expr.h"

enum { RUN = 8 };

static const sn_digit *keep(sn_arena *arena, sn_digit digit)
{
    sn_digit *kept = SN_NEW(arena, sn_digit, 1);

    *kept = digit;
    return kept;
}

static bool same(sn_arena *arena, sn_size a, sn_size b)
{
    return sn_size_divide(&a, arena, a, b) && sn_size_is(a, 1);
}

static bool is_untouched(sn_arena *arena, const sn_digit *digit)
{
    return !digit->offset && same(arena, digit->range, digit->extent);
}

static bool may_stray(sn_arena *arena, const sn_digit *digit)
{
    bool within = !digit->range.terms.count && !digit->extent.terms.count && digit->offset >= 0 &&
                  digit->range.number + digit->offset <= digit->extent.number;

    return digit->stray || !(within || is_untouched(arena, digit));
}

static const char *text_of(sn_arena *arena, const sn_digit *digit)
{
    return digit->offset ? sn_arena_printf(arena, "(%s %c %lldu)", digit->base,
                                           digit->offset < 0 ? '-' : '+', llabs(digit->offset))
                         : digit->base;
}

/* Adds an outer digit, and makes one of two halves that are as they were when cut apart. */
static void push(sn_place *place, sn_arena *arena, const sn_digit *digit)
{
    const sn_digit *inner = place->count ? place->digits[place->count - 1] : NULL;

    if (inner && inner->parent && inner->parent == digit->parent && inner->low && !digit->low &&
        is_untouched(arena, inner) && is_untouched(arena, digit)) {
        place->count--;
        push(place, arena, digit->parent);
    } else if (!sn_size_is(digit->extent, 1) || may_stray(arena, digit)) {
        *SN_PUSH(arena, place->digits, place->count) = digit;
    }
}

sn_place sn_place_join(sn_arena *arena, sn_place inner, sn_place outer)
{
    sn_place all = {0};

    for (size_t i = 0; i < inner.count; i++)
        push(&all, arena, inner.digits[i]);
    for (size_t i = 0; i < outer.count; i++)
        push(&all, arena, outer.digits[i]);
    return all;
}

static sn_place lone(sn_arena *arena, const sn_digit *digit)
{
    sn_place place = {0};

    push(&place, arena, digit);
    return place;
}

static const sn_digit *merge(sn_arena *arena, const sn_digit *inner, const sn_digit *outer)
{
    sn_size extent = sn_size_times(arena, inner->extent, outer->extent);

    return keep(
        arena,
        (sn_digit){sn_arena_printf(arena, "((u64)%s * %s + %s)", text_of(arena, outer),
                                   sn_size_code(arena, inner->extent), text_of(arena, inner)),
                   0, extent, extent, outer->gait == SN_STILL ? inner->gait : SN_WILD, false,
                   may_stray(arena, inner) || may_stray(arena, outer)});
}

static void halve(sn_place *inner, sn_place *outer, sn_arena *arena, const sn_digit *digit,
                  sn_size low, sn_size high)
{
    const char *text = text_of(arena, digit), *by = sn_size_code(arena, low);
    bool steps = digit->gait == SN_STEPPING && low.number % RUN == 0;
    sn_gait rest = digit->gait == SN_STILL ? SN_STILL : SN_WILD;

    push(inner, arena,
         keep(arena, (sn_digit){sn_arena_printf(arena, "(%s %% %s)", text, by), 0, low, low,
                                steps ? SN_STEPPING : rest,
                                digit->lanes && is_untouched(arena, digit), false, digit, true}));
    push(outer, arena,
         keep(arena, (sn_digit){sn_arena_printf(arena, "(%s / %s)", text, by), 0, high, high,
                                steps ? SN_STILL : rest, false, may_stray(arena, digit), digit}));
}

/* Cuts the digits where the inner ones come to `size`. */
static void cut(sn_place *inner, sn_place *outer, sn_arena *arena, sn_place place, sn_size size)
{
    size_t next = 0;

    *inner = *outer = (sn_place){0};
    while (next < place.count && !sn_size_is(size, 1)) {
        const sn_digit *digit = place.digits[next++];
        sn_size high;

        while (next < place.count && !sn_size_divide(&high, arena, size, digit->extent) &&
               !sn_size_divide(&high, arena, digit->extent, size))
            digit = merge(arena, digit, place.digits[next++]);
        if (sn_size_divide(&size, arena, size, digit->extent)) {
            push(inner, arena, digit);
            continue;
        }
        if (!sn_size_divide(&high, arena, digit->extent, size))
            high = sn_size_parse(arena, sn_arena_printf(arena, "cdiv(%s,%s)",
                                                        sn_size_text(arena, digit->extent),
                                                        sn_size_text(arena, size)));
        halve(inner, outer, arena, digit, size, high);
        break;
    }
    while (next < place.count)
        push(outer, arena, place.digits[next++]);
}

sn_place sn_place_home(sn_arena *arena, sn_size rows, sn_size width, int64_t columns)
{
    sn_digit column = {"column",          0, width, width, columns % RUN ? SN_WILD : SN_STEPPING,
                       !width.terms.count};

    return sn_place_under(arena, lone(arena, keep(arena, column)), "row", rows, SN_STILL);
}

sn_place sn_place_inner(sn_arena *arena, sn_place place, sn_size size)
{
    sn_place inner, outer;

    cut(&inner, &outer, arena, place, size);
    return inner;
}

sn_place sn_place_outer(sn_arena *arena, sn_place place, sn_size size)
{
    sn_place inner, outer;

    cut(&inner, &outer, arena, place, size);
    return outer;
}

sn_place sn_place_drop(sn_arena *arena, sn_place place, sn_size below, sn_size extent)
{
    sn_place inner, rest;

    cut(&inner, &rest, arena, place, below);
    return sn_place_join(arena, inner, sn_place_outer(arena, rest, extent));
}

static sn_digit as_one(sn_arena *arena, sn_place place)
{
    const sn_digit *digit = place.count ? place.digits[0] : NULL;

    for (size_t i = 1; i < place.count; i++)
        digit = merge(arena, digit, place.digits[i]);
    return digit ? *digit : (sn_digit){"0u", 0, sn_size_of(1), sn_size_of(1), SN_STILL};
}

sn_place sn_place_shift(sn_arena *arena, sn_place place, sn_size below, sn_size extent,
                        const char *shift, sn_size to)
{
    sn_place inner, rest, along, outer;
    sn_digit digit;
    int64_t by = 0;

    cut(&inner, &rest, arena, place, below);
    cut(&along, &outer, arena, rest, extent);
    digit = as_one(arena, along);
    if (sn_expr_eval(&by, shift, NULL, 0, NULL))
        digit =
            (sn_digit){sn_arena_printf(arena, "(u32)(%s + @{%s})", text_of(arena, &digit), shift),
                       0,
                       to,
                       to,
                       digit.gait == SN_STILL ? SN_STILL : SN_WILD,
                       false,
                       true};
    else
        digit.offset += by;
    digit.extent = to;
    if (digit.gait == SN_STEPPING && (digit.offset % RUN || to.number % RUN))
        digit.gait = SN_WILD;
    return sn_place_join(arena, sn_place_join(arena, inner, lone(arena, keep(arena, digit))),
                         outer);
}

sn_place sn_place_under(sn_arena *arena, sn_place place, const char *text, sn_size extent,
                        sn_gait gait)
{
    return sn_place_join(arena, place,
                         lone(arena, keep(arena, (sn_digit){text, 0, extent, extent, gait})));
}

sn_place sn_place_stray(sn_arena *arena, const char *text, sn_size extent, bool still)
{
    return lone(arena, keep(arena, (sn_digit){sn_arena_printf(arena, "(u32)(%s)", text), 0, extent,
                                              extent, still ? SN_STILL : SN_WILD, false, true}));
}

void sn_place_split(sn_place *out, sn_arena *arena, sn_place place, const sn_value *value)
{
    for (int i = value->rank - 1; i > 0; i--)
        cut(&out[i], &place, arena, place, sn_size_span(arena, value, i, i + 1));
    *out = place;
}

bool sn_place_aligns(sn_arena *arena, sn_place place, int64_t width)
{
    sn_place row = sn_place_inner(arena, place, sn_size_of(width));

    return row.count == 1 && row.digits[0]->lanes && !row.digits[0]->range.terms.count &&
           row.digits[0]->range.number % width == 0 && row.digits[0]->offset % width == 0;
}

sn_gait sn_place_gait(sn_place place)
{
    for (size_t i = 1; i < place.count; i++)
        if (place.digits[i]->gait != SN_STILL)
            return SN_WILD;
    return place.count ? place.digits[0]->gait : SN_STILL;
}

const char *sn_place_index(sn_arena *arena, sn_place place)
{
    const sn_digit whole = as_one(arena, place);

    return text_of(arena, &whole);
}

const char *sn_place_guard(sn_arena *arena, sn_place place)
{
    const char *guard = NULL;

    for (size_t i = 0; i < place.count; i++)
        if (may_stray(arena, place.digits[i]))
            guard = sn_arena_printf(arena, "%s%s%s < %s", guard ? guard : "", guard ? " && " : "",
                                    text_of(arena, place.digits[i]),
                                    sn_size_code(arena, place.digits[i]->extent));
    return guard ? guard : "true";
}

const char *sn_place_key(sn_arena *arena, sn_place place)
{
    return sn_arena_printf(arena, "%s if %s", sn_place_index(arena, place),
                           sn_place_guard(arena, place));
}
