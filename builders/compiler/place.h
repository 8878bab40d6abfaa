/*
 * A place says which element of a tensor a row program wants at each `row` and `column` of its
 * result. It is the element's flat index as a number in mixed radix, so a reshape leaves it alone,
 * and views and broadcasts change only some digits.
 */
#pragma once

#include "builders/compiler/size.h"

/* How an index moves over a run of 8 columns: not at all, by ones from a multiple of 8, or anyhow.
 */
typedef enum sn_gait { SN_STILL, SN_STEPPING, SN_WILD } sn_gait;

typedef struct sn_digit {
    const char *base; /* CUDA text; the digit is this plus `offset` */
    int64_t offset;
    sn_size range, extent; /* of `base`, and of the digit */
    sn_gait gait;
    bool lanes; /* `base` is the column modulo `range` */
    bool stray; /* `base` may leave `range`, at columns whose result is not used */
    const struct sn_digit *parent; /* that it is one half of */
    bool low;                      /* the inner half */
} sn_digit;

typedef struct sn_place {
    const sn_digit **digits; /* innermost first */
    size_t count;
} sn_place;

/* Element `column` of row `row`. `columns` is what the width comes to in this package. */
sn_place sn_place_home(sn_arena *arena, sn_size rows, sn_size width, int64_t columns);

/* The index modulo `size`, and the index divided by it. */
sn_place sn_place_inner(sn_arena *arena, sn_place place, sn_size size);
sn_place sn_place_outer(sn_arena *arena, sn_place place, sn_size size);
sn_place sn_place_join(sn_arena *arena, sn_place inner, sn_place outer);
/* Takes out an axis of `extent`, below which lie `below` elements. */
sn_place sn_place_drop(sn_arena *arena, sn_place place, sn_size below, sn_size extent);
/* Adds `shift`, an expression, along that axis, and gives the axis the extent `to`. */
sn_place sn_place_shift(sn_arena *arena, sn_place place, sn_size below, sn_size extent,
                        const char *shift, sn_size to);
/* Puts a new outermost digit, `text`, on the place. It must always be under `extent`. */
sn_place sn_place_under(sn_arena *arena, sn_place place, const char *text, sn_size extent,
                        sn_gait gait);
/* A place of one digit, `text`, which may be outside `extent`. */
sn_place sn_place_stray(sn_arena *arena, const char *text, sn_size extent, bool still);
/* Gives the place along each of the value's dimensions. */
void sn_place_split(sn_place *out, sn_arena *arena, sn_place place, const sn_value *value);

/* Whether each `width` neighbouring columns, from a multiple of that, are one row of so many. */
bool sn_place_aligns(sn_arena *arena, sn_place place, int64_t width);
sn_gait sn_place_gait(sn_place place);

/* As CUDA text: the flat index, and the condition that it names an element. */
const char *sn_place_index(sn_arena *arena, sn_place place);
const char *sn_place_guard(sn_arena *arena, sn_place place);
/* Equal for places that are the same. */
const char *sn_place_key(sn_arena *arena, sn_place place);
