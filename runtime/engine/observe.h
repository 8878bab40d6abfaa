/* Watching a context that runs on the CPU reference. */
#pragma once

#include "runtime/graph/graph.h"

/* Sees each result as it is made, without its padding, for as long as it takes to return. */
typedef sn_status (*sn_observer)(void *user, const sn_value *value, const sn_tensor *result,
                                 sn_error *err);

void sn_context_observe(sn_context *context, sn_observer observer, void *user);
