#include "cli/session.h"

static sn_status run(sn_cli *cli, sn_error *err)
{
    return sn_session_build(cli, SN_MODE_COMPILE, err);
}

const sn_verb sn_verb_compile = {
    "compile",
    "[STEM-GLOB...]",
    0,
    SIZE_MAX,
    "the same as build, but never take a prebuilt artifact",
    .options = (const sn_option[]){{"force", NULL, "compile even what is current"}, {0}},
    .run = run,
};
