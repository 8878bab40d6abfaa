#include "builders/judge.h"

#include <string.h>

#include "cache/stamp.h"
#include "cache/tree.h"
#include "runtime/base/path.h"

enum { LONGEST_SHOWN = 120, MOST_SHOWN = 6 };

const sn_stamp *sn_judge_stamp(const sn_build *build, const char *file)
{
    const sn_stamp *stamp = build->options.unstamped ? NULL : sn_map_get(&build->stamps, file);

    return stamp && stamp->signature == sn_tree_signature(build->out_fd, build->out, file) ? stamp
                                                                                           : NULL;
}

bool sn_judge_file(sn_build *build, sn_arena *arena, const char *file, const sn_object *object)
{
    sn_object found;

    return !sn_tree_measure(&found, build->store, sn_path_join(arena, build->out, file), NULL) &&
           sn_object_equal(&found, object);
}

/* What speaks against bytes that were made from the item's recipe; NULL if nothing does. */
static const char *objection(const sn_task *task, const sn_object *object, const char *compiler)
{
    const sn_item *item = task->item;
    const sn_builder *builder = sn_builder_of(item->artifact->model);
    const char *installed;

    if (item->pin)
        return sn_object_equal(item->pin, object) ? NULL : "the lock file pins other bytes";
    if (task->build->options.forced && !builder->downloads)
        return "it is to be compiled again";
    if (!compiler)
        return task->build->options.mode == SN_MODE_COMPILE && !builder->downloads
                   ? "what is here was fetched, not compiled"
                   : NULL;
    if (task->build->options.mode == SN_MODE_FETCH || !builder->identify ||
        !(installed = builder->identify(task)) || !strcmp(installed, compiler))
        return NULL;
    if (item->artifact->need_count)
        return "an artifact that it needs has changed";
    return sn_arena_printf(task->arena, "the compiler changed from %s to %s", compiler, installed);
}

static bool keep(sn_item *item, const sn_object *object, const char *compiler)
{
    item->action = SN_KEPT;
    item->object = *object;
    item->compiler = compiler;
    return true;
}

static const char *compiler_of(const sn_stamp *stamp)
{
    return stamp->compiled ? stamp->compiler : NULL;
}

bool sn_judge_quickly(sn_item *item, const sn_task *task)
{
    const sn_stamp *stamp = sn_map_get(&task->build->stamps, item->artifact->file);

    if (!stamp || !stamp->intact || task->build->options.unstamped ||
        !sn_digest_equal(&stamp->recipe, &item->recipe) ||
        objection(task, &stamp->object, compiler_of(stamp)))
        return false;
    item->placed = item->stamped = true;
    return keep(item, &stamp->object, compiler_of(stamp));
}

bool sn_judge_needs(sn_item *item, const sn_task *task)
{
    const char *reason = NULL;

    if (item->action != SN_KEPT || !item->compiler || item->pin ||
        task->build->options.mode == SN_MODE_FETCH)
        return true;
    for (size_t i = 0; i < item->artifact->need_count; i++) {
        sn_action action = sn_build_item(task->build, item->artifact->needs[i])->action;

        if (action == SN_PENDING || action == SN_COMPILED)
            reason = "an artifact that it needs is to be compiled";
    }
    if (!reason && !(reason = objection(task, &item->object, item->compiler)))
        return true;
    item->action = task->build->options.dry_run ? SN_COMPILED : SN_PENDING;
    item->reason = task->build->options.dry_run ? reason : NULL;
    item->placed = item->stamped = false;
    return false;
}

static void add_change(sn_buf *out, const char *label, const cJSON *before, const cJSON *after)
{
    const char *old = cJSON_GetStringValue(before), *new = cJSON_GetStringValue(after);

    sn_buf_printf(out, "%s%s ", out->size ? "; " : "", label);
    if (!old || !new)
        sn_buf_printf(out, old ? "was removed" : "was added");
    else if (sn_digest_parse(&(sn_digest){0}, new) || strlen(old) + strlen(new) > 2 * LONGEST_SHOWN)
        sn_buf_printf(out, "changed");
    else
        sn_buf_printf(out, "changed from %s to %s", *old ? old : "nothing", *new ? new : "nothing");
}

/* The recipe of what the output folder has under the item's name. Its index knows if the stamps do
 * not. */
