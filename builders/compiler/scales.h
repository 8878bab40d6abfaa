/* Values that are stored divided by a power of two, so that they stay within fp16's range. */
#pragma once

#include "builders/compiler/job.h"

typedef struct sn_scales {
    const cJSON *given; /* the manifest's; may be NULL */
    sn_words names;     /* of the values so far that could take one */
} sn_scales;

/* Sets the `scale` of each buffer that has one, once the jobs are made. */
sn_status sn_scales_apply(sn_scales *scales, const sn_lowering *l);
/* Refuses a name that no function had. */
sn_status sn_scales_finish(const sn_scales *scales, sn_error *err);
