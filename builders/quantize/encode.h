/* The encoders of the weights that `quantize` writes. */
#pragma once

#include "runtime/weights/weight_file.h"

bool sn_encoding_is_written(sn_encoding encoding);

/*
 * Encodes a matrix into `out`, which starts as sn_encoded_bytes of zeros, and gives the relative L2
 * error of what it decodes to.
 */
sn_status sn_encode(unsigned char *out, double *error, sn_encoding encoding,
                    const sn_stored *weight, sn_arena *scratch, sn_error *err);
