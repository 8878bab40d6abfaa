#include "manifests/load.h"

#include <iconv.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "manifests/matrix.h"
#include "manifests/needs.h"
#include "manifests/schema.h"
#include "manifests/template.h"
#include "runtime/base/map.h"
#include "runtime/base/path.h"

static sn_status read_top(sn_manifest *manifest, sn_arena *arena, sn_error *err)
{
    static const char *const keys[] = {"name",    "version", "description", "remotes", "matrix",
                                       "exclude", "models",  "$schema",     NULL};
    const sn_json *doc = manifest->doc;

    SN_TRY(sn_json_check_keys(doc, doc->root, keys, err));
    SN_TRY(sn_json_string(&manifest->name, doc, doc->root, "name", err));
    if (!sn_is_word(manifest->name) || strchr(".-", *manifest->name))
        return sn_json_fail(err, doc, sn_json_get(doc->root, "name"),
                            "starts every file's name, so it may hold only letters, digits and, "
                            "after the first, _-+.");
    manifest->version = "";
    if (sn_json_get(doc->root, "version"))
        SN_TRY(sn_json_string(&manifest->version, doc, doc->root, "version", err));
    return sn_schema_strings(&manifest->remotes, arena, doc, sn_json_get(doc->root, "remotes"),
                             err);
}

static sn_status read_model(sn_matrix *matrix, sn_manifest *manifest, sn_words *all_axes,
                            sn_arena *arena, const sn_matrix *top, const cJSON *entry,
                            sn_error *err)
{
    sn_model *model = &manifest->models[manifest->model_count++];
    sn_words axes = {0};

    SN_TRY(sn_schema_read(model, arena, manifest, entry, err));
    SN_TRY(sn_matrix_read(matrix, arena, top, manifest->doc, entry, err));
    for (size_t i = 0; matrix->exclusion_count && i < matrix->axis_count; i++) {
        sn_words_add(&axes, arena, matrix->axes[i].name);
        if (!sn_words_has(*all_axes, matrix->axes[i].name))
            sn_words_add(all_axes, arena, matrix->axes[i].name);
    }
    return sn_matrix_check_exclusions(matrix, top->exclusion_count, axes, manifest->doc, err);
}

static sn_status read_models(sn_manifest *manifest, sn_arena *arena, sn_error *err)
{
    const sn_json *doc = manifest->doc;
    sn_words axes = {0};
    const cJSON *models;
    size_t combinations = 0;
    sn_matrix top, *matrices;

    SN_TRY(sn_matrix_read(&top, arena, &(sn_matrix){0}, doc, doc->root, err));
    SN_TRY(sn_json_object(&models, doc, doc->root, "models", err));
    if (!models->child)
        return sn_json_fail(err, doc, models, "needs at least one model");
    manifest->models = SN_NEW(arena, sn_model, (size_t)cJSON_GetArraySize(models));
    matrices = SN_NEW(arena, sn_matrix, (size_t)cJSON_GetArraySize(models));
    for (const cJSON *entry = models->child; entry; entry = entry->next) {
        sn_matrix *matrix = &matrices[manifest->model_count];

        SN_TRY(read_model(matrix, manifest, &axes, arena, &top, entry, err));
        SN_TRY(sn_matrix_count(&combinations, matrix, doc, entry, err));
    }
    for (size_t i = 0; i < manifest->model_count; i++)
        SN_TRY(sn_matrix_expand(manifest, arena, &manifest->models[i], &matrices[i], err));
    for (size_t i = 0, first = 0; i < manifest->model_count; i++) {
        manifest->models[i].artifacts = manifest->artifacts + first;
        first += manifest->models[i].artifact_count;
    }
    return sn_matrix_check_exclusions(&top, 0, axes, doc, err);
}

static const char *file_of(sn_arena *arena, const sn_scope *scope)
{
    const char *file = sn_template_get(arena, scope, "file"), *stem = scope->artifact->stem;
    const char *extension = sn_template_get(arena, scope, "extension");
    char *joined;

    if (file)
        return file;
    if (!extension && !(extension = scope->artifact->model->kind->extension))
        return stem;
    joined = SN_NEW(arena, char, strlen(stem) + strlen(extension) + 2);
    stpcpy(stpcpy(stpcpy(joined, stem), "."), extension + (*extension == '.'));
    return joined;
}

