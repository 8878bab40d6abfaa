/* Which model reads a file, for a verb that is about to replace it. */
#pragma once

#include "manifests/manifest.h"

/* A model that names the file at `path`, or a folder with it among its `inputs`; else NULL. */
const sn_model *sn_reader_find(sn_arena *arena, const sn_manifest *manifest, const char *path);
