/* Compiling kernels with NVRTC: side by side in worker processes, and each only once. */
#pragma once

#include "builders/build.h"
#include "builders/compiler/compiler.h"
#include "builders/process.h"
#include "runtime/base/file.h"

typedef struct sn_cubin {
    sn_span bytes;
    int registers, spilled; /* as ptxas reports them: for each thread, and in bytes */
    double seconds;         /* that the compile took, whenever it was */
    bool fresh;             /* this build compiled it */
    const char *failure;    /* the compiler's words, and then there are no bytes; else NULL */
} sn_cubin;

/*
 * Fills `out[i]` for each kernel, from the store where it can. A kernel that fails does not stop
 * the others; the first failure is the result. The bytes last as long as the build, which need only
 * be open. Threads may call this at once, and together stay within the build's jobs.
 */
sn_status sn_kernels_compile(sn_cubin *out, sn_build *build, const sn_kernel *kernels, size_t count,
                             const char *target, sn_error *err);

/* Tells this NVRTC from any other; NULL if there is none. */
const char *sn_kernels_compiler(sn_build *build);

/* The worker's command line, to which NVRTC's options may be added. */
sn_words sn_kernels_worker(sn_arena *arena, const char *target, const char *source,
                           const char *cubin, bool toolkit);
/* Runs one. A failure's message is the compiler's own. */
sn_status sn_kernels_spawn(sn_build *build, sn_process *worker, sn_arena *arena, sn_error *err);
