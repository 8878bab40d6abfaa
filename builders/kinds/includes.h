/* The headers that a CUDA source can reach, found by reading its #include lines. */
#pragma once

#include "builders/builder.h"

typedef struct sn_includes {
    sn_words project; /* the source and then its headers, as the manifest would name them */
    sn_words outside; /* from absolute `include_dirs` beyond the manifest's folder */
} sn_includes;

/*
 * Conditions are not evaluated, so this finds more than a compile reads, never less. It follows
 * files under the source's folder, its `include_dirs` and its `inputs`. Any thread may call it.
 */
sn_status sn_includes_find(const sn_includes **out, const sn_task *task, sn_error *err);
