#include "builders/slurm.h"
#include "cli/session.h"

enum { USUAL_TASKS = 16, MOST_TASKS = 1000 };

/* What the tasks publish is then fetched, and whatever is still missing is reported as any fetch
 * does. */
static sn_status build_on_slurm(sn_cli *cli, sn_error *err)
{
    int64_t tasks = USUAL_TASKS;
    sn_build_options options;
    sn_build *survey;
    sn_status st;

    SN_TRY(sn_cli_int(&tasks, cli, "tasks", 1, MOST_TASKS, err));
    SN_TRY(sn_session_options(&options, cli, SN_MODE_BUILD, err));
    options.dry_run = true;
    SN_TRY(sn_session_plan(&survey, cli, &options, err));
    sn_build_run(survey, NULL);
    if ((st = sn_slurm_run(survey, (size_t)tasks, err)) == SN_ERR_INVALID)
        return sn_cli_refuse(cli, st);
    if (st && !cli->keep_going)
        return st;
    return sn_session_build(cli, SN_MODE_FETCH, err);
}

static sn_status run(sn_cli *cli, sn_error *err)
{
    return sn_cli_flag(cli, "slurm") && !cli->dry_run ? build_on_slurm(cli, err)
                                                      : sn_session_build(cli, SN_MODE_BUILD, err);
}

const sn_verb sn_verb_build = {
    "build",
    "[STEM-GLOB...]",
    0,
    SIZE_MAX,
    "keep each artifact if it is current, else fetch it, else compile it",
    .options =
        (const sn_option[]){
            {"slurm", NULL,
             "compile what is missing as a Slurm job array, through the first remote"},
            {"tasks", "N", "the most tasks of that array (16)"},
            {0}},
    .run = run,
};
