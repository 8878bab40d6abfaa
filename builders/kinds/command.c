/* `command` models: any program that makes a file or a folder. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "builders/builder.h"
#include "cache/tree.h"
#include "runtime/base/path.h"
#include "runtime/base/target.h"
#include "runtime/device/card.h"

#define VISIBLE "CUDA_VISIBLE_DEVICES"

static bool names_a_file(const sn_task *task, const char *word)
{
    struct stat info;

    return word && *word != '/' && !strchr(word, '{') &&
           !stat(sn_manifest_path(task->arena, task->build->manifest, word), &info) &&
           S_ISREG(info.st_mode);
}

/* In `python -W ignore export.py`, the script: the first argument that is a file of the project. */
static const char *script_of(const sn_task *task)
{
    const cJSON *word = sn_task_get(task, "command")->child->next;
    const char *key = task->item->artifact->model->name, *script;

    if ((script =
             sn_build_recall(task->build, key = sn_arena_printf(task->arena, "script %s", key))))
        return *script ? script : NULL;
    while (word && !names_a_file(task, cJSON_GetStringValue(word)))
        word = word->next;
    script = word ? word->valuestring : "";
    sn_build_learn(task->build, key, script);
    return *script ? script : NULL;
}

static sn_status key_command(sn_key *key, const sn_task *task, sn_error *err)
{
    const char *program =
        sn_template_fill(task->arena, &task->scope, sn_task_get(task, "command")->child);
    const cJSON *toolchain = sn_task_get(task, "toolchain"),
                *probe = sn_json_get(toolchain, "probe");
    const char *script = script_of(task);

    sn_task_key(key, task, "command");
    sn_task_key(key, task, "env");
    if (toolchain)
        sn_key_add(key, "toolchain",
                   sn_template_fill(task->arena, &task->scope,
                                    cJSON_IsObject(toolchain) ? sn_json_get(toolchain, "version")
                                                              : toolchain));
    /* A program in the project is a source, listed or not, unless it is the toolchain itself. */
    if (*program != '/' && strchr(program, '/') && !strchr(program, '{') &&
        !(probe && cJSON_Compare(probe->child, sn_task_get(task, "command")->child, true)))
        SN_TRY(sn_task_blame(
            task, "command",
            sn_task_key_file(key, task, program + (strncmp(program, "./", 2) ? 0 : 2), err), err));
    if (script)
        SN_TRY(sn_task_blame(task, "command", sn_task_key_file(key, task, script, err), err));
    return sn_task_key_inputs(key, task, err);
}

static void set_variable(sn_words *env, sn_arena *arena, const char *name, const char *value)
{
    const char *entry = sn_arena_printf(arena, "%s=%s", name, value);

    for (size_t i = 0; i < env->count; i++)
        if (!strncmp(env->items[i], entry, strlen(name) + 1)) {
            env->items[i] = entry;
            return;
        }
    sn_words_add(env, arena, entry);
}

static sn_words environment_of(const sn_task *task, const sn_scope *scope)
{
    static const char *const passed[] = {"PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH", VISIBLE};
    const cJSON *variable;
    sn_words env = {0};

    set_variable(&env, task->arena, "LANG", "C.UTF-8");
    for (size_t i = 0; i < SN_COUNT(passed); i++)
        if (getenv(passed[i]))
            set_variable(&env, task->arena, passed[i], getenv(passed[i]));
    cJSON_ArrayForEach (variable, sn_task_get(task, "env"))
        set_variable(&env, task->arena, variable->string,
                     sn_template_fill(task->arena, scope, variable));
    return env;
}

/* "3.1" is in "version 3.1 (abc)" and in "3.1.4", and not in "13.1" or "3.10". */
static bool names_version(const char *text, const char *version)
{
    for (const char *at = text; (at = strstr(at, version)); at++)
        if ((at == text || !(isdigit((unsigned char)at[-1]) || at[-1] == '.')) &&
            !isdigit((unsigned char)at[strlen(version)]))
            return true;
    return false;
}

static sn_status check_toolchain(const sn_task *task, sn_process probe, sn_error *err)
{
    const cJSON *toolchain = sn_task_get(task, "toolchain");
    const char *version =
                   sn_template_fill(task->arena, &task->scope, sn_json_get(toolchain, "version")),
               *key;

    if (!(probe.args = sn_template_list(task->arena, &task->scope, sn_json_get(toolchain, "probe")))
             .count)
        return SN_OK;
    key = sn_arena_printf(task->arena, "probe %s %s", task->item->artifact->model->name, version);
    for (size_t i = 0; i < probe.args.count; i++)
        key = sn_arena_printf(task->arena, "%s %s", key, probe.args.items[i]);
    if (sn_build_recall(task->build, key))
        return SN_OK;
    SN_TRY(sn_build_spawn(task->build, &probe, task->arena, err));
    if (!names_version(probe.output, version))
        return sn_fail(err, SN_ERR_FAILED, "its toolchain must be version %s, but %s says:\n%s",
                       version, probe.args.items[0], probe.output);
    sn_build_learn(task->build, key, task->build);
    return SN_OK;
}

