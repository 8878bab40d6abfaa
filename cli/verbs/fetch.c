#include "cli/session.h"

static sn_status run(sn_cli *cli, sn_error *err)
{
    return sn_session_build(cli, SN_MODE_FETCH, err);
}

const sn_verb sn_verb_fetch = {
    "fetch",
    "[STEM-GLOB...]",
    0,
    SIZE_MAX,
    "the same as build, but never compile",
    "With --locked it reads only the lock file, and needs no manifest or source.",
    .run = run,
};
