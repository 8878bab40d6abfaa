#include "builders/lock.h"

#include <string.h>

#include "builders/checkpoint.h"
#include "builders/prebuilt.h"
#include "cache/source.h"
#include "cache/url.h"
#include "runtime/base/crew.h"
#include "runtime/base/file.h"

/* A query or a password may be a secret, so no lock file holds one. */
static void note_redaction(sn_build *build, sn_arena *arena, const char *url, const char *remedy)
{
    if (url && sn_url_is_remote(url) && strcmp(url, sn_url_redact(arena, url)) != 0 &&
        sn_net_report(build->net,
                      sn_arena_printf(arena, "%s %s", remedy, sn_url_origin(arena, url)), ""))
        sn_build_note(
            build,
            "the lock file leaves out the query or password of %s, so `fetch --locked` needs "
            "`sn-build %s` to have put it on a remote",
            sn_url_redact(arena, url), remedy);
}

/* Leaves the item SN_FETCHED with its bytes, or SN_PENDING if nowhere has them. */
static sn_status look_up(void *user, size_t index, sn_arena *scratch, sn_error *err)
{
    sn_build *build = user;
    sn_item *item = &build->items[index];
    sn_task task = sn_task_make(build, item, scratch);
    const sn_builder *builder = sn_builder_of(item->artifact->model);
    const char *url = builder->location ? builder->location(&task) : NULL;
    sn_record record;
    sn_status st = sn_remotes_find(&record, scratch, &build->remotes, &item->recipe, err);
    bool published = !st;

    item->object = record.object;
    if (url) {
        if (st == SN_ERR_NOT_FOUND)
            st = builder->make(&item->object, &task, err);
    } else if (st == SN_ERR_NOT_FOUND && !sn_prebuilt_url(&url, &task, NULL)) {
        st = sn_source_get(&item->object, build->store, build->net,
                           &(sn_source){url, build->version, .size = -1}, err);
    }
    if (!published && !st)
        note_redaction(build, scratch, url, "publish");
    if (url && sn_url_is_remote(url))
        item->pinned_url = sn_build_keep(build, sn_url_redact(scratch, url));
    item->action = st ? SN_PENDING : SN_FETCHED;
    return st == SN_ERR_NOT_FOUND ? SN_OK : st;
}

static void add_artifact(cJSON *entry, const sn_item *item)
{
    const sn_artifact *artifact = item->artifact;
    sn_words groups = artifact->model->groups;

    cJSON_AddStringToObject(entry, "stem", artifact->stem);
    cJSON_AddStringToObject(entry, "file", artifact->file);
    cJSON_AddStringToObject(entry, "model", artifact->model->name);
    if (groups.count)
        cJSON_AddItemToObject(entry, "groups",
                              cJSON_CreateStringArray(groups.items, (int)groups.count));
    cJSON_AddItemToObject(entry, "axes", sn_artifact_axes_json(artifact));
    cJSON_AddStringToObject(entry, "recipe", item->recipe.hex);
    sn_object_write(entry, &item->object);
    if (item->pinned_url)
        cJSON_AddStringToObject(entry, "url", item->pinned_url);
    if (item->weights)
        cJSON_AddStringToObject(entry, "weights", item->weights->name);
}

static sn_status add_weights(cJSON *weights, sn_build *build, sn_error *err)
{
    for (size_t i = 0; i < build->checkpoint_count; i++) {
        sn_checkpoint *checkpoint = build->checkpoints[i];
        cJSON *files = cJSON_AddArrayToObject(weights, checkpoint->name);

        SN_TRY(sn_checkpoint_measure(checkpoint, build, err));
        note_redaction(build, build->arena, checkpoint->location, "publish --weights");
        for (size_t j = 0; j < checkpoint->file_count; j++) {
            cJSON *file = sn_json_append(files);

            cJSON_AddStringToObject(file, "name", checkpoint->files[j].name);
            sn_object_write(file, &checkpoint->files[j].object);
        }
    }
    return SN_OK;
}

/* A folder inside the project is written as the manifest would, so that the project can move. */
static void add_remotes(cJSON *list, const sn_build *build)
{
    size_t length = strlen(build->manifest->folder);

    for (size_t i = 0; i < build->remotes.urls.count; i++) {
        const char *url = sn_url_redact(build->arena, build->remotes.urls.items[i]);
        bool inside = !strncmp(url, build->manifest->folder, length) && url[length] == '/';

        cJSON_AddItemToArray(list, cJSON_CreateString(inside ? url + length + 1 : url));
    }
}

static sn_status make_lock(cJSON *root, sn_build *build, sn_error *err)
{
    sn_words missing = {0};
    cJSON *artifacts;

    SN_TRY(sn_crew_run(build->item_count, SN_FILES_AT_ONCE, look_up, build, err));
    cJSON_AddNumberToObject(root, "format", SN_LOCK_FORMAT);
    cJSON_AddStringToObject(root, "name", build->name);
    cJSON_AddStringToObject(root, "version", build->version);
    add_remotes(cJSON_AddArrayToObject(root, "remotes"), build);
    artifacts = cJSON_AddArrayToObject(root, "artifacts");
    for (const sn_item *item = build->items; item < build->items + build->item_count; item++)
        if (item->action == SN_PENDING)
            sn_words_add(&missing, build->arena, item->artifact->stem);
        else
            add_artifact(sn_json_append(artifacts), item);
    if (!missing.count)
        return add_weights(cJSON_AddObjectToObject(root, "weights"), build, err);
    sn_error_set(err, SN_ERR_FAILED, "%s; `sn-build publish` uploads them:",
                 build->remotes.urls.count
                     ? "these are missing from every remote"
                     : "there is no remote, in the manifest or with --remote, to hold these");
    sn_lock_list(err, missing);
    return SN_ERR_FAILED;
}

