#include "builders/checkpoint.h"

#include <string.h>

#include "builders/judge.h"
#include "builders/prebuilt.h"
#include "cache/memo.h"
#include "cache/source.h"
#include "cache/stamp.h"
#include "cache/url.h"
#include "runtime/base/crew.h"
#include "runtime/base/path.h"
#include "runtime/package/shards.h"
#include "runtime/weights/weight_file.h"

enum { SHARDS_AT_ONCE = 4 };

typedef struct bringing {
    sn_checkpoint *checkpoint;
    sn_build *build;
} bringing;

sn_checkpoint *sn_checkpoint_find(sn_build *build, const char *name)
{
    const char *location = name && !build->options.splat
                               ? sn_build_location(build->arena, build, sn_build_keep(build, name))
                               : NULL;
    const char *key = sn_arena_printf(build->arena, "checkpoint %s", location ? location : "");
    sn_checkpoint *checkpoint = sn_build_recall(build, key);

    if (checkpoint || (!name && !build->options.splat))
        return checkpoint;
    checkpoint = SN_NEW(build->arena, sn_checkpoint, 1);
    *checkpoint =
        (sn_checkpoint){location ? sn_url_redact(build->arena, name) : "stand-ins", location};
    sn_build_learn(build, key, checkpoint);
    return *SN_PUSH(build->arena, build->checkpoints, build->checkpoint_count) = checkpoint;
}

static void add_file(const bringing *b, const char *location, const char *name)
{
    pthread_mutex_lock(&b->build->mutex);
    *SN_PUSH(b->build->arena, b->checkpoint->files, b->checkpoint->file_count) =
        (sn_weight_file){sn_build_keep(b->build, location), sn_build_keep(b->build, name)};
    pthread_mutex_unlock(&b->build->mutex);
}

static sn_source source_of(const bringing *b, const sn_weight_file *file)
{
    return (sn_source){file->location, b->build->version, file->object.sha256,
                       *file->object.sha256.hex ? file->object.size : -1};
}

static sn_status list_local(const bringing *b, sn_arena *arena, sn_error *err)
{
    sn_words paths = {0};
    size_t folder;

    SN_TRY(sn_shards_list(&paths, arena, b->checkpoint->location, err));
    folder = (size_t)(sn_path_name(paths.items[0]) - paths.items[0]);
    for (size_t i = 0; i < paths.count; i++)
        add_file(b, paths.items[i], paths.items[i] + folder);
    return SN_OK;
}

static sn_status list_remote(const bringing *b, sn_arena *arena, sn_error *err)
{
    const char *url = b->checkpoint->location, *name = sn_path_name(sn_url_redact(arena, url));
    sn_store *store = b->build->store;
    sn_words names = {0};
    const sn_json *index;
    sn_source source;
    sn_object object;

    add_file(b, url, sn_path_is_safe(name) ? name : "model.safetensors");
    if (!sn_shards_is_index(name))
        return SN_OK;
    source = source_of(b, b->checkpoint->files);
    SN_TRY(sn_source_get(&object, store, b->build->net, &source, err));
    SN_TRY(sn_json_load(&index, arena, sn_store_path(arena, store, &object.sha256), err));
    SN_TRY(sn_shards_read(&names, arena, index, err));
    for (size_t i = 0; i < names.count; i++)
        add_file(b, sn_url_sibling(arena, url, names.items[i]), names.items[i]);
    return SN_OK;
}

static sn_status measure_file(void *user, size_t index, sn_arena *scratch, sn_error *err)
{
    const bringing *b = user;
    sn_weight_file *file = &b->checkpoint->files[index];
    sn_source source = source_of(b, file);
    sn_build *build = b->build;

    if (*file->object.sha256.hex)
        return SN_OK;
    if (!sn_url_is_remote(file->location)) {
        SN_TRY(
            sn_memo_measure(&file->object, NULL, sn_store_memo(build->store), file->location, err));
        file->object.executable = false;
        return SN_OK;
    }
    if (!sn_source_recall(&file->object, scratch, build->store, &source, NULL))
        return SN_OK;
    /* Only a lock file needs hashes without bytes. */
    if (build->options.unpinned &&
        sn_source_ask(&file->object, scratch, build->net, file->location))
        return SN_OK;
    return sn_source_get(&file->object, build->store, build->net, &source, err);
}

