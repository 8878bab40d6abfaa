/* Splitting a matrix among machines. */
#pragma once

#include "manifests/manifest.h"

/*
 * Clears `chosen` for every artifact outside part `shard` of `shard_count`, counting from 1. The
 * split depends on the manifest alone. Packages that share kernels stay together, and an artifact
 * that a chosen one needs is left for the caller to add to each part that needs it.
 */
void sn_shard_keep(bool *chosen, sn_arena *arena, const sn_artifact *artifacts, size_t count,
                   size_t shard, size_t shard_count);
