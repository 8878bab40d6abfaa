#include "builders/lock.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "builders/builder.h"
#include "builders/checkpoint.h"
#include "cache/url.h"
#include "manifests/schema.h"
#include "runtime/base/path.h"

void sn_lock_list(sn_error *err, sn_words names)
{
    enum { MOST = 20 };

    for (size_t i = 0; i < names.count && i < MOST; i++)
        sn_error_append(err, "\n  %s", names.items[i]);
    if (names.count > MOST)
        sn_error_append(err, "\n  and %zu more", names.count - MOST);
}

sn_status sn_lock_load(const sn_json **out, sn_map *by_stem, sn_build *build, sn_error *err)
{
    sn_status st = sn_json_load(out, build->arena, sn_build_companion(build, "lock"), err);
    const cJSON *list, *entry;
    const char *stem;

    if (st == SN_ERR_NOT_FOUND)
        sn_error_append(err, "; `sn-build lock` writes it");
    SN_TRY(st);
    SN_TRY(sn_format_check(*out, SN_LOCK_FORMAT, err));
    SN_TRY(sn_json_array(&list, *out, (*out)->root, "artifacts", err));
    cJSON_ArrayForEach (entry, list) {
        SN_TRY(sn_json_string(&stem, *out, entry, "stem", err));
        if (sn_map_get(by_stem, stem))
            return sn_json_fail(err, *out, entry, "%s is listed twice", stem);
        *sn_map_slot(by_stem, build->arena, stem) = (void *)entry;
    }
    return SN_OK;
}

sn_status sn_lock_add_remotes(sn_build *build, const sn_json *doc, sn_error *err)
{
    char *folder = SN_NEW(build->arena, char, PATH_MAX);
    sn_words listed = {0}, known = {0};

    if (!realpath(sn_path_folder(build->arena, doc->name), folder))
        return sn_fail_errno(err, "cannot find the folder of %s", doc->name);
    SN_TRY(sn_schema_strings(&listed, build->arena, doc, sn_json_get(doc->root, "remotes"), err));
    for (size_t i = 0; i < build->remotes.urls.count; i++)
        sn_words_add(&known, build->arena,
                     sn_url_redact(build->arena, build->remotes.urls.items[i]));
    for (size_t i = 0; i < listed.count; i++)
        if (!sn_words_has(known, listed.items[i]))
            SN_TRY(sn_remotes_add(&build->remotes, build->arena, listed.items[i], folder, err));
    return SN_OK;
}

static sn_status pin_item(sn_item *item, sn_build *build, const sn_json *doc, const cJSON *entry,
                          sn_error *err)
{
    sn_object *pin = SN_NEW(build->arena, sn_object, 1);

    item->pin = pin;
    item->pinned_url = cJSON_GetStringValue(sn_json_get(entry, "url"));
    return sn_object_read(pin, doc, entry, err);
}

static sn_status pin_checkpoint(sn_checkpoint *checkpoint, sn_build *build, const sn_json *doc,
                                sn_error *err)
{
    const cJSON *files, *node;

    SN_TRY(sn_json_array(&files, doc, sn_json_get(doc->root, "weights"), checkpoint->name, err));
    cJSON_ArrayForEach (node, files) {
        sn_weight_file *file = SN_PUSH(build->arena, checkpoint->files, checkpoint->file_count);

        SN_TRY(sn_json_string(&file->name, doc, node, "name", err));
        if (!sn_path_is_safe(file->name))
            return sn_json_fail(err, doc, node, "%s is not a path inside the output folder",
                                file->name);
        SN_TRY(sn_object_read(&file->object, doc, node, err));
        if (sn_url_is_remote(checkpoint->location))
            file->location = node == files->child
                                 ? checkpoint->location
                                 : sn_url_sibling(build->arena, checkpoint->location, file->name);
    }
    return SN_OK;
}

static bool is_as_pinned(sn_checkpoint *checkpoint, sn_build *build, const cJSON *files)
{
    bool same = !sn_checkpoint_measure(checkpoint, build, NULL) &&
                (size_t)cJSON_GetArraySize(files) == checkpoint->file_count;

    for (size_t i = 0; same && i < checkpoint->file_count; i++) {
        const char *hash =
            cJSON_GetStringValue(sn_json_get(cJSON_GetArrayItem(files, (int)i), "sha256"));

        same = hash && !strcmp(hash, checkpoint->files[i].object.sha256.hex);
    }
    return same;
}

/* Weights that are here, by path, are what the user means. The lock file stands in for absent ones.
 */
static sn_status pin_checkpoints(sn_words *stale, sn_build *build, const sn_json *doc,
                                 sn_error *err)
{
    const char *version = cJSON_GetStringValue(sn_json_get(doc->root, "version"));

    for (size_t i = 0; version && !strcmp(version, build->version) && i < build->checkpoint_count;
         i++) {
        sn_checkpoint *checkpoint = build->checkpoints[i];
        const cJSON *files = sn_json_get(sn_json_get(doc->root, "weights"), checkpoint->name);

        if (!checkpoint->location)
            continue;
        if (files && (sn_url_is_remote(checkpoint->location) || access(checkpoint->location, F_OK)))
            SN_TRY(pin_checkpoint(checkpoint, build, doc, err));
        else if (!files || !is_as_pinned(checkpoint, build, files))
            sn_words_add(stale, build->arena,
                         sn_arena_printf(build->arena, "the weights %s", checkpoint->name));
    }
    return SN_OK;
}

