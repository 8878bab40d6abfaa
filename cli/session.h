/* What the verbs that work on a manifest share. */
#pragma once

#include "builders/build.h"
#include "cli/cli.h"

/* Opens a build from the command line's options and stem globs, with progress and Ctrl-C. */
sn_status sn_session_open(sn_build **out, sn_cli *cli, sn_mode mode, sn_error *err);
/* The same, and plans it from the manifest. */
sn_status sn_session_plan(sn_build **out, sn_cli *cli, sn_mode mode, sn_error *err);
/* Runs a planned build, or with -n says what it would do, and prints the result. */
sn_status sn_session_run(sn_build *build, sn_cli *cli, sn_error *err);

/* The filter with the operands as its globs, and the card's capability if it needs that. */
sn_status sn_session_filter(sn_filter *out, sn_cli *cli, sn_error *err);
