/*
 * `source` models: a CUDA file becomes a cubin. The compiler runs in a copy of the project that has
 * only the files in the key, so it cannot read a file whose change would go unnoticed.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "builders/kernels.h"
#include "builders/kinds/includes.h"
#include "builders/nvrtc.h"
#include "cache/tree.h"
#include "runtime/base/path.h"

static bool uses_nvcc(const sn_task *task)
{
    const cJSON *compiler = sn_task_get(task, "compiler");

    return compiler && !strcmp(compiler->valuestring, "nvcc");
}

static sn_status key_source(sn_key *key, const sn_task *task, sn_error *err)
{
    const sn_coordinate *arch = sn_artifact_axis(task->item->artifact, "arch");
    const sn_includes *includes;

    sn_key_add(key, "arch", arch->text);
    sn_key_add(key, "compiler", uses_nvcc(task) ? "nvcc" : "nvrtc");
    sn_task_key(key, task, "defines");
    sn_task_key(key, task, "include_dirs");
    sn_task_key(key, task, "flags");
    SN_TRY(sn_includes_find(&includes, task, err));
    for (size_t i = 0; i < includes->project.count; i++)
        SN_TRY(sn_task_key_file(key, task, includes->project.items[i], err));
    return sn_task_key_inputs(key, task, err);
}

static const char *nvcc_version(const sn_task *task)
{
    const char *path = sn_nvcc_find(task->arena), *version, *build;
    sn_process probe = {{(const char *[]){path, "--version", NULL}, 2}};

    if ((version = sn_build_recall(task->build, "nvcc")) || !path ||
        sn_process_run(&probe, task->arena, NULL))
        return version;
    build = strstr(probe.output, "release ");
    version =
        sn_arena_printf(task->arena, "nvcc %.*s", (int)strcspn(build ? build : probe.output, "\n"),
                        build ? build : probe.output);
    sn_build_learn(task->build, "nvcc", sn_build_keep(task->build, version));
    return version;
}

/* Headers from outside the project belong to the machine, as the compiler does. */
static const char *identify(const sn_task *task)
{
    const char *compiler = uses_nvcc(task) ? nvcc_version(task) : sn_kernels_compiler(task->build);
    const sn_includes *includes;
    sn_key key;

    if (!compiler || sn_includes_find(&includes, task, NULL) || !includes->outside.count)
        return compiler;
    sn_key_start(&key, NULL);
    pthread_mutex_lock(&task->build->mutex);
    for (size_t i = 0; i < includes->outside.count; i++)
        sn_task_key_file(&key, task, includes->outside.items[i], NULL);
    pthread_mutex_unlock(&task->build->mutex);
    return sn_arena_printf(task->arena, "%s with the outside headers %.12s", compiler,
                           sn_key_finish(&key).hex);
}

static sn_status copy_files(const sn_task *task, const char *root, sn_words files, sn_error *err)
{
    for (size_t i = 0; i < files.count; i++) {
        const char *path = sn_path_normalise(
            task->arena, sn_manifest_path(task->arena, task->build->manifest, files.items[i]));
        const char *copy = sn_arena_printf(task->arena, "%s%s", root, path);
        sn_object object;

        if (!access(copy, F_OK))
            continue;
        SN_TRY(sn_tree_copy(&object, task->build->store, path, err));
        SN_TRY(sn_tree_link(task->build->store, &object, copy, err));
    }
    return SN_OK;
}

static sn_status command_of(sn_words *args, const sn_task *task, const char *source,
                            const char *cubin, sn_error *err)
{
    const char *target = sn_artifact_axis(task->item->artifact, "arch")->text,
               *nvcc = sn_nvcc_find(task->arena);
    sn_words folders =
        sn_template_list(task->arena, &task->scope, sn_task_get(task, "include_dirs"));
    sn_words flags = sn_template_list(task->arena, &task->scope, sn_task_get(task, "flags"));
    const char *const start[] = {
        nvcc, "--cubin", sn_arena_printf(task->arena, "--gpu-architecture=%s", target),
        "-o", cubin,     source};
    const cJSON *define;

    if (uses_nvcc(task) && !nvcc)
        return sn_fail(err, SN_ERR_UNSUPPORTED, "there is no nvcc on the PATH or in CUDA_HOME");
    *args = uses_nvcc(task) ? (sn_words){0}
                            : sn_kernels_worker(task->arena, target, source, cubin, true);
    for (size_t i = 0; uses_nvcc(task) && i < SN_COUNT(start); i++)
        sn_words_add(args, task->arena, start[i]);
    cJSON_ArrayForEach (define, sn_task_get(task, "defines"))
        sn_words_add(args, task->arena,
                     sn_arena_printf(task->arena, "-D%s=%s", define->string,
                                     sn_template_fill(task->arena, &task->scope, define)));
    for (size_t i = 0; i < folders.count; i++)
        sn_words_add(args, task->arena, sn_arena_printf(task->arena, "-I%s", folders.items[i]));
    for (size_t i = 0; i < flags.count; i++)
        sn_words_add(args, task->arena, flags.items[i]);
    return SN_OK;
}

