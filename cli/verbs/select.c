#include <stdio.h>
#include <string.h>

#include "cli/model.h"
#include "runtime/engine/ladder.h"

static sn_status run(sn_cli *cli, sn_error *err)
{
    static const char *const rungs[] = {"exact", "padded", "ranged"};
    sn_model_choice choice;
    sn_catalogue catalogue;
    const sn_offer *offer;
    sn_point request;
    bool ask_card;
    sn_card card;
    sn_pick pick;
    cJSON *root;

    SN_TRY(sn_model_choose(&choice, cli, err));
    SN_TRY(sn_model_catalogue(&catalogue, cli, &choice, err));
    ask_card = catalogue.offers->target && choice.options.device != SN_DEVICE_CPU;
    for (size_t i = 0; i < choice.options.filter_count; i++)
        ask_card &= strncmp(choice.options.filters[i], "arch=", 5) != 0;
    if (ask_card && sn_card_query(&card, choice.options.device, err)) {
        sn_error_append(err, "; name a target with --arch");
        return SN_ERR_NO_DEVICE;
    }
    SN_TRY(sn_catalogue_narrow(&catalogue, cli->arena, ask_card ? &card : NULL, err));
    request = sn_ladder_request(&catalogue);
    SN_TRY(sn_ladder_bind(&request, choice.axes, choice.axis_count, err));
    SN_TRY(sn_ladder_pick(&pick, &catalogue, &request, 0, err));
    offer = &catalogue.offers[pick.offer];
    if (!cli->json) {
        puts(offer->path);
        return SN_OK;
    }
    cJSON_AddStringToObject(root = cJSON_CreateObject(), "stem", offer->entry->stem);
    cJSON_AddStringToObject(root, "path", offer->path);
    cJSON_AddStringToObject(root, "fit", rungs[pick.rung]);
    cJSON_AddItemToObject(root, "axes", cJSON_Duplicate(offer->entry->axes, true));
    sn_cli_print_json(root);
    return SN_OK;
}

const sn_verb sn_verb_select = {
    "select",
    "[MODEL]",
    0,
    1,
    "print the path of the artifact that fits this card and the given axes",
    "Give sizes with --axis. With --arch, that target is meant and no card is asked.",
    (const sn_option[]){SN_DEVICE_OPTION, {0}},
    run,
};
