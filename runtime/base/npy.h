/* NumPy's .npy files. */
#pragma once

#include "runtime/base/arena.h"

/*
 * Reads bools, integers or floats of any width, byte order and element order as a row-major host
 * tensor with no name. It lasts as long as the arena.
 */
sn_status sn_npy_load(sn_tensor *out, sn_arena *arena, const char *path, sn_error *err);