static sn_status refuse_clash(const sn_manifest *manifest, const sn_artifact *first,
                              const sn_artifact *second, const char *what, const char *name,
                              sn_error *err)
{
    const cJSON *entry = second->model->entry, *file = sn_json_get(entry, "file");

    if (first->model == second->model)
        return sn_json_fail(err, manifest->doc, file && *what == 'f' ? file : entry,
                            "two of its artifacts collide on the %s %s; %s", what, name,
                            *what == 'f' ? "put every axis in \"file\""
                                         : "look for a value that is listed twice");
    return sn_json_fail(err, manifest->doc, entry, "collides with the model %s on the %s %s",
                        first->model->name, what, name);
}

static sn_status claim(sn_map *names, sn_arena *arena, const sn_manifest *manifest,
                       sn_artifact *artifact, const char *what, const char *name, sn_error *err)
{
    void **slot = sn_map_slot(names, arena, name);

    if (*slot)
        return refuse_clash(manifest, *slot, artifact, what, name, err);
    *slot = artifact;
    return SN_OK;
}

static sn_status name_files(sn_manifest *manifest, sn_arena *arena, sn_arena *scratch,
                            sn_error *err)
{
    sn_artifact *end = manifest->artifacts + manifest->artifact_count;
    sn_map stems = {0}, files = {0};

    for (sn_artifact *each = manifest->artifacts; each < end; each++) {
        const char *fault;

        each->file = file_of(arena, &(sn_scope){manifest, each});
        if ((fault = sn_manifest_file_fault(each->file)))
            return sn_json_fail(err, manifest->doc, each->model->entry, "the file \"%s\" %s",
                                each->file, fault);
        SN_TRY(claim(&stems, scratch, manifest, each, "stem", each->stem, err));
        SN_TRY(claim(&files, scratch, manifest, each, "file", each->file, err));
    }
    for (const sn_artifact *each = manifest->artifacts; each < end; each++)
        for (const char *folder = each->file; folder && strchr(folder, '/');) {
            const sn_artifact *other = sn_map_get(&files, folder = sn_path_folder(scratch, folder));

            if (other)
                return refuse_clash(manifest, other, each, "folder", folder, err);
        }
    return SN_OK;
}

static sn_status finish(sn_manifest *manifest, sn_arena *arena, sn_arena *scratch, sn_error *err)
{
    sn_words *needs = SN_NEW(scratch, sn_words, manifest->model_count);

    for (size_t i = 0; i < manifest->model_count; i++) {
        manifest->models[i].artifacts->file = "";
        SN_TRY(sn_schema_check_templates(&needs[i], scratch, manifest, &manifest->models[i], err));
        manifest->models[i].artifacts->file = NULL;
    }
    SN_TRY(name_files(manifest, arena, scratch, err));
    return sn_needs_link(manifest, arena, needs, err);
}

static sn_status check_utf8(const sn_json *doc, sn_error *err)
{
    size_t left = strlen(doc->text), room = left;
    char *start, *at = (char *)doc->text, *copy = sn_realloc(NULL, room + 1), *to = copy;
    iconv_t copier = iconv_open("UTF-8", "UTF-8");

    iconv(copier, &at, &left, &to, &room);
    iconv_close(copier);
    free(copy);
    for (start = at; start > doc->text && !strchr("\"\n", start[-1]);)
        start--;
    return left ? sn_fail(err, SN_ERR_INVALID,
                          "%s:%d: is not UTF-8 after `%.*s`; save or rename that as UTF-8",
                          doc->name, sn_json_line(doc, at), (int)(at - start), start)
                : SN_OK;
}

sn_status sn_manifest_load(const sn_manifest **out, sn_arena *arena, const char *path,
                           const sn_model_kind *const *kinds, sn_error *err)
{
    sn_manifest *manifest = SN_NEW(arena, sn_manifest, 1);
    sn_status st = sn_json_load(&manifest->doc, arena, path, err);
    sn_arena scratch = {0};
    char folder[PATH_MAX];

    if (st == SN_ERR_NOT_FOUND)
        sn_error_append(err, "; name a manifest with -f, or write one with `sn-build init`");
    if (st)
        return st;
    if (!realpath(sn_path_folder(arena, path), folder))
        return sn_fail_errno(err, "cannot find the folder of %s", path);
    manifest->kinds = kinds;
    manifest->folder = sn_arena_strdup(arena, folder);
    SN_TRY(check_utf8(manifest->doc, err));
    SN_TRY(read_top(manifest, arena, err));
    SN_TRY(read_models(manifest, arena, err));
    if (!(st = finish(manifest, arena, &scratch, err)))
        *out = manifest;
    sn_arena_free(&scratch);
    return st;
}