/* A filter chooses what is pinned afresh. The manifest's other artifacts keep the pins that they
 * had. */
static sn_status keep_others(cJSON *root, sn_build *build, sn_error *err)
{
    cJSON *weights = cJSON_GetObjectItem(root, "weights"), *all, *fresh;
    sn_map by_stem = {0};
    const sn_json *old;
    sn_status st = sn_lock_load(&old, &by_stem, build, err);

    if (st)
        return st == SN_ERR_NOT_FOUND ? SN_OK : st;
    fresh = cJSON_GetObjectItem(root, "artifacts");
    all = cJSON_CreateArray();
    for (const sn_artifact *each = build->artifacts;
         each < build->artifacts + build->artifact_count; each++) {
        cJSON *entry = sn_build_item(build, each)
                           ? cJSON_DetachItemFromArray(fresh, 0)
                           : cJSON_Duplicate(sn_map_get(&by_stem, each->stem), true);
        const char *name = cJSON_GetStringValue(sn_json_get(entry, "weights"));

        cJSON_AddItemToArray(all, entry);
        if (name && !sn_json_get(weights, name))
            cJSON_AddItemToObject(
                weights, name,
                cJSON_Duplicate(sn_json_get(sn_json_get(old->root, "weights"), name), true));
    }
    cJSON_ReplaceItemInObject(root, "artifacts", all);
    return SN_OK;
}

sn_status sn_lock_write(sn_build *build, sn_error *err)
{
    cJSON *root = sn_json_new(build->arena);
    const sn_json *old;
    const char *text;

    /* A damaged file is replaced, but not one that a newer release wrote. */
    if (sn_lock_load(&old, &(sn_map){0}, build, err) == SN_ERR_UNSUPPORTED)
        return SN_ERR_UNSUPPORTED;
    SN_TRY(make_lock(root, build, err));
    if (!build->whole)
        SN_TRY(keep_others(root, build, err));
    text = sn_json_print(build->arena, root, true);
    return build->options.dry_run
               ? SN_OK
               : sn_file_write(sn_build_companion(build, "lock"),
                               (sn_span[]){{text, strlen(text)}, {"\n", 1}}, 2, err);
}

static bool differs(const cJSON *a, const cJSON *b, const char *key)
{
    return (sn_json_get(a, key) || sn_json_get(b, key)) &&
           !cJSON_Compare(sn_json_get(a, key), sn_json_get(b, key), true);
}

static sn_status compare_bytes(sn_words *stale, sn_build *build, const sn_json *doc,
                               const sn_map *by_stem, sn_error *err)
{
    cJSON *fresh = sn_json_new(build->arena);
    const cJSON *entry;

    SN_TRY(make_lock(fresh, build, err));
    cJSON_ArrayForEach (entry, sn_json_get(fresh, "artifacts")) {
        const char *stem = sn_json_get(entry, "stem")->valuestring;

        if (differs(entry, sn_map_get(by_stem, stem), "sha256") ||
            differs(entry, sn_map_get(by_stem, stem), "weights"))
            sn_words_add(stale, build->arena, stem);
    }
    cJSON_ArrayForEach (entry, sn_json_get(fresh, "weights"))
        if (differs(sn_json_get(fresh, "weights"), sn_json_get(doc->root, "weights"),
                    entry->string))
            sn_words_add(stale, build->arena,
                         sn_arena_printf(build->arena, "the weights %s", entry->string));
    return SN_OK;
}

sn_status sn_lock_check(sn_build *build, sn_error *err)
{
    sn_map by_stem = {0}, wanted = {0};
    sn_words stale = {0};
    const sn_json *doc;
    const cJSON *entry;

    SN_TRY(sn_lock_load(&doc, &by_stem, build, err));
    for (const sn_item *item = build->items; item < build->items + build->item_count; item++) {
        const char *recipe =
            cJSON_GetStringValue(sn_json_get(sn_map_get(&by_stem, item->artifact->stem), "recipe"));

        *sn_map_slot(&wanted, build->arena, item->artifact->stem) = &wanted;
        if (!recipe || strcmp(recipe, item->recipe.hex) != 0)
            sn_words_add(&stale, build->arena, item->artifact->stem);
    }
    cJSON_ArrayForEach (entry, sn_json_get(doc->root, "artifacts"))
        if (build->whole && !sn_map_get(&wanted, sn_json_get(entry, "stem")->valuestring))
            sn_words_add(&stale, build->arena, sn_json_get(entry, "stem")->valuestring);
    if (!stale.count && !build->options.offline) {
        SN_TRY(sn_lock_add_remotes(build, doc, err));
        SN_TRY(compare_bytes(&stale, build, doc, &by_stem, err));
    }
    if (!stale.count)
        return SN_OK;
    sn_error_set(err, SN_ERR_FAILED,
                 "%s is stale; publish, and run `sn-build lock` for:", doc->name);
    sn_lock_list(err, stale);
    return SN_ERR_FAILED;
}
