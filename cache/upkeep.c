#include "cache/upkeep.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "cache/lease.h"
#include "cache/memo.h"
#include "cache/record.h"
#include "cache/stamp.h"
#include "cache/tree.h"
#include "runtime/base/crew.h"
#include "runtime/base/path.h"

typedef struct entry {
    const char *path;
    sn_digest name;
    int64_t size;
    double used;
    bool shared, gone;
    const char *damage;
} entry;

typedef struct listing {
    entry *items;
    size_t count;
    sn_store *store;
} listing;

/* The files under one of the store's folders whose names start with a digest. */
static listing list(sn_arena *arena, sn_store *store, const char *folder)
{
    char *roots[] = {(char *)sn_path_join(arena, sn_store_root(store), folder), NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    listing all = {.store = store};
    sn_digest name;

    for (const FTSENT *file; walk && (file = fts_read(walk));)
        if (file->fts_info == FTS_F &&
            sn_digest_parse(&name, sn_arena_printf(arena, "%.64s", file->fts_name)))
            *SN_PUSH(arena, all.items, all.count) =
                (entry){sn_arena_strdup(arena, file->fts_path), name, file->fts_statp->st_size,
                        (double)file->fts_statp->st_mtim.tv_sec +
                            1e-9 * (double)file->fts_statp->st_mtim.tv_nsec,
                        file->fts_statp->st_nlink > 1};
    if (walk)
        fts_close(walk);
    return all;
}

static sn_tally tally(const listing *all, bool gone)
{
    sn_tally sum = {0};

    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].gone == gone)
            sum.objects++, sum.bytes += all->items[i].size;
    return sum;
}

sn_tally sn_store_tally(sn_store *store)
{
    sn_arena arena = {0};
    listing objects = list(&arena, store, "objects");
    sn_tally sum = tally(&objects, false);

    sn_arena_free(&arena);
    return sum;
}

static sn_status audit_one(void *user, size_t index, sn_arena *scratch, sn_error *err)
{
    const listing *objects = user;
    sn_status st = sn_store_check(objects->store, &objects->items[index].name, err);

    (void)scratch;
    if (st == SN_ERR_CORRUPT)
        objects->items[index].damage = strdup(err->message);
    return st == SN_ERR_CORRUPT || st == SN_ERR_NOT_FOUND ? SN_OK : st;
}

sn_status sn_store_audit(sn_tally *checked, sn_words *damage, sn_arena *arena, sn_store *store,
                         int threads, sn_error *err)
{
    listing objects = list(arena, store, "objects");
    sn_status st;

    sn_memo_distrust(sn_store_memo(store));
    st = sn_crew_run(objects.count, (size_t)threads, audit_one, &objects, err);
    for (size_t i = 0; i < objects.count; i++)
        if (objects.items[i].damage) {
            sn_words_add(damage, arena, objects.items[i].damage);
            sn_arena_own(arena, (void *)objects.items[i].damage, free, NULL);
        }
    *checked = tally(&objects, false);
    return st;
}

/* An object was last used when a record of it, or of a folder that holds it, was. */
static void date_object(const sn_map *objects, sn_arena *arena, sn_store *store,
                        const sn_object *object, double used)
{
    entry *found = sn_map_get(objects, object->sha256.hex);
    sn_tree tree = {0};

    if (found)
        found->used = MAX(found->used, used);
    if (found && object->folder)
        sn_tree_read(&tree, arena, store, &object->sha256, NULL);
    for (size_t i = 0; i < tree.count; i++)
        date_object(objects, arena, store, &tree.members[i].object, used);
}

static int by_use(const void *a, const void *b)
{
    const entry *x = *(const entry *const *)a, *y = *(const entry *const *)b;

    return x->shared != y->shared ? x->shared - y->shared
                                  : (x->used > y->used) - (x->used < y->used);
}

typedef struct trimming {
    sn_arena *arena;
    sn_store *store;
    sn_bounds bounds;
    double oldest;
    listing objects, records;
    sn_map by_name;
} trimming;

static void discard(const trimming *t, entry *file)
{
    file->gone = t->bounds.dry_run || !unlink(file->path);
}

static void trim_objects(trimming *t, const sn_map *pinned)
{
    entry **order = SN_NEW(t->arena, entry *, t->objects.count + 1);
    int64_t bytes = tally(&t->objects, false).bytes;

    for (size_t i = 0; i < t->objects.count; i++)
        order[i] = &t->objects.items[i];
    qsort(order, t->objects.count, sizeof *order, by_use);
    for (size_t i = 0; i < t->objects.count; i++)
        if (!sn_map_get(pinned, order[i]->name.hex) &&
            ((!order[i]->shared && order[i]->used < t->oldest) ||
             (t->bounds.bytes >= 0 && bytes > t->bounds.bytes))) {
            discard(t, order[i]);
            bytes -= order[i]->gone ? order[i]->size : 0;
        }
}

/* A record outlasts its object until it is old, as it may pin a download or vouch for an output. */
static void trim_leftovers(trimming *t)
{
    listing partial = list(t->arena, t->store, "partial");

    for (entry *file = t->records.items; file < t->records.items + t->records.count; file++) {
        sn_arena scratch = {0};
        sn_record record;
        const entry *object = sn_record_read(&record, &scratch, t->store, &file->name, NULL)
                                  ? NULL
                                  : sn_map_get(&t->by_name, record.object.sha256.hex);

        if ((!object || object->gone) && file->used < t->oldest)
            discard(t, file);
        sn_arena_free(&scratch);
    }
    for (entry *file = partial.items; file < partial.items + partial.count; file++) {
        sn_arena scratch = {0};

        if (sn_store_lock(t->store, &scratch, &file->name, false))
            discard(t, file);
        sn_arena_free(&scratch);
    }
}

static void date_objects(trimming *t)
{
    for (size_t i = 0; i < t->objects.count; i++)
        *sn_map_slot(&t->by_name, t->arena, t->objects.items[i].name.hex) = &t->objects.items[i];
    for (size_t i = 0; i < t->records.count; i++) {
        sn_arena scratch = {0};
        sn_record record;

        if (!sn_record_read(&record, &scratch, t->store, &t->records.items[i].name, NULL))
            date_object(&t->by_name, &scratch, t->store, &record.object, t->records.items[i].used);
        sn_arena_free(&scratch);
    }
}

sn_status sn_store_trim(sn_tally *removed, sn_tally *kept, sn_store *store, sn_bounds bounds,
                        sn_error *err)
{
    const char *root = sn_store_root(store);
    sn_arena arena = {0}, barred = {0};
    trimming t = {&arena,
                  store,
                  bounds,
                  bounds.seconds < 0 ? 0 : (double)(time(NULL) + 1 - bounds.seconds),
                  list(&arena, store, "objects"),
                  list(&arena, store, "records")};
    sn_map pinned = {0};
    sn_status st;

    /* Reading a folder's listing pins it, so that goes through a view of the store that cannot. */
    if (!(st = sn_store_open(&t.store, &arena, root, true, err)) && !access(root, F_OK)) {
        date_objects(&t);
        t.store = store;
        if (!(st = sn_lease_bar(&barred, root, err))) {
            sn_lease_sweep(&pinned, &arena, root);
            trim_objects(&t, &pinned);
        }
        sn_arena_free(&barred);
        trim_leftovers(&t);
        sn_stamps_trim(&arena, store);
    }
    *removed = tally(&t.objects, true);
    *kept = tally(&t.objects, false);
    sn_arena_free(&arena);
    return st;
}
