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

/* All the tuned artifacts of the item's target. */
static sn_status find_artifacts(const cJSON **out, const sn_task *task, sn_error *err)
{
    sn_build *build = task->build;
    sn_status st = SN_OK;
    cJSON *root;

    pthread_mutex_lock(&build->mutex);
    if (!(root = sn_build_recall(build, "tuning")) && !(st = load(&root, build, err)))
        sn_build_learn(build, "tuning", root);
    pthread_mutex_unlock(&build->mutex);
    *out = sn_json_get(sn_json_get(sn_json_get(root, "targets"), target_of(task)), "artifacts");
    return st;
}

sn_status sn_tuning_find(const cJSON **out, const sn_task *task, sn_error *err)
{
    SN_TRY(find_artifacts(out, task, err));
    *out = sn_json_get(*out, task->item->artifact->stem);
    return SN_OK;
}

static bool is_taken(const sn_program *program, const char *site)
{
    for (size_t i = 0; i < program->site_count; i++)
        if (!strcmp(program->sites[i]->name, site))
            return program->sites[i]->tuned || program->sites[i]->pinned;
    return false;
}

void sn_tuning_note_gaps(const sn_task *task, const sn_program *program)
{
    const char *stem = task->item->artifact->stem;
    const cJSON *artifacts, *tiles, *site;

    if (find_artifacts(&artifacts, task, NULL) || !artifacts)
        return;
    if (!(tiles = sn_json_get(artifacts, stem)))
        sn_build_note(task->build, "the tuning file lacks %s, so the cost model chooses its tiles",
                      stem);
    cJSON_ArrayForEach (site, tiles)
        if (!is_taken(program, site->string)) {
            sn_build_note(task->build,
                          "%s: the tuning file's choice for %s does not fit, so the cost model "
                          "chooses; tune it again",
                          stem, site->string);
            return;
        }
}

/* A target's other artifacts may have been tuned on other cards. */
static const char *cards_with(sn_arena *arena, const cJSON *target, const char *card)
{
    const char *before = cJSON_GetStringValue(sn_json_get(target, "card"));

    if (!before || cJSON_GetArraySize(sn_json_get(target, "artifacts")) == 1)
        return card;
    return strstr(sn_arena_printf(arena, ", %s,", before), sn_arena_printf(arena, ", %s,", card))
               ? before
               : sn_arena_printf(arena, "%s, %s", before, card);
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
        set_member(member_object(target, "artifacts"), task->item->artifact->stem,
                   cJSON_Duplicate(tiles, true));
        set_member(target, "card", cJSON_CreateString(cards_with(task->arena, target, card)));
        text = sn_json_print(task->arena, root, true);
        st = sn_file_write(sn_build_companion(task->build, "tune"),
                           (sn_span[]){{text, strlen(text)}, {"\n", 1}}, 2, err);
    }
    flock(folder, LOCK_UN);
    return st;
}
