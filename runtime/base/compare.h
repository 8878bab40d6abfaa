/* How far a result is from what it should be. */
#pragma once

#include "runtime/base/json.h"

/* The relative L2 error of host tensors of one size, in any dtypes. A stray NaN makes it infinite.
 */
double sn_tensor_error(const sn_tensor *got, const sn_tensor *wanted);

/* The most error that rounding accounts for, through a deep model in this dtype. */
double sn_dtype_tolerance(sn_dtype dtype);
/* The same on a card, for a package with these axes. */
double sn_axes_tolerance(const cJSON *axes);
