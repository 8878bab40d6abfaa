/* What the spellings of ops share. */
#pragma once

#include "builders/compiler/job.h"
#include "builders/compiler/redraft.h"

typedef const sn_value *value;

/* Gives what stands for the node's result, made from the copies `in`. */
typedef value sn_spelling(sn_redraft *r, const sn_node *node, const value *in);
sn_spelling sn_spell_conv, sn_spell_group_norm;

/* A sum, mean or maximum. */
value sn_spell_reduce(sn_redraft *r, const char *op, value x, int axis);
value sn_spell_transpose(sn_redraft *r, value x, const char *order);
/* With zeros after each row. */
value sn_spell_widen(sn_redraft *r, value x, int64_t width);
/* The node that joins `x` along its last dimension from pieces of whole `runs` columns; or NULL. */
const sn_node *sn_spell_pieces(value x, int64_t run);
