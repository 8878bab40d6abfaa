/* Element types: their names, sizes and conversions, and the sizes of tensors. */
#pragma once

#include <stdbool.h>

#include "runtime/base/error.h"

size_t sn_dtype_size(sn_dtype dtype);
bool sn_dtype_is_float(sn_dtype dtype);
/* The tag that manifests, plans and messages use: "fp16", "bf16", "i64". */
const char *sn_dtype_name(sn_dtype dtype);
bool sn_dtype_parse(sn_dtype *out, const char *name);
/* The tag for a dtype as people spell it, such as "torch.float16"; else the word itself. */
const char *sn_dtype_tag(const char *word);

/*
 * Converts `count` elements, which need no alignment. Floats round to nearest even, and integers
 * become floats. A value that `to` cannot hold is SN_ERR_INVALID with that value in the message:
 * a finite float that would become infinite, a fraction or too large a number for an integer.
 */
sn_status sn_dtype_convert(void *out, sn_dtype to, const void *in, sn_dtype from, size_t count,
                           sn_error *err);

size_t sn_tensor_count(const sn_tensor *tensor);
size_t sn_tensor_bytes(const sn_tensor *tensor);
/* Whether a tensor from outside has a known dtype, and a shape whose size cannot overflow. */
bool sn_tensor_is_sound(const sn_tensor *tensor);
bool sn_tensor_same_shape(const sn_tensor *a, const sn_tensor *b);
/* Ends the message with the shape, as "[2, 384]". */
void sn_error_append_shape(sn_error *err, const sn_tensor *tensor);
