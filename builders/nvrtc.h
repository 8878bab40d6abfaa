/*
 * NVRTC, in this process. It is loaded on first use: from $SN_NVRTC if that is set, else from the
 * loader's path, $CUDA_HOME, the toolkit that the tool was built with or /usr/local/cuda. Builds
 * compile in worker processes instead (kernels.h).
 */
#pragma once

#include "runtime/base/file.h"
#include "runtime/base/words.h"

typedef struct sn_nvrtc_job {
    const char *name;   /* what diagnostics call the source; quoted includes start beside it */
    const char *source; /* may include the bundled kernels' headers by name */
    const char *target; /* "sm_90a" */
    sn_words options;   /* more of NVRTC's own */
    bool toolkit;       /* it is a user's, and may include the toolkit's headers too */
} sn_nvrtc_job;

typedef struct sn_nvrtc_result {
    sn_span cubin;
    const char *log; /* with ptxas's registers and spills; set after a failure too */
} sn_nvrtc_result;

/* A source that does not compile is SN_ERR_FAILED, with the start of the log as the message. */
sn_status sn_nvrtc_compile(sn_nvrtc_result *out, sn_arena *arena, const sn_nvrtc_job *job,
                           sn_error *err);

typedef struct sn_nvrtc_info {
    const char *path;    /* of the library */
    const char *include; /* the folder of the toolkit's headers; NULL if there is none */
    int major, minor;
} sn_nvrtc_info;

/* SN_ERR_UNSUPPORTED, with the remedy, where there is no NVRTC. Any thread may call it. */
sn_status sn_nvrtc_load(const sn_nvrtc_info **out, sn_error *err);

/* nvcc's path, from the PATH or else from those same toolkits; NULL if there is none. */
const char *sn_nvcc_find(sn_arena *arena);
