#include "builders/tuning.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "runtime/base/file.h"

enum { FORMAT = 1 };

/* A missing file reads as an empty one. */
static sn_status load(cJSON **out, sn_build *build, sn_error *err)
{
    const sn_json *doc;
    sn_status st = sn_json_load(&doc, build->arena, sn_build_companion(build, "tune"), err);
    const cJSON *targets, *target, *artifacts;

    if (st == SN_ERR_NOT_FOUND) {
        cJSON_AddNumberToObject(*out = sn_json_new(build->arena), "format", FORMAT);
        cJSON_AddObjectToObject(*out, "targets");
        return SN_OK;
    }
    SN_TRY(st);
    SN_TRY(sn_format_check(doc, FORMAT, err));
    SN_TRY(sn_json_object(&targets, doc, doc->root, "targets", err));
    cJSON_ArrayForEach (target, targets) {
        const cJSON *tiles;

        SN_TRY(sn_json_object(&artifacts, doc, target, "artifacts", err));
        for (const cJSON *entry = artifacts->child; entry; entry = entry->next)
            SN_TRY(sn_json_object(&tiles, doc, entry, NULL, err));
    }
    *out = doc->root;
    return SN_OK;
}

static const char *target_of(const sn_task *task)
{
    return sn_artifact_axis(task->item->artifact, "arch")->text;
}

sn_status sn_tuning_find(const cJSON **out, const sn_task *task, sn_error *err)
{
    sn_build *build = task->build;
    sn_status st = SN_OK;
    cJSON *root;

    pthread_mutex_lock(&build->mutex);
    if (!(root = sn_build_recall(build, "tuning")) && !(st = load(&root, build, err)))
        sn_build_learn(build, "tuning", root);
    pthread_mutex_unlock(&build->mutex);
    *out = sn_json_get(
        sn_json_get(sn_json_get(sn_json_get(root, "targets"), target_of(task)), "artifacts"),
        task->item->artifact->stem);
    return st;
}

static cJSON *set_member(cJSON *object, const char *key, cJSON *value)
{
    if (sn_json_get(object, key))
        cJSON_ReplaceItemInObjectCaseSensitive(object, key, value);
    else
        cJSON_AddItemToObject(object, key, value);
    return value;
}

static cJSON *member_object(cJSON *object, const char *key)
{
    cJSON *member = (cJSON *)sn_json_get(object, key);

    return member ? member : cJSON_AddObjectToObject(object, key);
}

/* The file is read afresh under a lock, so that tuners on several cards keep each other's results.
 */
sn_status sn_tuning_save(const sn_task *task, const cJSON *tiles, const char *card, sn_error *err)
{
    int folder = sn_file_open(task->arena, task->build->manifest->folder, O_RDONLY);
    cJSON *root, *target;
    const char *text;
    sn_status st;

    flock(folder, LOCK_EX);
    if (!(st = load(&root, task->build, err))) {
        target = member_object(member_object(root, "targets"), target_of(task));
        set_member(target, "card", cJSON_CreateString(card));
        set_member(member_object(target, "artifacts"), task->item->artifact->stem,
                   cJSON_Duplicate(tiles, true));
        text = sn_json_print(task->arena, root, true);
        st = sn_file_write(sn_build_companion(task->build, "tune"),
                           (sn_span[]){{text, strlen(text)}, {"\n", 1}}, 2, err);
    }
    flock(folder, LOCK_UN);
    return st;
}
