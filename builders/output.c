/*
 * The output folder. All is staged inside it first, and then goes in by rename. Wherever a build
 * stops, each file that the index lists is as it says.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "builders/judge.h"
#include "cache/memo.h"
#include "cache/stamp.h"
#include "cache/tree.h"
#include "runtime/base/file.h"
#include "runtime/base/path.h"

#define STAGING ".sn-staging"

/* A file or folder that the index will list. */
typedef struct parcel {
    sn_stamp stamp;
    const char *stem;
    const char *staged; /* NULL if it is in place already */
    bool stamped;
} parcel;

typedef struct placing {
    sn_build *build;
    sn_arena *arena;
    parcel *parcels;
    size_t count;
    sn_map owned; /* the files that the old index lists */
    bool resumed; /* the last build was stopped while it moved files */
    cJSON *pending;
    sn_error *err;
} placing;

static sn_index_entry entry_of(const sn_item *item, sn_arena *arena)
{
    const sn_artifact *artifact = item->artifact;
    const sn_checkpoint *weights = item->weights;
    cJSON *axes = sn_artifact_axes_json(artifact);
    sn_index_entry entry = {artifact->stem,
                            artifact->model->name,
                            axes,
                            item->recipe.hex,
                            {artifact->file, item->object.size, item->object.sha256.hex},
                            .splat = weights && !weights->file_count};

    sn_json_own(arena, axes, NULL);
    for (size_t i = 0; weights && i < weights->file_count; i++)
        *SN_PUSH(arena, entry.weights, entry.weight_count) =
            (sn_index_file){weights->files[i].file, weights->files[i].object.size,
                            weights->files[i].object.sha256.hex};
    return entry;
}

sn_index sn_build_index(const sn_build *build, sn_arena *arena)
{
    sn_index index = {build->name, build->version};

    for (const sn_item *item = build->items; item < build->items + build->item_count; item++)
        if (sn_item_succeeded(item))
            *SN_PUSH(arena, index.entries, index.count) = entry_of(item, arena);
    return index;
}

/* In matrix order, with the old entry of each artifact that this build did not make. */
static sn_index merge(const placing *p, const sn_index *old)
{
    const sn_build *build = p->build;
    sn_index index = {build->name, build->version};
    sn_map by_stem = {0}, taken = {0};

    for (size_t i = 0; i < old->count; i++)
        *sn_map_slot(&by_stem, p->arena, old->entries[i].stem) = &old->entries[i];
    for (const sn_artifact *each = build->artifacts;
         each < build->artifacts + build->artifact_count; each++) {
        const sn_item *item = sn_build_item(build, each);
        const sn_index_entry *before = sn_map_get(&by_stem, each->stem);

        if (item && sn_item_succeeded(item))
            *SN_PUSH(p->arena, index.entries, index.count) = entry_of(item, p->arena);
        else if (before && !strcmp(before->file.path, each->file))
            *SN_PUSH(p->arena, index.entries, index.count) = *before;
        *sn_map_slot(&taken, p->arena, each->stem) = *sn_map_slot(&taken, p->arena, each->file) =
            &taken;
    }
    for (size_t i = 0; !build->whole && i < old->count; i++)
        if (!sn_map_get(&taken, old->entries[i].stem) &&
            !sn_map_get(&taken, old->entries[i].file.path))
            *SN_PUSH(p->arena, index.entries, index.count) = old->entries[i];
    return index;
}

static void for_files(const sn_index *index, void (*visit)(const placing *, sn_map *, const char *),
                      const placing *p, sn_map *listed)
{
    for (const sn_index_entry *entry = index->entries; entry < index->entries + index->count;
         entry++) {
        visit(p, listed, entry->file.path);
        for (size_t i = 0; i < entry->weight_count; i++)
            visit(p, listed, entry->weights[i].path);
    }
    for (const cJSON *file = index->pending ? index->pending->child : NULL; file; file = file->next)
        visit(p, listed, file->valuestring);
}

