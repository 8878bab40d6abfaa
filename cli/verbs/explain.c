#include "cli/session.h"

static sn_status run(sn_cli *cli, sn_error *err)
{
    cli->dry_run = true;
    return sn_session_build(cli, SN_MODE_BUILD, err);
}

const sn_verb sn_verb_explain = {
    "explain",
    "[STEM-GLOB...]",
    0,
    SIZE_MAX,
    "say why each artifact would be kept, fetched or compiled",
    .run = run,
};
