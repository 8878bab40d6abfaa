/* What the verbs that work on a manifest share. */
#pragma once

#include "builders/build.h"
#include "cli/cli.h"

/* From the command line, with the operands as stem globs. It may ask the driver about the card. */
sn_status sn_session_options(sn_build_options *out, sn_cli *cli, sn_mode mode, sn_error *err);

/* From now on Ctrl-C removes temporary files. It must come before any other thread starts, as each
 * takes its signal mask from its maker. */
void sn_session_catch_signals(void);
/* Opens a build that Ctrl-C leaves nothing of. */
sn_status sn_session_open(sn_build **out, sn_cli *cli, const sn_build_options *options,
                          sn_error *err);
/* The same, and plans it: from the lock file for `fetch --locked`, and else from the manifest. */
sn_status sn_session_plan(sn_build **out, sn_cli *cli, const sn_build_options *options,
                          sn_error *err);

/* Runs a planned build and places it, or with -n says what it would do, and prints the result. */
sn_status sn_session_run(sn_build *build, sn_cli *cli, sn_error *err);
/* All three, for build, fetch and compile. */
sn_status sn_session_build(sn_cli *cli, sn_mode mode, sn_error *err);