static void list_file(const placing *p, sn_map *listed, const char *file)
{
    *sn_map_slot(listed, p->arena, file) = listed;
}

static void drop_file(const placing *p, sn_map *listed, const char *file)
{
    if (sn_map_get(listed, file))
        return;
    sn_path_remove(sn_path_join(p->arena, p->build->out, file));
    sn_stamp_drop(p->build->store, p->build->out, file);
    while (strchr(file, '/'))
        unlinkat(p->build->out_fd, file = sn_path_folder(p->arena, file), AT_REMOVEDIR);
}

/* Another build may have changed the folder since this one judged it, so that is asked again here.
 */
static sn_status stage(placing *p, sn_stamp stamp, const char *stem, bool placed)
{
    sn_build *build = p->build;
    const sn_stamp *old = sn_judge_stamp(build, stamp.file);
    parcel *added = SN_PUSH(p->arena, p->parcels, p->count);

    *added = (parcel){stamp, stem};
    added->stamped = old && sn_digest_equal(&old->recipe, &stamp.recipe) &&
                     sn_object_equal(&old->object, &stamp.object) &&
                     old->compiled == stamp.compiled && !strcmp(old->compiler, stamp.compiler);
    if (added->stamped)
        return SN_OK;
    if (placed && sn_judge_file(build, p->arena, stamp.file, &stamp.object)) {
        if (!p->owned.count || (sn_map_get(&p->owned, stamp.file) && !p->resumed))
            return SN_OK;
        /* It may lie inside a folder that is about to go. */
        SN_TRY(sn_build_stock(build, p->arena, &stamp.object, stamp.file, p->err));
    }
    added->staged = sn_arena_printf(p->arena, "%s/" STAGING "/%zu", build->out, p->count);
    return sn_tree_link(build->store, &stamp.object, added->staged, p->err);
}

static sn_status stage_all(placing *p)
{
    const sn_build *build = p->build;
    sn_map seen = {0};

    for (const sn_item *item = build->items; item < build->items + build->item_count; item++) {
        if (!sn_item_succeeded(item))
            continue;
        SN_TRY(stage(p,
                     (sn_stamp){item->artifact->file, 0,
                                item->unsettled ? item->object.sha256 : item->recipe, item->object,
                                item->compiler, item->compiler ? item->compiler : ""},
                     item->artifact->stem, item->placed));
        for (size_t i = 0; item->weights && i < item->weights->file_count; i++) {
            const sn_weight_file *file = &item->weights->files[i];

            if (!sn_map_get(&seen, file->file))
                SN_TRY(stage(
                    p, (sn_stamp){file->file, 0, file->object.sha256, file->object, false, ""},
                    file->name, file->placed));
            *sn_map_slot(&seen, p->arena, file->file) = &seen;
        }
    }
    return SN_OK;
}

static sn_status move_in(const placing *p, const parcel *moved)
{
    const char *path = sn_path_join(p->arena, p->build->out, moved->stamp.file);

    /* A rename cannot replace a folder, or put one over a file, so those change places. */
    if (!rename(moved->staged, path) ||
        !renameat2(AT_FDCWD, moved->staged, AT_FDCWD, path, RENAME_EXCHANGE))
        return SN_OK;
    if (errno != ENOENT && errno != ESTALE && errno != EBUSY)
        rename(path, sn_arena_printf(p->arena, "%s.old", moved->staged));
    return sn_rename(moved->staged, path, p->err);
}

/* Every link and rename moves a file's change time, so this comes after them all. */
static void stamp_all(const placing *p)
{
    sn_build *build = p->build;
    struct stat info;

    for (parcel *each = p->parcels; each < p->parcels + p->count; each++) {
        if (each->stamped)
            continue;
        each->stamp.signature = sn_tree_signature(build->out_fd, build->out, each->stamp.file);
        if (each->staged && !each->stamp.object.folder &&
            !fstatat(build->out_fd, each->stamp.file, &info, 0))
            sn_memo_put(sn_store_memo(build->store), &info, &each->stamp.object.sha256);
        sn_stamp_write(build->store, build->out, &each->stamp, each->stem, build->version);
    }
}

