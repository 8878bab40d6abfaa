#include "builders/slurm.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "builders/process.h"
#include "manifests/shard.h"
#include "runtime/base/file.h"
#include "runtime/base/path.h"

enum { LOG_SHOWN = 2000 };

/*
 * Neither script holds any of the user's text. A task's arguments come from a file, one to a line.
 * sbatch leaves its job running when it is stopped, so the second script cancels that.
 */
static const char task_script[] =
    "#!/bin/sh\n"
    "task=$1/$SLURM_ARRAY_TASK_ID\n"
    "set --\n"
    "while IFS= read -r word; do set -- \"$@\" \"$word\"; done <\"$task.args\"\n"
    "\"$@\" && : >\"$task.done\"\n";
static const char submit_script[] =
    "trap 'scancel --name=\"$1\"; exit 1' TERM\n"
    "sbatch --wait --job-name=\"$1\" --array=\"$2\" --output=%a.log task.sh \"$3\" &\n"
    "wait $!\n";

static sn_status write_text(sn_arena *arena, const char *folder, const char *name, const char *text,
                            sn_error *err)
{
    return sn_file_write(sn_path_join(arena, folder, name), &(sn_span){text, strlen(text)}, 1, err);
}

/* Sets `stems` to the task's share, and writes its arguments if it has any. */
static sn_status write_task(sn_words *stems, sn_build *survey, const char *folder, size_t task,
                            size_t tasks, sn_error *err)
{
    sn_arena *arena = survey->arena;
    bool *chosen = SN_NEW(arena, bool, survey->artifact_count);
    sn_buf args = {0};
    sn_status st = SN_OK;

    for (const sn_item *item = survey->items; item < survey->items + survey->item_count; item++)
        chosen[item->artifact - survey->artifacts] = item->action == SN_COMPILED;
    sn_shard_keep(chosen, arena, survey->artifacts, survey->artifact_count, task, tasks);
    sn_buf_printf(&args, "%s\npublish\n--keep-going\n--directory\n%s\n--file\n%s\n--\n%s\n",
                  sn_process_self(arena), survey->manifest->folder,
                  sn_path_name(survey->options.manifest), survey->remotes.urls.items[0]);
    for (size_t i = 0; i < survey->artifact_count; i++)
        if (chosen[i]) {
            sn_words_add(stems, arena, survey->artifacts[i].stem);
            sn_buf_printf(&args, "%s\n", survey->artifacts[i].stem);
        }
    if (stems->count)
        st = write_text(arena, folder, sn_arena_printf(arena, "%zu.args", task), args.data, err);
    sn_buf_free(&args);
    return st;
}

static void report(sn_build *survey, const char *folder, size_t task, sn_words stems)
{
    sn_buf log = {0};

    sn_file_read(&log, sn_arena_printf(survey->arena, "%s/%zu.log", folder, task), NULL);
    sn_build_note(
        survey, "Slurm task %zu failed, with %s%s:\n%s", task, stems.items[0],
        stems.count > 1 ? sn_arena_printf(survey->arena, " and %zu more", stems.count - 1) : "",
        log.size ? log.data + (log.size > LOG_SHOWN ? log.size - LOG_SHOWN : 0) : "it left no log");
    sn_buf_free(&log);
}

static sn_status submit(sn_build *survey, const char *folder, size_t most, sn_error *err)
{
    sn_arena *arena = survey->arena;
    sn_words *shares = SN_NEW(arena, sn_words, most + 1);
    const char *args[] = {"sh", "-c",   submit_script, "sh", sn_path_name(folder) + 1,
                          NULL, folder, NULL};
    size_t tasks = 0, failed = 0;
    sn_status st;

    /* Shards are dealt in turn, so the first that is empty ends them. */
    for (; tasks < most; tasks++) {
        SN_TRY(write_task(&shares[tasks], survey, folder, tasks + 1, most, err));
        if (!shares[tasks].count)
            break;
    }
    if (!tasks)
        return SN_OK;
    SN_TRY(write_text(arena, folder, "task.sh", task_script, err));
    args[5] = sn_arena_printf(arena, "1-%zu", tasks);
    sn_build_note(survey, "waiting for %zu Slurm task%s", tasks, tasks == 1 ? "" : "s");
    st = sn_process_run(&(sn_process){{args, SN_COUNT(args) - 1}, .folder = folder}, arena, err);
    if (st && !strstr(err->message, "Submitted batch job")) {
        sn_error_prefix(err, "cannot submit to Slurm");
        return st;
    }
    for (size_t i = 0; i < tasks; i++)
        if (st && access(sn_arena_printf(arena, "%s/%zu.done", folder, i + 1), F_OK))
            report(survey, folder, i + 1, shares[i]), failed++;
    return failed ? sn_fail(err, SN_ERR_FAILED, "%zu of %zu Slurm tasks failed", failed, tasks)
                  : SN_OK;
}

sn_status sn_slurm_run(sn_build *survey, size_t tasks, sn_error *err)
{
    char *folder = sn_arena_printf(survey->arena, "%s/.sn-build-XXXXXX", survey->out);
    sn_status st;

    if (!survey->remotes.urls.count)
        return sn_fail(err, SN_ERR_INVALID,
                       "--slurm needs a remote for its tasks to meet in; give --remote");
    if (strchr(survey->manifest->folder, '\n') || strchr(survey->remotes.urls.items[0], '\n'))
        return sn_fail(err, SN_ERR_INVALID,
                       "--slurm cannot pass on a path that holds a line break");
    SN_TRY(sn_path_make_parents(folder, err));
    if (!mkdtemp(folder))
        return sn_fail_errno(err, "cannot write in %s", survey->out);
    st = submit(survey, folder, tasks, err);
    sn_path_remove(folder);
    return st;
}
