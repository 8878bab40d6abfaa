#include "manifests/manifest.h"

#include <limits.h>
#include <string.h>

#include "runtime/base/path.h"

const sn_coordinate *sn_artifact_axis(const sn_artifact *artifact, const char *axis)
{
    for (size_t i = 0; i < artifact->axis_count; i++)
        if (!strcmp(artifact->axes[i]->axis, axis))
            return artifact->axes[i];
    return NULL;
}

cJSON *sn_artifact_axes_json(const sn_artifact *artifact)
{
    cJSON *axes = cJSON_CreateObject();

    for (size_t i = 0; i < artifact->axis_count; i++)
        cJSON_AddItemToObject(axes, artifact->axes[i]->axis,
                              cJSON_Duplicate(artifact->axes[i]->json, true));
    return axes;
}

const char *sn_manifest_path(sn_arena *arena, const sn_manifest *manifest, const char *path)
{
    return sn_path_join(arena, manifest->folder, path);
}

const char *sn_manifest_file_fault(const char *file)
{
    if (!sn_path_is_safe(file))
        return "is not a path inside the output folder";
    if (strlen(sn_path_name(file)) > NAME_MAX)
        return "is too long for a file's name";
    if (strstr(file, "{file}"))
        return "names itself";
    if (!strncmp(file, "index.json", 10) || !strncmp(file, "weights/", 8) ||
        !strcmp(file, "weights") || !strncmp(file, ".sn-", 4))
        return "is a name that sn-build keeps for itself";
    return NULL;
}
