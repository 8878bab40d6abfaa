#include "builders/reader.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cache/scheme.h"
#include "manifests/template.h"
#include "runtime/base/path.h"

typedef struct search {
    sn_arena *arena;
    sn_scope scope;
    const char *path;
    char folder[PATH_MAX]; /* the one that holds it, with no links */
} search;

/* Whether a string in `node` is the file's path or URL, or with `folders` that of one above it. */
static bool names(const search *s, const cJSON *node, bool folders)
{
    char real[PATH_MAX];
    const cJSON *child;
    sn_address at;

    cJSON_ArrayForEach (child, node)
        if (names(s, child, folders))
            return true;
    if (!cJSON_IsString(node) ||
        sn_locate(&at, s->arena, sn_template_fill(s->arena, &s->scope, node), NULL) || !at.path)
        return false;
    at.path = sn_manifest_path(s->arena, s->scope.manifest, at.path);
    return sn_path_is_same(at.path, s->path) ||
           (folders && realpath(at.path, real) && sn_path_is_under(s->folder, real));
}

/* Every key that may hold a path takes placeholders, so a new kind needs nothing here. */
static bool reads(const search *s, const sn_model *model)
{
    for (const sn_field *field = model->kind->fields; field->key; field++) {
        const cJSON *node = sn_json_get(model->entry, field->key);

        if (sn_field_is_filled(field, node) && names(s, node, !strcmp(field->key, "inputs")))
            return true;
    }
    return names(s, sn_json_get(model->entry, "prebuilt"), false);
}

const sn_model *sn_reader_find(sn_arena *arena, const sn_manifest *manifest, const char *path)
{
    sn_arena scratch = {0};
    search s = {&scratch, {manifest}, path};
    bool found = false;

    if (access(path, F_OK) || !realpath(sn_path_folder(arena, path), s.folder))
        return NULL;
    for (size_t i = 0; !found && i < manifest->artifact_count; i++) {
        s.scope.artifact = &manifest->artifacts[i];
        found = reads(&s, s.scope.artifact->model);
        sn_arena_free(&scratch);
    }
    return found ? s.scope.artifact->model : NULL;
}
