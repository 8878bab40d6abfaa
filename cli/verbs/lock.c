#include "builders/lock.h"

#include "cli/session.h"

static sn_status run(sn_cli *cli, sn_error *err)
{
    bool check = sn_cli_flag(cli, "check");
    sn_build_options options;
    sn_build *build;

    SN_TRY(sn_session_options(&options, cli, SN_MODE_BUILD, err));
    options.unpinned = true;
    options.splat = false;
    SN_TRY(sn_session_plan(&build, cli, &options, err));
    SN_TRY((check ? sn_lock_check : sn_lock_write)(build, err));
    sn_cli_print_file(cli, sn_build_companion(build, "lock"),
                      check          ? "is current, with"
                      : cli->dry_run ? "would pin"
                                     : "pins",
                      build->item_count);
    return SN_OK;
}

const sn_verb sn_verb_lock = {
    "lock",
    "[STEM-GLOB...]",
    0,
    SIZE_MAX,
    "write sn-build.lock, which pins what the remotes hold",
    .options =
        (const sn_option[]){{"check", NULL, "write nothing, and fail if the lock file is stale"},
                            {0}},
    .run = run,
};