/* Stands for all that this build would put in the index, as the index's own stamp does. */
static sn_digest digest_of(const sn_build *build)
{
    sn_key key;

    sn_key_start(&key, NULL);
    sn_key_add(&key, build->name, build->version);
    sn_key_add(&key, "whole", build->whole ? "yes" : "no");
    for (const sn_item *item = build->items; item < build->items + build->item_count; item++) {
        sn_key_add(&key, item->recipe.hex, sn_item_succeeded(item) ? item->object.sha256.hex : "");
        if (item->weights)
            sn_key_add(&key, "weights",
                       item->weights->file_count && sn_item_succeeded(item)
                           ? item->weights->files->file
                           : "");
    }
    return sn_key_finish(&key);
}

static bool is_settled(const sn_build *build, const sn_digest *digest)
{
    const sn_stamp *stamp = sn_judge_stamp(build, SN_INDEX_FILE);

    for (size_t i = 0; i < build->item_count; i++)
        if (!build->items[i].stamped)
            return false;
    for (size_t i = 0; i < build->checkpoint_count; i++)
        for (size_t j = 0; j < build->checkpoints[i]->file_count; j++)
            if (!build->checkpoints[i]->files[j].placed ||
                !sn_judge_stamp(build, build->checkpoints[i]->files[j].file))
                return false;
    return stamp && sn_digest_equal(&stamp->recipe, digest);
}

/* Whether the old index lists it, a folder above it, or all that is in it. */
static bool is_owned(const placing *p, const char *file)
{
    const struct dirent *entry;
    bool owned;
    DIR *folder;

    for (const char *name = file; strcmp(name, ".") != 0; name = sn_path_folder(p->arena, name))
        if (sn_map_get(&p->owned, name))
            return true;
    if (!(folder = opendir(sn_path_join(p->arena, p->build->out, file))))
        return false;
    for (owned = true; owned && (entry = readdir(folder));)
        owned = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
                is_owned(p, sn_path_join(p->arena, file, entry->d_name));
    closedir(folder);
    return owned;
}

/* What the index does not list is not ours to replace, unless it holds just what we put or would.
 */
static sn_status check_place(const placing *p, const sn_stamp *wanted)
{
    const char *file = wanted->file, *out = p->build->out;
    const sn_stamp *old = sn_map_get(&p->build->stamps, file);
    struct stat info = {0};
    bool there = !fstatat(p->build->out_fd, file, &info, 0);

    if ((!there && errno != ENOTDIR) || is_owned(p, file) ||
        (old && sn_judge_file(p->build, p->arena, file, &old->object)) ||
        sn_judge_file(p->build, p->arena, file, &wanted->object))
        return SN_OK;
    return sn_fail(p->err, SN_ERR_FAILED,
                   "sn-build did not put %s%s/%s there; move it, or choose another --out",
                   !there                  ? "the file that blocks "
                   : S_ISDIR(info.st_mode) ? "all of "
                                           : "",
                   out, file);
}

static sn_status check_owner(const placing *p, const sn_index *old)
{
    const char *path = sn_path_join(p->arena, p->build->out, SN_INDEX_FILE);
    const sn_json *doc;

    if (!old->name && !sn_json_load(&doc, p->arena, path, NULL) &&
        !sn_json_get(doc->root, "artifacts"))
        return sn_fail(p->err, SN_ERR_FAILED,
                       "%s is not sn-build's; move it, or choose another --out", path);
    for (const parcel *each = p->parcels; each < p->parcels + p->count; each++)
        if (each->staged)
            SN_TRY(check_place(p, &each->stamp));
    return SN_OK;
}