static sn_status compile(sn_object *out, const sn_task *task, const char *root, sn_error *err)
{
    const char *cubin = sn_path_join(task->arena, root, "out.cubin"), *source;
    sn_process process = {
        .folder = sn_arena_printf(task->arena, "%s%s/", root, task->build->manifest->folder)};
    const sn_includes *includes;
    sn_status st;

    SN_TRY(sn_includes_find(&includes, task, err));
    source = includes->project.items[0];
    SN_TRY(sn_path_make_parents(process.folder, err));
    SN_TRY(copy_files(
        task, root, sn_template_list(task->arena, &task->scope, sn_task_get(task, "inputs")), err));
    SN_TRY(copy_files(task, root, includes->project, err));
    SN_TRY(command_of(&process.args, task,
                      *source == '-' ? sn_path_join(task->arena, ".", source) : source, cubin,
                      err));
    st = (uses_nvcc(task) ? sn_build_spawn : sn_kernels_spawn)(task->build, &process, task->arena,
                                                               err);
    if (st &&
        (strstr(process.output, "open source file") || strstr(process.output, "No such file")))
        sn_error_append(err, "\nA project file that is not beside the source or under "
                             "\"include_dirs\" must be listed in \"inputs\".");
    SN_TRY(st);
    if (access(cubin, F_OK))
        return sn_fail(err, SN_ERR_FAILED, "the compiler exited with 0, but wrote no cubin");
    return sn_tree_take(out, task->build->store, cubin, err);
}

static sn_status compile_key(sn_digest *out, const sn_task *task, sn_error *err)
{
    sn_status st;
    sn_key key;

    sn_key_start(&key, NULL);
    sn_key_add(&key, "cubin by", task->item->compiler);
    pthread_mutex_lock(&task->build->mutex);
    st = key_source(&key, task, err);
    pthread_mutex_unlock(&task->build->mutex);
    *out = sn_key_finish(&key);
    return st;
}

/* Stems that differ in nothing that the compiler sees share one compile. */
static sn_status make(sn_object *out, const sn_task *task, sn_error *err)
{
    const char *root, *changed = NULL;
    sn_store *store = task->build->store;
    sn_task recheck = *task;
    sn_record record;
    sn_digest key;
    sn_status st;

    SN_TRY(compile_key(&key, task, err));
    sn_store_lock(store, task->arena, &key, true);
    if (!sn_record_read(&record, task->arena, store, &key, NULL) &&
        !sn_store_check(store, &record.object.sha256, NULL)) {
        *out = record.object;
        return SN_OK;
    }
    SN_TRY(sn_store_scratch(&root, task->arena, store, err));
    st = compile(out, task, root, err);
    sn_path_remove(root);
    recheck.changed = &changed;
    if (st || (st = compile_key(&key, &recheck, err)) || changed)
        return st;
    return sn_record_write(
        store,
        &(sn_record){key, task->item->artifact->stem, "", *out, "compiled", task->item->compiler},
        err);
}

static sn_status check_compiler(const sn_json *doc, const cJSON *node, sn_error *err)
{
    SN_TRY(sn_check_text(doc, node, err));
    if (strcmp(node->valuestring, "nvrtc") != 0 && strcmp(node->valuestring, "nvcc") != 0)
        return sn_json_fail(err, doc, node, "must be \"nvrtc\" or \"nvcc\"");
    return SN_OK;
}

static const sn_field fields[] = {
    {"source", sn_check_text, SN_FILLED},
    {"compiler", check_compiler},
    {"defines", sn_check_variables, SN_FILLED},
    {"include_dirs", sn_check_texts, SN_FILLED},
    {"flags", sn_check_arguments, SN_FILLED},
    {"inputs", sn_check_texts, SN_FILLED},
    {0},
};

const sn_builder sn_builder_source = {
    {"source", fields, "cubin", .targets = true}, key_source, make, identify};
