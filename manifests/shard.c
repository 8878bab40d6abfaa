#include "manifests/shard.h"

#include "runtime/base/map.h"

/* Kernels depend on a config's widths, the dtype and the target, and hardly on the bucket. */
static const char *family_of(sn_arena *arena, const sn_artifact *artifact)
{
    const char *config = cJSON_GetStringValue(sn_json_get(artifact->model->entry, "config"));
    const sn_coordinate *dtype = sn_artifact_axis(artifact, "dtype");
    const sn_coordinate *arch = sn_artifact_axis(artifact, "arch");

    if (!artifact->model->kind->packages || !dtype || !arch)
        return artifact->stem;
    return sn_arena_printf(arena, "%s %s %s", config ? config : artifact->model->name, dtype->text,
                           arch->text);
}

/* A family is one unit of work whatever its size, so dealing them in turn evens the parts out. */
void sn_shard_keep(bool *chosen, sn_arena *arena, const sn_artifact *artifacts, size_t count,
                   size_t shard, size_t shard_count)
{
    bool *needed = SN_NEW(arena, bool, count);
    sn_map families = {0};
    size_t dealt = 0;

    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; chosen[i] && j < artifacts[i].need_count; j++)
            needed[artifacts[i].needs[j] - artifacts] = true;
    for (size_t i = 0; i < count; i++) {
        void **part;

        if (!(chosen[i] = chosen[i] && !needed[i]))
            continue;
        part = sn_map_slot(&families, arena, family_of(arena, &artifacts[i]));
        if (!*part)
            *part = (void *)(dealt++ % shard_count + 1);
        chosen[i] = (size_t)*part == shard;
    }
}