static bool find_earlier(sn_digest *out, const sn_task *task)
{
    sn_build *build = task->build;
    const sn_stamp *stamp = sn_map_get(&build->stamps, task->item->artifact->file);
    const char *key;
    sn_index index;

    if (stamp)
        return sn_digest_parse(out, stamp->recipe.hex);
    pthread_mutex_lock(&build->mutex);
    if (!sn_build_recall(build, "index") && !sn_index_load(&index, build->arena, build->out, NULL))
        for (size_t i = 0; i < index.count; i++)
            sn_build_learn(build,
                           sn_arena_printf(task->arena, "index %s", index.entries[i].file.path),
                           index.entries[i].key);
    sn_build_learn(build, "index", build);
    pthread_mutex_unlock(&build->mutex);
    key = sn_build_recall(build,
                          sn_arena_printf(task->arena, "index %s", task->item->artifact->file));
    return key && sn_digest_parse(out, key);
}

static const char *name_changes(const sn_task *task)
{
    cJSON *now = sn_json_new(task->arena);
    const cJSON *field;
    const char *text;
    sn_digest recipe;
    sn_buf out = {0};
    sn_record old;
    int count = 0;

    if (!find_earlier(&recipe, task))
        return "it has not been built here";
    if (sn_digest_equal(&recipe, &task->item->recipe))
        return "the store has no record of it";
    if (sn_record_read(&old, task->arena, task->build->store, &recipe, NULL) || !old.fields ||
        sn_task_recipe(&recipe, now, task, NULL))
        return "its recipe changed";
    cJSON_ArrayForEach (field, now)
        if (!cJSON_Compare(field, sn_json_get(old.fields, field->string), true) &&
            count++ < MOST_SHOWN)
            add_change(&out, field->string, sn_json_get(old.fields, field->string), field);
    cJSON_ArrayForEach (field, old.fields)
        if (!sn_json_get(now, field->string) && count++ < MOST_SHOWN)
            add_change(&out, field->string, field, NULL);
    if (count > MOST_SHOWN)
        sn_buf_printf(&out, "; and %d more", count - MOST_SHOWN);
    text = sn_arena_strdup(task->arena, count ? out.data : "its recipe changed");
    sn_buf_free(&out);
    return text;
}

/* Keeps the object if the output folder or the store has it whole; else says why not. */
static const char *look_for(sn_item *item, const sn_task *task, const sn_object *object,
                            const char *compiler)
{
    const char *reason = objection(task, object, compiler);
    sn_status st = SN_OK;
    sn_error why;

    if (reason)
        return reason;
    if (!(item->placed = sn_judge_file(task->build, task->arena, item->artifact->file, object)))
        st = sn_tree_check(task->build->store, object, &why);
    if (st == SN_ERR_CORRUPT && !task->build->options.dry_run)
        sn_build_note(task->build, "%s: %s", item->artifact->stem, why.message);
    if (st)
        return st == SN_ERR_CORRUPT ? sn_arena_strdup(task->arena, why.message)
                                    : "its file is gone from the output folder and the store";
    keep(item, object, compiler ? sn_build_keep(task->build, compiler) : NULL);
    return NULL;
}

bool sn_judge(sn_item *item, const sn_task *task)
{
    sn_build *build = task->build;
    const sn_stamp *stamp = sn_map_get(&build->stamps, item->artifact->file);
    const char *reason = NULL;
    sn_record record;

    if (stamp && sn_digest_equal(&stamp->recipe, &item->recipe) &&
        !(reason = look_for(item, task, &stamp->object, compiler_of(stamp))))
        return true;
    if (!sn_record_read(&record, task->arena, build->store, &item->recipe, NULL) &&
        !(reason && sn_object_equal(&record.object, &stamp->object) &&
          !strcmp(record.compiler, stamp->compiler) &&
          stamp->compiled == !strcmp(record.origin, "compiled")) &&
        !(reason = look_for(item, task, &record.object,
                            strcmp(record.origin, "compiled") ? NULL : record.compiler))) {
        if (!build->options.dry_run)
            sn_record_touch(task->arena, build->store, &item->recipe);
        return true;
    }
    if (item->pin && !look_for(item, task, item->pin, NULL))
        return true;
    if (build->options.dry_run)
        item->reason = sn_build_keep(build, reason            ? reason
                                            : build->manifest ? name_changes(task)
                                                              : "it is not here yet");
    return false;
}