/* The folder's name follows from the contents, so artifacts from different builds can lie side by
 * side. */
static void name_files(const bringing *b, sn_arena *arena)
{
    sn_checkpoint *checkpoint = b->checkpoint;
    sn_digest digest;
    sn_key key;

    sn_key_start(&key, NULL);
    for (size_t i = 0; i < checkpoint->file_count; i++)
        sn_key_add(&key, checkpoint->files[i].name, checkpoint->files[i].object.sha256.hex);
    digest = sn_key_finish(&key);
    for (size_t i = 0; i < checkpoint->file_count; i++)
        checkpoint->files[i].file =
            sn_build_keep(b->build, sn_arena_printf(arena, "weights/%.16s/%s", digest.hex,
                                                    checkpoint->files[i].name));
}

sn_status sn_checkpoint_measure(sn_checkpoint *checkpoint, sn_build *build, sn_error *err)
{
    bringing b = {checkpoint, build};
    sn_arena arena = {0};
    sn_status st = SN_OK;

    if (!checkpoint->file_count && checkpoint->location)
        st = sn_url_is_remote(checkpoint->location) ? list_remote(&b, &arena, err)
                                                    : list_local(&b, &arena, err);
    if (!st && !(st = sn_crew_run(checkpoint->file_count, SHARDS_AT_ONCE, measure_file, &b, err)))
        name_files(&b, &arena);
    sn_arena_free(&arena);
    return st;
}

static sn_status from_location(const bringing *b, const sn_weight_file *file, sn_error *err)
{
    sn_source source = source_of(b, file);
    sn_object got;

    if (sn_url_is_remote(file->location))
        return sn_source_get(&got, b->build->store, b->build->net, &source, err);
    SN_TRY(sn_store_copy(&got, b->build->store, file->location, err));
    return sn_digest_equal(&got.sha256, &file->object.sha256)
               ? SN_OK
               : sn_fail(err, SN_ERR_IO, "%s changed during the build; run it again",
                         file->location);
}

static sn_status store_file(void *user, size_t index, sn_arena *scratch, sn_error *err)
{
    const bringing *b = user;
    sn_build *build = b->build;
    sn_weight_file *file = &b->checkpoint->files[index];
    const sn_stamp *stamp = sn_judge_stamp(build, file->file);
    bool local = file->location && !sn_url_is_remote(file->location);
    const sn_weights_file *opened;
    sn_status st = SN_ERR_NOT_FOUND;

    if ((file->placed = stamp ? sn_object_equal(&stamp->object, &file->object)
                              : sn_judge_file(build, scratch, file->file, &file->object)))
        return SN_OK;
    if (!local)
        st = sn_remotes_fetch(&build->remotes, &file->object, err);
    if (st && !file->location)
        sn_error_append(err, "; weights reach a remote with `sn-build publish --weights`");
    SN_TRY(st && file->location ? from_location(b, file, err) : st);
    if (sn_shards_is_index(file->name))
        return SN_OK;
    if ((st = sn_weights_file_open(
             &opened, scratch,
             local ? file->location : sn_store_path(scratch, build->store, &file->object.sha256),
             err)) &&
        !local)
        sn_error_prefix(err, "%s", file->name);
    return st;
}

sn_status sn_checkpoint_bring(sn_checkpoint *checkpoint, sn_build *build, sn_error *err)
{
    sn_status st = sn_checkpoint_measure(checkpoint, build, err);

    if (!st)
        st = sn_crew_run(checkpoint->file_count, SHARDS_AT_ONCE, store_file,
                         &(bringing){checkpoint, build}, err);
    checkpoint->action = st ? SN_FAILED : SN_KEPT;
    return st;
}