/* Leaves the command only that card to see. */
static sn_status choose_card(sn_words *env, const sn_task *task, sn_error *err)
{
    const sn_coordinate *arch = sn_artifact_axis(task->item->artifact, "arch");
    char *visible = getenv(VISIBLE) ? sn_arena_strdup(task->arena, getenv(VISIBLE)) : NULL;
    const char *wanted = arch ? arch->text : "any kind";
    sn_target target = {0};
    sn_card card;
    int count;

    if (arch && !sn_target_parse(&target, arch->text))
        return sn_fail(err, SN_ERR_UNSUPPORTED,
                       "\"gpu\" can only look for NVIDIA cards, and %s is none", wanted);
    if (sn_card_count(&count, err)) {
        sn_error_prefix(err, "it needs a card of %s", wanted);
        return SN_ERR_NO_DEVICE;
    }
    sn_error_set(err, SN_ERR_NO_DEVICE, "it needs a card of %s, and this host has %s", wanted,
                 count ? "only" : "none");
    for (int i = 0; i < count && !sn_card_query(&card, i, NULL); i++) {
        const char *name = visible ? strsep(&visible, ",") : sn_arena_printf(task->arena, "%d", i);

        if (!arch || target.capability == card.capability) {
            set_variable(env, task->arena, VISIBLE, name);
            return SN_OK;
        }
        sn_error_append(err, "%s sm_%d", i ? "," : "", card.capability);
    }
    return SN_ERR_NO_DEVICE;
}

/* Each has its own file name, which tools go by. */
static sn_status lay_out_needs(sn_scope *scope, const sn_task *task, const char *folder,
                               sn_error *err)
{
    const sn_artifact *artifact = task->item->artifact;
    const char **paths = SN_NEW(task->arena, const char *, artifact->need_count + 1);

    for (size_t i = 0; i < artifact->need_count; i++) {
        const sn_item *need = sn_build_item(task->build, artifact->needs[i]);

        paths[i] = sn_arena_printf(task->arena, "%s/in/%s", folder, need->artifact->file);
        SN_TRY(sn_build_stock(task->build, task->arena, &need->object, need->artifact->file, err));
        SN_TRY(sn_tree_link(task->build->store, &need->object, paths[i], err));
    }
    scope->needs = paths;
    return SN_OK;
}

/* They are links to the store's files, whose mode does not stop root from writing them. */
static sn_status check_needs(const sn_task *task, sn_error *err)
{
    const sn_artifact *artifact = task->item->artifact;

    for (size_t i = 0; i < artifact->need_count; i++)
        if (sn_tree_check(task->build->store,
                          &sn_build_item(task->build, artifact->needs[i])->object, NULL))
            return sn_fail(
                err, SN_ERR_FAILED,
                "{artifact:%s} changed while the command ran, so the next build makes it "
                "again; it may only be read",
                artifact->needs[i]->model->name);
    return SN_OK;
}

static sn_status run_in(sn_object *out, const sn_task *task, const char *folder, sn_error *err)
{
    sn_process process = {.folder = task->build->manifest->folder};
    sn_scope scope = task->scope;
    sn_status st;

    scope.output =
        sn_arena_printf(task->arena, "%s/%s", folder, sn_path_name(task->item->artifact->file));
    SN_TRY(sn_path_make_parents(scope.output, err));
    SN_TRY(lay_out_needs(&scope, task, sn_arena_printf(task->arena, "%s/.sn-needs", folder), err));
    process.env = environment_of(task, &scope);
    if (task->item->artifact->model->gpu)
        SN_TRY(choose_card(&process.env, task, err));
    SN_TRY(check_toolchain(task, process, err));
    process.args = sn_template_list(task->arena, &scope, sn_task_get(task, "command"));
    st = sn_build_spawn(task->build, &process, task->arena, err);
    SN_TRY(check_needs(task, err));
    SN_TRY(st);
    if (access(scope.output, F_OK))
        return sn_fail(err, SN_ERR_FAILED, "%s exited with 0, but wrote nothing at {output}%s%s",
                       process.args.items[0], *process.output ? ":\n" : "", process.output);
    return sn_tree_take(out, task->build->store, scope.output, err);
}

static sn_status make(sn_object *out, const sn_task *task, sn_error *err)
{
    const char *folder;
    sn_status st;

    SN_TRY(sn_store_scratch(&folder, task->arena, task->build->store, err));
    st = run_in(out, task, folder, err);
    sn_path_remove(folder);
    return st;
}

/* A recipe has only the recipes of its needs, and two builds of one recipe may differ. */
static const char *identify(const sn_task *task)
{
    const sn_artifact *artifact = task->item->artifact;
    sn_key key;

    if (!artifact->need_count || !task->build->fetched)
        return NULL;
    sn_key_start(&key, NULL);
    for (size_t i = 0; i < artifact->need_count; i++) {
        const sn_digest *bytes = &sn_build_item(task->build, artifact->needs[i])->object.sha256;

        if (!*bytes->hex)
            return NULL;
        sn_key_add(&key, "need", bytes->hex);
    }
    return sn_arena_strdup(task->arena, sn_key_finish(&key).hex);
}

static sn_status check_command(const sn_json *doc, const cJSON *node, sn_error *err)
{
    SN_TRY(sn_check_arguments(doc, node, err));
    return node->child ? sn_check_text(doc, node->child, err)
                       : sn_json_fail(err, doc, node, "needs a program to run");
}

static sn_status check_version_and_probe(const sn_json *doc, const cJSON *node, sn_error *err)
{
    return sn_check_pair(doc, node, (const char *[]){"version", "probe", NULL}, check_command, err);
}

static const sn_field fields[] = {
    {"command", check_command, SN_FILLED_TO_RUN},
    {"inputs", sn_check_texts, SN_FILLED_TO_RUN},
    {"env", sn_check_variables, SN_FILLED_TO_RUN},
    {"toolchain", check_version_and_probe, SN_FILLED},
    {"gpu", sn_check_flag},
    {0},
};

const sn_builder sn_builder_command = {{"command", fields}, key_command, make, identify};
