/* Reading a manifest. */
#pragma once

#include "manifests/manifest.h"

/* The manifest lasts as long as the arena. Every fault in it is named by file, line and key. */
sn_status sn_manifest_load(const sn_manifest **out, sn_arena *arena, const char *path,
                           const sn_model_kind *const *kinds, sn_error *err);
