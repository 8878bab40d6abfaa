/* Checkpoints as people have them: one safetensors or GGUF file, an index of shards, or a folder.
 */
#pragma once

#include "runtime/base/json.h"
#include "runtime/base/words.h"

bool sn_shards_is_index(const char *path);
bool sn_shards_is_gguf(const char *path);

/* The files that an index names, each once. They lie beside it. */
sn_status sn_shards_read(sn_words *out, sn_arena *arena, const sn_json *index, sn_error *err);

/* Which of a folder's files is its checkpoint. `folder` is for the message. */
sn_status sn_shards_choose(const char **out, sn_words names, const char *folder, sn_error *err);

/* Adds the paths of a checkpoint's files to `out`: its index, if it has one, and then the rest. */
sn_status sn_shards_list(sn_words *out, sn_arena *arena, const char *path, sn_error *err);
