/* CUDA targets: what `sm_90a` means, and which cards run its code. */
#pragma once

#include <stdbool.h>

#include "runtime/base/error.h"

typedef struct sn_target {
    int capability; /* major * 10 + minor */
    char suffix;    /* 'a' for that capability alone, 'f' for its family, or 0 */
} sn_target;

/* False for anything but "sm_", a capability and an optional suffix. */
bool sn_target_parse(sn_target *out, const char *name);

/* 0 if a card of `capability` cannot run the target's code; else higher for a closer match. */
int sn_target_fit(sn_target target, int capability);
