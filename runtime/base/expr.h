/*
 * Integer expressions, as graphs and plans write shapes, grids and guards. They have C's
 * + - * / % < <= > >= == != && || and parentheses, names, and the functions min, max and cdiv
 * (division that rounds up). Overflow and division by zero are errors.
 */
#pragma once

#include "runtime/base/error.h"

/* A name that is not among the bindings is SN_ERR_NOT_FOUND; other faults are SN_ERR_INVALID. */
sn_status sn_expr_eval(int64_t *out, const char *text, const sn_binding *bindings, size_t count,
                       sn_error *err);

/* The length of the name that starts at `text`; 0 if none does. */
size_t sn_expr_name_length(const char *text);
