/* Weights that are stored in fewer bits, on the host. */
#pragma once

#include <math.h>

#include "runtime/base/error.h"
#include "runtime/weights/decode.h"

/* As files and the command line have it: "q4tp", "q4_k". */
const char *sn_encoding_name(sn_encoding encoding);
/* In any case. SN_PLAIN if there is none of that name. */
sn_encoding sn_encoding_find(const char *name);
/* What a row's length must be a multiple of. */
int64_t sn_encoding_block(sn_encoding encoding);

/* `tensor` has the shape that the weight decodes to, and its encoded bytes as data. */
sn_encoded sn_encoded_of(sn_encoding encoding, const sn_tensor *tensor);
size_t sn_encoded_bytes(sn_encoded weight);
/* `first` and `count` are multiples of SN_RUN. */
void sn_decode(float *out, sn_encoded weight, size_t first, size_t count);
