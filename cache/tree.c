#include "cache/tree.h"

#include <errno.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "cache/memo.h"
#include "cache/object.h"
#include "runtime/base/path.h"

enum { FORMAT = 1 };

typedef sn_status file_step(sn_object *out, sn_store *store, const char *path, sn_error *err);

static bool is_empty_folder(const char *name)
{
    return *name && name[strlen(name) - 1] == '/';
}

static sn_status read_member(sn_member *out, sn_arena *arena, const sn_json *doc, const cJSON *node,
                             sn_error *err)
{
    bool empty;

    SN_TRY(sn_json_string(&out->name, doc, node, "name", err));
    empty = is_empty_folder(out->name);
    if (!sn_path_is_safe(sn_arena_printf(arena, "%.*s", (int)strlen(out->name) - empty, out->name)))
        return sn_json_fail(err, doc, node, "\"%s\" is not a path inside the folder", out->name);
    if (!empty)
        SN_TRY(sn_object_read(&out->object, doc, node, err));
    return out->object.folder ? sn_json_fail(err, doc, node, "must be a file") : SN_OK;
}

sn_status sn_tree_read(sn_tree *out, sn_arena *arena, sn_store *store, const sn_digest *listing,
                       sn_error *err)
{
    const cJSON *members;
    const sn_json *doc;

    *out = (sn_tree){0};
    SN_TRY(sn_store_check(store, listing, err));
    SN_TRY(sn_json_load(&doc, arena, sn_store_path(arena, store, listing), err));
    SN_TRY(sn_format_check(doc, FORMAT, err));
    SN_TRY(sn_json_array(&members, doc, doc->root, "members", err));
    for (const cJSON *node = members->child; node; node = node->next)
        SN_TRY(read_member(SN_PUSH(arena, out->members, out->count), arena, doc, node, err));
    return SN_OK;
}

static void close_walk(void *walk)
{
    fts_close(walk);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const sn_member *)a)->name, ((const sn_member *)b)->name);
}

void sn_tree_sort(sn_tree *tree)
{
    if (tree->count)
        qsort(tree->members, tree->count, sizeof *tree->members, by_name);
}

/* Names the members, following links, and leaves their objects empty. */
static sn_status list_folder(sn_tree *out, sn_arena *arena, const char *path, sn_error *err)
{
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);

    if (!walk)
        return sn_fail_errno(err, "cannot read %s", path);
    sn_arena_own(arena, walk, close_walk, NULL);
    for (FTSENT *entry; (entry = fts_read(walk));) {
        const char *name = entry->fts_path + strlen(path);

        if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS) {
            errno = entry->fts_errno;
            return sn_fail_errno(err, "cannot read %s", entry->fts_path);
        }
        if (entry->fts_level == FTS_ROOTLEVEL)
            continue;
        entry->fts_parent->fts_number = 1; /* it is not empty */
        if (entry->fts_info == FTS_D || (entry->fts_info == FTS_DP && entry->fts_number))
            continue;
        name += *name == '/';
        if ((entry->fts_info != FTS_F && entry->fts_info != FTS_DP) || !sn_path_is_safe(name))
            return sn_fail(err, SN_ERR_INVALID,
                           "%s cannot be stored: it is a broken link, a loop, a special file, or "
                           "has a control character in its name",
                           entry->fts_path);
        SN_PUSH(arena, out->members, out->count)->name =
            sn_arena_printf(arena, "%s%s", name, entry->fts_info == FTS_DP ? "/" : "");
    }
    sn_tree_sort(out);
    return SN_OK;
}

/* The listing's bytes depend on the members alone. */
static const char *print_listing(sn_arena *arena, const sn_tree *tree)
{
    cJSON *root = cJSON_CreateObject(), *members;
    char *text;

    cJSON_AddNumberToObject(root, "format", FORMAT);
    members = cJSON_AddArrayToObject(root, "members");
    for (size_t i = 0; i < tree->count; i++) {
        cJSON *node = cJSON_CreateObject();

        cJSON_AddStringToObject(node, "name", tree->members[i].name);
        if (!is_empty_folder(tree->members[i].name))
            sn_object_write(node, &tree->members[i].object);
        cJSON_AddItemToArray(members, node);
    }
    text = cJSON_PrintUnformatted(root);
    cJSON_Delete(root);
    sn_arena_own(arena, text, cJSON_free, NULL);
    return text;
}

static sn_status measure_file(sn_object *out, sn_store *store, const char *path, sn_error *err)
{
    return sn_memo_measure(out, NULL, sn_store_memo(store), path, err);
}

