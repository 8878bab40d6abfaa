#include <stdio.h>

#include "builders/lock.h"
#include "builders/plan.h"
#include "cli/session.h"

static sn_status run(sn_cli *cli, sn_error *err)
{
    cJSON *root, *list;
    sn_build_options options;
    sn_build *build;

    SN_TRY(sn_session_options(&options, cli, SN_MODE_BUILD, err));
    options.dry_run = true;
    SN_TRY(sn_session_open(&build, cli, &options, err));
    SN_TRY(sn_cli_refuse(cli, (cli->locked ? sn_lock_plan : sn_build_select)(build, err)));
    for (size_t i = 0; !cli->json && i < build->item_count; i++)
        puts(build->items[i].artifact->file);
    if (!cli->json)
        return SN_OK;
    list = cJSON_AddArrayToObject(root = cJSON_CreateObject(), "artifacts");
    for (size_t i = 0; i < build->item_count; i++) {
        const sn_artifact *artifact = build->items[i].artifact;
        cJSON *node = sn_json_append(list);

        cJSON_AddStringToObject(node, "stem", artifact->stem);
        cJSON_AddStringToObject(node, "file", artifact->file);
        cJSON_AddStringToObject(node, "model", artifact->model->name);
        cJSON_AddItemToObject(node, "axes", sn_artifact_axes_json(artifact));
    }
    sn_cli_print_json(root);
    return SN_OK;
}

const sn_verb sn_verb_list = {
    "list",     "[STEM-GLOB...]", 0, SIZE_MAX, "print the artifacts' file names, and build nothing",
    .run = run,
};