static void add_pending(const placing *p, sn_map *listed, const char *file)
{
    if (!sn_map_get(listed, file))
        cJSON_AddItemToArray(p->pending, cJSON_CreateString(file));
}

/* The index while files come and go: it lists only what stays, and names the rest as ours. */
static sn_status write_interim(placing *p, sn_index index, const sn_index *old, sn_map *listed)
{
    const sn_index_entry *entry = index.entries, *end = entry + index.count;
    sn_map moving = {0};

    sn_json_own(p->arena, p->pending = cJSON_CreateArray(), NULL);
    for_files(old, add_pending, p, listed);
    for (const parcel *each = p->parcels; each < p->parcels + p->count; each++)
        if (each->staged)
            *sn_map_slot(&moving, p->arena, each->stamp.file) = &moving;
    for (index = (sn_index){index.name, index.version, .pending = p->pending}; entry < end;
         entry++) {
        bool stays = !sn_map_get(&moving, entry->file.path);

        for (size_t i = 0; i < entry->weight_count; i++)
            stays &= !sn_map_get(&moving, entry->weights[i].path);
        if (stays)
            *SN_PUSH(p->arena, index.entries, index.count) = *entry;
        else
            for_files(&(sn_index){.entries = (sn_index_entry *)entry, .count = 1}, add_pending, p,
                      &(sn_map){0});
    }
    return p->pending->child ? sn_index_write(p->build->out, &index, p->err) : SN_OK;
}

static sn_status place(placing *p, const sn_digest *digest)
{
    sn_build *build = p->build;
    sn_index old, index;
    sn_map listed = {0};
    sn_status st = sn_index_load(&old, p->arena, build->out, p->err);

    if (st == SN_ERR_UNSUPPORTED)
        return st;
    if (st)
        old = (sn_index){old.name};
    for_files(&old, list_file, p, &p->owned);
    p->resumed = old.pending != NULL;
    SN_TRY(stage_all(p));
    SN_TRY(check_owner(p, &old));
    if (old.count && build->whole && strcmp(old.name, build->name) != 0)
        sn_build_note(
            build, "%s held the artifacts of %s, which these replace; --out keeps projects apart",
            build->out, old.name);
    index = merge(p, &old);
    for_files(&index, list_file, p, &listed);
    SN_TRY(write_interim(p, index, &old, &listed));
    /* These go first, as a file's name may now be a folder's, or the reverse. */
    for_files(&old, drop_file, p, &listed);
    for (size_t i = 0; i < p->count; i++)
        if (p->parcels[i].staged)
            SN_TRY(move_in(p, &p->parcels[i]));
    SN_TRY(sn_index_write(build->out, &index, p->err));
    *SN_PUSH(p->arena, p->parcels, p->count) =
        (parcel){{SN_INDEX_FILE, 0, *digest, {*digest}, false, ""}, ""};
    return SN_OK;
}

sn_status sn_build_place(sn_build *build, sn_error *err)
{
    const char *staging = sn_path_join(build->arena, build->out, STAGING);
    sn_digest digest = digest_of(build);
    sn_arena arena = {0};
    placing p = {build, &arena, .err = err};
    sn_status st;

    if (is_settled(build, &digest))
        return SN_OK;
    SN_TRY(sn_path_make_parents(staging, err));
    if ((build->out_fd = sn_file_open(build->arena, build->out, O_RDONLY | O_DIRECTORY)) < 0)
        return sn_fail_errno(err, "cannot write %s", build->out);
    /* libsn shares this lock while it opens files, so it sees one build's or the next's. */
    flock(build->out_fd, LOCK_EX);
    pthread_mutex_lock(&build->mutex);
    sn_path_remove(staging);
    st = place(&p, &digest);
    sn_path_remove(staging);
    if (!st)
        stamp_all(&p);
    pthread_mutex_unlock(&build->mutex);
    flock(build->out_fd, LOCK_UN);
    sn_arena_free(&arena);
    return st;
}