/* A file with another name, or behind a link, is still someone else's to change. */
static sn_status take_file(sn_object *out, sn_store *store, const char *path, sn_error *err)
{
    struct stat info;

    if (lstat(path, &info) || !S_ISREG(info.st_mode) || info.st_nlink > 1)
        return sn_store_copy(out, store, path, err);
    SN_TRY(sn_file_measure(out, path, err));
    return sn_store_adopt(store, path, &out->sha256, err);
}

/* Moving a file would break the links to it, and one behind a link is not ours to move. */
static bool has_links(const char *path)
{
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    const FTSENT *entry = NULL;

    if (!walk)
        return true;
    while ((entry = fts_read(walk)) && entry->fts_info != FTS_SL)
        ;
    fts_close(walk);
    return entry != NULL;
}

static sn_status gather_folder(sn_object *out, sn_arena *arena, sn_store *store, const char *path,
                               file_step *step, sn_error *err)
{
    sn_tree tree = {0};
    const char *listing;

    SN_TRY(list_folder(&tree, arena, path, err));
    if (step == take_file && has_links(path))
        step = sn_store_copy;
    for (sn_member *member = tree.members; member < tree.members + tree.count; member++)
        if (!is_empty_folder(member->name))
            SN_TRY(step(&member->object, store, sn_path_join(arena, path, member->name), err));
    listing = print_listing(arena, &tree);
    if (step == measure_file)
        *out = (sn_object){sn_digest_of(listing, strlen(listing)), (int64_t)strlen(listing)};
    else
        SN_TRY(sn_store_add(out, store, listing, strlen(listing), err));
    out->folder = true;
    return SN_OK;
}

static sn_status gather(sn_object *out, sn_store *store, const char *path, file_step *step,
                        sn_error *err)
{
    sn_arena arena = {0};
    struct stat info;
    sn_status st;

    if (stat(path, &info) || !S_ISDIR(info.st_mode))
        return step(out, store, path, err);
    st = gather_folder(out, &arena, store, path, step, err);
    sn_arena_free(&arena);
    return st;
}

sn_status sn_tree_take(sn_object *out, sn_store *store, const char *path, sn_error *err)
{
    return gather(out, store, path, take_file, err);
}

sn_status sn_tree_copy(sn_object *out, sn_store *store, const char *path, sn_error *err)
{
    return gather(out, store, path, sn_store_copy, err);
}

sn_status sn_tree_measure(sn_object *out, sn_store *store, const char *path, sn_error *err)
{
    return gather(out, store, path, measure_file, err);
}

sn_status sn_tree_check(sn_store *store, const sn_object *object, sn_error *err)
{
    sn_arena arena = {0};
    sn_tree tree;
    sn_status st;

    if (!object->folder)
        return sn_store_check(store, &object->sha256, err);
    st = sn_tree_read(&tree, &arena, store, &object->sha256, err);
    for (size_t i = 0; !st && i < tree.count; i++)
        if (!is_empty_folder(tree.members[i].name))
            st = sn_store_check(store, &tree.members[i].object.sha256, err);
    sn_arena_free(&arena);
    return st;
}

sn_status sn_tree_link(sn_store *store, const sn_object *object, const char *path, sn_error *err)
{
    sn_arena arena = {0};
    sn_tree tree;
    sn_status st;

    if (!object->folder)
        return sn_store_link(store, object, path, err);
    if (!(st = sn_tree_read(&tree, &arena, store, &object->sha256, err)))
        st = sn_path_make_parents(sn_path_join(&arena, path, ""), err);
    for (size_t i = 0; !st && i < tree.count; i++) {
        const char *to = sn_path_join(&arena, path, tree.members[i].name);

        st = is_empty_folder(to) ? sn_path_make_parents(to, err)
                                 : sn_store_link(store, &tree.members[i].object, to, err);
    }
    sn_arena_free(&arena);
    return st;
}

int64_t sn_tree_signature(int at, const char *folder, const char *path)
{
    sn_arena arena = {0};
    sn_tree tree = {0};
    struct stat info;
    uint64_t sum;

    if (fstatat(at, path, &info, 0))
        return 0;
    sum = (uint64_t)sn_signature_of(&info);
    if (!S_ISDIR(info.st_mode))
        return (int64_t)sum;
    path = sn_path_join(&arena, folder, path);
    if (list_folder(&tree, &arena, path, NULL))
        sum = 0;
    for (size_t i = 0; sum && i < tree.count; i++) {
        const char *name = tree.members[i].name;

        if (stat(sn_path_join(&arena, path, name), &info))
            sum = 0;
        else
            sum = XXH3_64bits_withSeed(name, strlen(name), sum ^ (uint64_t)sn_signature_of(&info));
    }
    sn_arena_free(&arena);
    return (int64_t)sum;
}