sn_status sn_lock_pin(sn_build *build, sn_error *err)
{
    const sn_build_options *options = &build->options;
    sn_words stale = {0};
    sn_map by_stem = {0};
    const sn_json *doc;
    sn_status st = sn_lock_load(&doc, &by_stem, build, err);

    if (st)
        return st == SN_ERR_NOT_FOUND && !options->locked ? SN_OK : st;
    SN_TRY(sn_lock_add_remotes(build, doc, err));
    for (sn_item *item = build->items; item < build->items + build->item_count; item++) {
        const cJSON *entry = sn_map_get(&by_stem, item->artifact->stem);
        const char *recipe = cJSON_GetStringValue(sn_json_get(entry, "recipe"));

        if (!recipe || strcmp(recipe, item->recipe.hex) != 0)
            sn_words_add(&stale, build->arena, item->artifact->stem);
        else if (options->mode != SN_MODE_COMPILE ||
                 sn_builder_of(item->artifact->model)->downloads)
            SN_TRY(pin_item(item, build, doc, entry, err));
    }
    SN_TRY(pin_checkpoints(&stale, build, doc, err));
    if (stale.count) {
        sn_error_set(err, SN_ERR_FAILED,
                     "%s is stale; it does not pin these as they are today:", doc->name);
        sn_lock_list(err, stale);
        if (options->locked)
            return SN_ERR_FAILED;
        sn_build_note(build, "%s", err->message);
    }
    return SN_OK;
}

static sn_status read_axes(sn_artifact *artifact, sn_arena *arena, const sn_json *doc,
                           const cJSON *entry, sn_error *err)
{
    const cJSON *axes, *node;

    SN_TRY(sn_json_object(&axes, doc, entry, "axes", err));
    cJSON_ArrayForEach (node, axes) {
        sn_coordinate *value = SN_NEW(arena, sn_coordinate, 1);

        *SN_PUSH(arena, artifact->axes, artifact->axis_count) = value;
        SN_TRY(sn_coordinate_read(value, arena, node->string, doc, node, err));
    }
    return SN_OK;
}

static sn_status read_artifact(sn_artifact *artifact, sn_arena *arena, const sn_json *doc,
                               const cJSON *entry, sn_error *err)
{
    sn_model *model = SN_NEW(arena, sn_model, 1);
    const char *fault;

    model->kind = &sn_builder_command.kind;
    artifact->model = model;
    SN_TRY(sn_json_string(&artifact->stem, doc, entry, "stem", err));
    SN_TRY(sn_json_string(&artifact->file, doc, entry, "file", err));
    if ((fault = sn_manifest_file_fault(artifact->file)))
        return sn_json_fail(err, doc, entry, "the file \"%s\" %s", artifact->file, fault);
    SN_TRY(sn_json_string(&model->name, doc, entry, "model", err));
    SN_TRY(sn_schema_strings(&model->groups, arena, doc, sn_json_get(entry, "groups"), err));
    return read_axes(artifact, arena, doc, entry, err);
}

static sn_status plan_item(sn_item *item, sn_build *build, const sn_json *doc, const cJSON *entry,
                           sn_error *err)
{
    const char *weights = cJSON_GetStringValue(sn_json_get(entry, "weights"));

    SN_TRY(sn_digest_read(&item->recipe, doc, entry, "recipe", err));
    if (weights && (item->weights = sn_checkpoint_find(build, weights))->location &&
        !item->weights->file_count)
        SN_TRY(pin_checkpoint(item->weights, build, doc, err));
    return pin_item(item, build, doc, entry, err);
}

sn_status sn_lock_plan(sn_build *build, sn_error *err)
{
    sn_artifact *artifacts = NULL;
    sn_map by_stem = {0};
    const sn_json *doc;
    const cJSON *entry;
    size_t count = 0;

    SN_TRY(sn_lock_load(&doc, &by_stem, build, err));
    SN_TRY(sn_json_string(&build->name, doc, doc->root, "name", err));
    SN_TRY(sn_json_string(&build->version, doc, doc->root, "version", err));
    SN_TRY(sn_lock_add_remotes(build, doc, err));
    cJSON_ArrayForEach (entry, sn_json_get(doc->root, "artifacts"))
        SN_TRY(
            read_artifact(SN_PUSH(build->arena, artifacts, count), build->arena, doc, entry, err));
    SN_TRY(sn_build_choose(build, artifacts, count, err));
    for (sn_item *item = build->items; item < build->items + build->item_count; item++)
        SN_TRY(plan_item(item, build, doc, sn_map_get(&by_stem, item->artifact->stem), err));
    return SN_OK;
}
