#include "builders/builder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cache/database.h"
#include "cache/tree.h"
#include "cache/url.h"
#include "runtime/base/path.h"

#define RECIPE_FORMAT "1"

#define ROW(name) &sn_builder_##name.kind,
const sn_model_kind *const sn_model_kinds[] = {SN_BUILDERS(ROW) NULL};

const sn_builder *sn_builder_of(const sn_model *model)
{
    return (const sn_builder *)model->kind;
}

sn_task sn_task_make(sn_build *build, const sn_item *item, sn_arena *arena)
{
    return (sn_task){build, item, {build->manifest, item->artifact}, arena};
}

const cJSON *sn_task_get(const sn_task *task, const char *name)
{
    return sn_json_get(task->item->artifact->model->entry, name);
}

sn_status sn_task_blame(const sn_task *task, const char *name, sn_status status, sn_error *err)
{
    const cJSON *node = name ? sn_task_get(task, name) : NULL;

    if (status)
        sn_json_blame(err, task->build->manifest->doc,
                      node ? node : task->item->artifact->model->entry);
    return status;
}

/* A list's items share its label, so the key and the fields both get them as one JSON text. */
static cJSON *filled_copy(const sn_task *task, const cJSON *node)
{
    cJSON *copy;

    if (!cJSON_IsArray(node) && !cJSON_IsObject(node))
        return cJSON_CreateString(sn_template_fill(task->arena, &task->scope, node));
    copy = cJSON_IsArray(node) ? cJSON_CreateArray() : cJSON_CreateObject();
    for (const cJSON *child = node->child; child; child = child->next)
        if (child->string)
            cJSON_AddItemToObject(copy, child->string, filled_copy(task, child));
        else
            cJSON_AddItemToArray(copy, filled_copy(task, child));
    return copy;
}

static void key_leaves(sn_key *key, const sn_task *task, const char *label, const cJSON *node)
{
    const char *text = sn_template_fill(task->arena, &task->scope, node);

    if (text)
        sn_key_add(key, label, text);
    for (const cJSON *child = node->child; child; child = child->next) {
        if (child->string)
            sn_key_add(key, "member", child->string);
        key_leaves(key, task, label, child);
    }
}

void sn_task_key(sn_key *key, const sn_task *task, const char *name)
{
    const cJSON *node = sn_task_get(task, name);
    cJSON *fields = key->fields, *copy;

    if (!node)
        return;
    key->fields = NULL;
    key_leaves(key, task, name, node);
    if ((key->fields = fields)) {
        sn_json_own(task->arena, copy = filled_copy(task, node), NULL);
        cJSON_AddStringToObject(fields, name,
                                cJSON_IsString(copy) ? copy->valuestring
                                                     : sn_json_print(task->arena, copy, false));
    }
}

void sn_task_key_url(sn_key *key, const sn_task *task, const char *label, const char *url)
{
    const char *shown = sn_url_redact(task->arena, url);

    sn_key_add(key, label, shown);
    if (strcmp(shown, url) != 0)
        sn_key_add(key, sn_arena_printf(task->arena, "the private part of %s", label),
                   sn_digest_of(url, strlen(url)).hex);
}

typedef struct seen {
    const char *label, *path;
    sn_object object;
    int64_t signature;
} seen;

static sn_status check_source(const sn_task *task, const char *path, sn_error *err)
{
    const char *changing[] = {task->build->out, sn_store_root(task->build->store)};

    path = sn_path_normalise(task->arena, path);
    for (size_t i = 0; i < SN_COUNT(changing); i++)
        if (sn_path_is_under(sn_path_normalise(task->arena, changing[i]), path))
            return sn_fail(err, SN_ERR_INVALID,
                           "%s holds %s, which every build changes; list what is in it instead",
                           path, changing[i]);
    return SN_OK;
}

sn_status sn_task_key_file(sn_key *key, const sn_task *task, const char *path, sn_error *err)
{
    sn_build *build = task->build;
    char *label = SN_NEW(task->arena, char, strlen(path) + sizeof "the file ");
    seen *file;

    stpcpy(stpcpy(label, "the file "), path);
    if (!(file = sn_map_get(&build->known, label))) {
        file = SN_NEW(build->arena, seen, 1);
        file->label = sn_arena_strdup(build->arena, label);
        file->path = sn_manifest_path(build->arena, build->manifest,
                                      file->label + strlen(label) - strlen(path));
        SN_TRY(check_source(task, file->path, err));
        file->signature = sn_tree_signature(AT_FDCWD, "", file->path);
        SN_TRY(sn_tree_measure(&file->object, build->store, file->path, err));
        *sn_map_slot(&build->known, build->arena, file->label) = file;
    }
    if (task->changed && sn_tree_signature(AT_FDCWD, "", file->path) != file->signature)
        *task->changed = file->path;
    sn_key_add(key, file->label, file->object.sha256.hex);
    return SN_OK;
}

sn_status sn_task_key_inputs(sn_key *key, const sn_task *task, sn_error *err)
{
    sn_words inputs = sn_template_list(task->arena, &task->scope, sn_task_get(task, "inputs"));

    for (size_t i = 0; i < inputs.count; i++)
        if (!strstr(inputs.items[i], "{artifact:"))
            SN_TRY(sn_task_blame(task, "inputs", sn_task_key_file(key, task, inputs.items[i], err),
                                 err));
    return SN_OK;
}

sn_status sn_task_recipe(sn_digest *out, cJSON *fields, const sn_task *task, sn_error *err)
{
    const sn_artifact *artifact = task->item->artifact;
    const cJSON *prebuilt = sn_task_get(task, "prebuilt");
    sn_status st;
    sn_key key;

    sn_key_start(&key, fields);
    sn_key_add(&key, "format", RECIPE_FORMAT);
    sn_key_add(&key, "version", task->build->version);
    sn_key_add(&key, "stem", artifact->stem);
    sn_key_add(&key, "file", artifact->file);
    for (size_t i = 0; i < artifact->axis_count; i++)
        sn_key_add(&key, artifact->axes[i]->axis, artifact->axes[i]->text);
    for (size_t i = 0; i < artifact->need_count; i++)
        sn_key_add(&key, sn_arena_printf(task->arena, "the recipe of %s", artifact->needs[i]->stem),
                   sn_build_item(task->build, artifact->needs[i])->recipe.hex);
    if (prebuilt) {
        const cJSON *digest = sn_json_get(prebuilt, "digest");

        sn_task_key_url(
            &key, task, "prebuilt",
            sn_template_fill(task->arena, &task->scope,
                             cJSON_IsObject(prebuilt) ? sn_json_get(prebuilt, "url") : prebuilt));
        sn_key_add(&key, "prebuilt.digest", digest ? digest->valuestring : "");
    }
    pthread_mutex_lock(&task->build->mutex);
    st = sn_builder_of(artifact->model)->key(&key, task, err);
    pthread_mutex_unlock(&task->build->mutex);
    *out = sn_key_finish(&key);
    return st;
}

sn_status sn_build_spawn(sn_build *build, sn_process *process, sn_arena *arena, sn_error *err)
{
    sn_status st;

    sn_database_release(sn_store_database(build->store));
    TEMP_FAILURE_RETRY(sem_wait(&build->slots));
    st = sn_process_run(process, arena, err);
    sem_post(&build->slots);
    return st;
}
