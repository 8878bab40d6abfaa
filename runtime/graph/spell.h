/* What the spellings of ops share. */
#pragma once

#include "runtime/graph/redraft.h"

typedef const sn_value *value;

/* A sum, mean or maximum. */
value sn_spell_reduce(sn_redraft *r, const char *op, value x, int axis);
/* The axis's extent, if a reduction over it is short enough to be plain arithmetic; or else 0. */
int64_t sn_spell_unrolled(value x, int axis);
/* Of x times `scale`, which is positive, and so can wait until after the maximum. */
value sn_spell_softmax(sn_redraft *r, value x, int axis, double scale);
value sn_spell_transpose(sn_redraft *r, value x, const char *order);
/* With zeros after each row. */
value sn_spell_widen(sn_redraft *r, value x, int64_t width);
/* The node that joins `x` along its last dimension from pieces of whole `runs` columns; or NULL. */
const sn_node *sn_spell_pieces(value x, int64_t run);
