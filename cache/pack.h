/* Packing objects of the store as a tar.zst whose bytes depend only on names and contents. */
#pragma once

#include "cache/tree.h"

/* A member may be a folder. They go in by name, each once. On failure any old file stays. */
sn_status sn_pack(const char *path, sn_store *store, const sn_member *members, size_t count,
                  sn_error *err);
