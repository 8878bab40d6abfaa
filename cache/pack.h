/* Packing objects of the store as a tar.zst whose bytes depend only on names and contents. */
#pragma once

#include "cache/tree.h"

/* A member may be a folder. They go in by name, each once. On failure any old file stays. */
sn_status sn_pack(const char *path, sn_store *store, const sn_member *members, size_t count,
                  sn_error *err);
/* Fails unless `path` is absent, empty, or a tar.zst whose first member is inside `folder`. */
sn_status sn_pack_may_replace(sn_arena *arena, const char *path, const char *folder, sn_error *err);
