/*
 * Extents as products, so that one can be divided by another without knowing the axes' values. Code
 * that depends only on this form serves every bucket of a matrix.
 */
#pragma once

#include "runtime/base/words.h"
#include "runtime/graph/graph.h"

typedef struct sn_size {
    int64_t number;
    sn_words terms; /* expressions over the axes, each fit to stand beside an operator */
} sn_size;

static inline sn_size sn_size_of(int64_t number)
{
    return (sn_size){number};
}

static inline bool sn_size_is(sn_size size, int64_t number)
{
    return !size.terms.count && size.number == number;
}

sn_size sn_size_parse(sn_arena *arena, const char *text);
/* The product of the value's extents from `first` to before `end`. */
sn_size sn_size_span(sn_arena *arena, const sn_value *value, int first, int end);
sn_size sn_size_times(sn_arena *arena, sn_size a, sn_size b);
/* False unless `b` is among the factors of `a`. */
bool sn_size_divide(sn_size *out, sn_arena *arena, sn_size a, sn_size b);

/* As a plan writes it, and as a kernel's source does (unit.h). */
const char *sn_size_text(sn_arena *arena, sn_size size);
const char *sn_size_code(sn_arena *arena, sn_size size);
