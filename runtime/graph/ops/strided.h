/* Walking a host tensor in another's shape. */
#pragma once

#include "runtime/base/dtype.h"

typedef struct sn_view {
    char *data;
    size_t strides[SN_MAX_RANK]; /* in bytes */
} sn_view;

/* `x`, broadcast to the shape of `like`. */
sn_view sn_view_of(const sn_tensor *x, const sn_tensor *like);

/* The number of rows of `like`, their width, and where one of them starts in a view of that shape.
 */
size_t sn_view_rows(size_t *width, const sn_tensor *like);
char *sn_view_row(const sn_view *view, const sn_tensor *like, size_t row);
/* The bytes from one element of a row to the next. */
size_t sn_view_step(const sn_view *view, const sn_tensor *like);

/* Both have the dtype and shape of `like`, and the rows of `to` are dense. */
void sn_view_copy(sn_view to, sn_view from, const sn_tensor *like);
