#include "builders/build.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "builders/limits.h"
#include "cache/stamp.h"
#include "cache/tree.h"
#include "runtime/base/file.h"
#include "runtime/base/path.h"

const char *const sn_action_names[] = {"skipped", "kept", "fetched", "compiled", "failed"};

static void say(void *user, const char *line)
{
    sn_build *build = user;

    pthread_mutex_lock(&build->voice);
    if (build->options.note)
        build->options.note(build->options.user, line);
    pthread_mutex_unlock(&build->voice);
}

static void count_bytes(void *user, int64_t done, int64_t total)
{
    sn_build *build = user;

    pthread_mutex_lock(&build->voice);
    build->options.moved(build->options.user, done, total);
    pthread_mutex_unlock(&build->voice);
}

static void free_arena(void *arena)
{
    sn_arena_free(arena);
}

sn_status sn_build_open(sn_build **out, sn_arena *arena, const sn_build_options *options,
                        sn_error *err)
{
    sn_build *build = *out = SN_NEW(arena, sn_build, 1);
    char here[PATH_MAX];

    if (!getcwd(here, sizeof here))
        return sn_fail_errno(err, "cannot find the current folder");
    *build = (sn_build){*options, sn_path_join(arena, here, options->out), .arena = arena,
                        .mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
                        .voice = PTHREAD_MUTEX_INITIALIZER};
    build->out_fd = sn_file_open(arena, build->out, O_RDONLY | O_DIRECTORY);
    build->options.jobs = options->jobs ? options->jobs : sn_limits_jobs(sn_limits_read(""));
    sn_limits_allow(build->options.jobs);
    SN_TRY(sn_arena_own(arena, &build->stamp_arena, free_arena, err));
    sem_init(&build->slots, 0, (unsigned)build->options.jobs);
    SN_TRY(sn_store_open(&build->store, arena, options->cache, options->dry_run, err));
    build->net = sn_net_new(arena, &(sn_net_options){options->offline, say,
                                                     options->moved ? count_bytes : NULL, build});
    build->remotes = (sn_remotes){build->store, build->net};
    for (size_t i = 0; i < options->remotes.count; i++)
        SN_TRY(sn_remotes_add(&build->remotes, arena, options->remotes.items[i], here, err));
    return SN_OK;
}

void sn_build_survey(sn_build *build)
{
    build->stamps = sn_stamps_read(&build->stamp_arena, build->store, build->out_fd, build->out);
}

sn_status sn_build_choose(sn_build *build, const sn_artifact *artifacts, size_t count,
                          sn_error *err)
{
    sn_selection chosen;

    SN_TRY(sn_filter_apply(&chosen, build->arena, &build->options.filter, artifacts, count, err));
    build->artifacts = artifacts;
    build->artifact_count = count;
    build->whole = chosen.whole;
    build->items = SN_NEW(build->arena, sn_item, chosen.count);
    build->item_of = SN_NEW(build->arena, sn_item *, count);
    for (size_t i = 0; i < chosen.count; i++)
        (build->item_of[chosen.artifacts[i] - artifacts] = &build->items[i])->artifact =
            chosen.artifacts[i];
    build->item_count = chosen.count;
    return SN_OK;
}

sn_status sn_build_stock(sn_build *build, sn_arena *arena, const sn_object *object,
                         const char *file, sn_error *err)
{
    const char *path = sn_path_join(arena, build->out, file);
    sn_object copied;

    if (!sn_tree_check(build->store, object, NULL))
        return SN_OK;
    SN_TRY(sn_tree_copy(&copied, build->store, path, err));
    return sn_digest_equal(&copied.sha256, &object->sha256)
               ? SN_OK
               : sn_fail(err, SN_ERR_CORRUPT, "%s changed during the build; run it again", path);
}

sn_item *sn_build_item(const sn_build *build, const sn_artifact *artifact)
{
    return build->item_of[artifact - build->artifacts];
}

bool sn_item_succeeded(const sn_item *item)
{
    return item->action != SN_PENDING && item->action != SN_FAILED &&
           (!item->weights ||
            (item->weights->action != SN_PENDING && item->weights->action != SN_FAILED));
}

void sn_build_note(sn_build *build, const char *format, ...)
{
    sn_arena arena = {0};
    va_list args;

    va_start(args, format);
    say(build, sn_arena_vprintf(&arena, format, args));
    va_end(args);
    sn_arena_free(&arena);
}

const char *sn_build_keep(sn_build *build, const char *text)
{
    pthread_mutex_lock(&build->mutex);
    text = sn_arena_strdup(build->arena, text);
    pthread_mutex_unlock(&build->mutex);
    return text;
}

void *sn_build_recall(sn_build *build, const char *key)
{
    void *value;

    pthread_mutex_lock(&build->mutex);
    value = sn_map_get(&build->known, key);
    pthread_mutex_unlock(&build->mutex);
    return value;
}

void sn_build_learn(sn_build *build, const char *key, const void *value)
{
    pthread_mutex_lock(&build->mutex);
    *sn_map_slot(&build->known, build->arena, sn_build_keep(build, key)) = (void *)value;
    pthread_mutex_unlock(&build->mutex);
}

void sn_build_lock(sn_build *build, sn_arena *arena, const sn_digest *key, const char *what)
{
    if (sn_store_lock(build->store, arena, key, false))
        return;
    sn_build_note(build, "waiting for another build, which is making %s", what);
    sn_store_lock(build->store, arena, key, true);
}

const char *sn_build_companion(const sn_build *build, const char *extension)
{
    const char *path = build->options.manifest, *dot = strrchr(sn_path_name(path), '.');

    return sn_arena_printf(build->arena, "%.*s.%s", dot ? (int)(dot - path) : INT_MAX, path,
                           extension);
}
