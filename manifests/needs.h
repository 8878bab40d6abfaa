/* {artifact:MODEL}: which artifacts need which. */
#pragma once

#include "manifests/manifest.h"

/* `names[i]` are the models that model i names. Fills in needs and depths, and refuses a cycle. */
sn_status sn_needs_link(sn_manifest *manifest, sn_arena *arena, const sn_words *names,
                        sn_error *err);
