/* The graph compiler: from an expanded graph to a plan and the CUDA source of its kernels. */
#pragma once

#include "builders/compiler/program.h"
#include "runtime/base/embedded.h"

/* The headers that generated kernels include by name. */
extern const sn_embedded sn_bundled_kernels[];
/* A SHA-256, in hex, over those headers and the source of all that turns a graph file into a plan.
 */
extern const char sn_bundled_kernels_digest[];

/* A pure function of the request, which needs no CUDA. The program lives in the arena. */
sn_status sn_compile(sn_program *out, sn_arena *arena, const sn_compile_request *request,
                     sn_error *err);
