#include "cli/session.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "builders/lock.h"
#include "builders/plan.h"
#include "builders/process.h"
#include "cli/progress.h"
#include "runtime/base/clock.h"
#include "runtime/base/crew.h"
#include "runtime/base/path.h"
#include "runtime/base/temporary.h"
#include "runtime/device/card.h"

/* The build that a signal must clear up after. While `mutex` is held, the signal waits. */
static struct {
    pthread_mutex_t mutex;
    sigset_t signals;
    sn_build *build;
    atomic_bool caught;
} interrupt = {PTHREAD_MUTEX_INITIALIZER};

static void *await_signal(void *unused)
{
    int signal;

    sigwait(&interrupt.signals, &signal);
    interrupt.caught = true;
    pthread_mutex_lock(&interrupt.mutex);
    sn_process_stop_all();
    if (interrupt.build) {
        pthread_mutex_lock(&interrupt.build->voice);
        sn_progress_note("sn-build: interrupted");
        sn_store_abandon(interrupt.build->store);
    }
    sn_temporary_abandon_all();
    pthread_sigmask(SIG_UNBLOCK, &interrupt.signals, NULL);
    raise(signal);
    return unused;
}

void sn_session_catch_signals(void)
{
    static const int fatal[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    struct sigaction now;
    pthread_t thread;

    sigemptyset(&interrupt.signals);
    for (size_t i = 0; i < SN_COUNT(fatal); i++)
        if (!sigaction(fatal[i], NULL, &now) && now.sa_handler != SIG_IGN)
            sigaddset(&interrupt.signals, fatal[i]);
    pthread_sigmask(SIG_BLOCK, &interrupt.signals, NULL);
    if (pthread_create(&thread, NULL, await_signal, NULL))
        pthread_sigmask(SIG_UNBLOCK, &interrupt.signals, NULL);
    else
        pthread_detach(thread);
}

static void watch_build(void *build)
{
    pthread_mutex_lock(&interrupt.mutex);
    interrupt.build = build;
    pthread_mutex_unlock(&interrupt.mutex);
}

static void stop_watching(void *unused)
{
    (void)unused;
    /* A signal that has been waiting must still find the build. */
    while (interrupt.caught)
        pause();
    watch_build(NULL);
    sn_progress_end();
}

static bool mentions_native(sn_words words)
{
    for (size_t i = 0; i < words.count; i++)
        if (strcasestr(words.items[i], "native"))
            return true;
    return false;
}

sn_status sn_session_options(sn_build_options *out, sn_cli *cli, sn_mode mode, sn_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    sn_card card;

    pthread_once(&once, sn_session_catch_signals);
    *out = (sn_build_options){cli->manifest, cli->out,    cli->cache,   cli->filter,
                              cli->remotes,  mode,        cli->jobs,    cli->keep_going,
                              cli->dry_run,  cli->locked, cli->offline, cli->splat};
    out->forced = mode == SN_MODE_COMPILE && sn_cli_flag(cli, "force");
    out->filter.stems = cli->operands;
    out->filter.unmatched = &cli->unmatched;
    sn_progress_attach(out);
    if (!mentions_native(cli->filter.archs) && !sn_words_has(cli->filter.axes, "arch=native"))
        return SN_OK;
    if (sn_card_query(&card, 0, err)) {
        sn_error_prefix(err, "--arch native needs a card");
        return SN_ERR_NO_DEVICE;
    }
    out->filter.capability = card.capability;
    return SN_OK;
}

sn_status sn_session_open(sn_build **out, sn_cli *cli, const sn_build_options *options,
                          sn_error *err)
{
    sn_status st = sn_build_open(out, cli->arena, options, err);

    SN_TRY(st == SN_ERR_INVALID ? sn_cli_refuse(cli, st) : st);
    watch_build(*out);
    return sn_arena_own(cli->arena, *out, stop_watching, err);
}

static dev_t device_of(sn_arena *arena, const char *path)
{
    struct stat info = {0};

    while (stat(path, &info) && strlen(path) > 1)
        path = sn_path_folder(arena, path);
    return info.st_dev;
}

/*
 * Files are linked between the store and the output folder, which takes one file system. A pod that
 * names no store gets one inside that folder if the default is elsewhere, or there is no default.
 */
static const char *store_for_pod(const sn_cli *cli, const sn_build_options *options)
{
    const char *home = sn_env("XDG_CACHE_HOME", "HOME");

    if (options->cache || sn_env("SN_CACHE") ||
        (home && !access(home, W_OK) &&
         device_of(cli->arena, home) == device_of(cli->arena, options->out)))
        return options->cache;
    return sn_path_join(cli->arena, options->out, ".sn-store");
}

static bool needs_no_manifest(const sn_build_options *options)
{
    return options->locked && options->mode == SN_MODE_FETCH;
}

typedef struct planning {
    sn_cli *cli;
    sn_build *build;
} planning;

/* With nothing to do, planning and the survey each take about half of a build's time. */
static sn_status plan_or_survey(void *user, size_t half, sn_arena *scratch, sn_error *err)
{
    const planning *p = user;
    sn_status st;

    (void)scratch;
    if (half) {
        sn_build_survey(p->build);
        return SN_OK;
    }
    if (needs_no_manifest(&p->build->options))
        return sn_cli_refuse(p->cli, sn_lock_plan(p->build, err));
    SN_TRY(sn_cli_refuse(p->cli, sn_build_select(p->build, err)));
    st = sn_build_plan(p->build, err);
    return st == SN_ERR_INVALID || st == SN_ERR_UNSUPPORTED ||
                   (st == SN_ERR_NOT_FOUND && !strstr(err->message, "://"))
               ? sn_cli_refuse(p->cli, st)
               : st;
}

sn_status sn_session_plan(sn_build **out, sn_cli *cli, const sn_build_options *options,
                          sn_error *err)
{
    sn_build_options own = *options;

    own.cache = needs_no_manifest(options) ? store_for_pod(cli, options) : own.cache;
    SN_TRY(sn_session_open(out, cli, &own, err));
    return sn_crew_run(2, 2, plan_or_survey, &(planning){cli, *out}, err);
}

static void print_json(const sn_build *build, const sn_cli *cli)
{
    cJSON *root = cJSON_CreateObject(), *list = cJSON_AddArrayToObject(root, "artifacts");

    for (const sn_item *item = build->items; item < build->items + build->item_count; item++) {
        bool known = item->action != SN_FAILED && *item->object.sha256.hex;
        cJSON *node;

        if (item->action == SN_PENDING)
            continue;
        node = sn_json_append(list);
        cJSON_AddStringToObject(node, "stem", item->artifact->stem);
        cJSON_AddStringToObject(node, "path",
                                sn_path_join(cli->arena, cli->out, item->artifact->file));
        cJSON_AddStringToObject(node, "action", sn_action_names[item->action]);
        cJSON_AddItemToObject(node, "size",
                              known ? cJSON_CreateNumber((double)item->object.size)
                                    : cJSON_CreateNull());
        cJSON_AddItemToObject(node, "sha256",
                              known ? cJSON_CreateString(item->object.sha256.hex)
                                    : cJSON_CreateNull());
        if (item->reason)
            cJSON_AddStringToObject(node, "reason", item->reason);
    }
    sn_cli_print_json(root);
}

static void print_plan(const sn_build *build)
{
    static const char *const verbs[] = {[SN_KEPT] = "keep",
                                        [SN_FETCHED] = "fetch",
                                        [SN_COMPILED] = "compile",
                                        [SN_FAILED] = "fail"};

    for (const sn_item *item = build->items; item < build->items + build->item_count; item++)
        printf("%s %s: %s\n", verbs[item->action], item->artifact->stem,
               item->reason   ? item->reason
               : item->placed ? "it is current"
                              : "the store has it");
}

static void print_summary(const sn_build *build, double seconds)
{
    size_t counts[SN_FAILED + 1] = {0};

    for (size_t i = 0; i < build->item_count; i++)
        counts[build->items[i].action]++;
    sn_progress_note("%s%zu kept, %zu fetched, %zu compiled in %.2f s",
                     counts[SN_KEPT] == build->item_count ? "nothing to do: " : "", counts[SN_KEPT],
                     counts[SN_FETCHED], counts[SN_COMPILED], seconds);
}

sn_status sn_session_run(sn_build *build, sn_cli *cli, sn_error *err)
{
    bool dry = build->options.dry_run;
    sn_status st = sn_build_run(build, err), placed;

    sn_progress_end();
    if (!dry && (!st || build->options.keep_going)) {
        pthread_mutex_lock(&interrupt.mutex);
        placed = sn_build_place(build, err);
        pthread_mutex_unlock(&interrupt.mutex);
        SN_TRY(placed);
    }
    if (cli->json)
        print_json(build, cli);
    else if (dry)
        print_plan(build);
    if (!dry && !st)
        print_summary(build, sn_clock() - cli->start);
    return st;
}

sn_status sn_session_build(sn_cli *cli, sn_mode mode, sn_error *err)
{
    sn_build_options options;
    sn_build *build;

    SN_TRY(sn_session_options(&options, cli, mode, err));
    SN_TRY(sn_session_plan(&build, cli, &options, err));
    return sn_session_run(build, cli, err);
}
