#include "cli/model.h"

#include <string.h>
#include <unistd.h>

#include "manifests/axis.h"

sn_status sn_model_catalogue(sn_catalogue *out, sn_cli *cli, const sn_model_choice *choice,
                             sn_error *err)
{
    sn_arena lock = {0};
    sn_status st = sn_catalogue_open(out, cli->arena, &lock, choice->path, choice->model,
                                     choice->options.filters, choice->options.filter_count, err);

    sn_arena_free(&lock);
    return st;
}

/* `all` is read for the first axis that may be a size. */
static sn_status add_axis(sn_model_choice *choice, sn_words *filters, sn_catalogue *all,
                          sn_cli *cli, const char *name, const char *text, sn_error *err)
{
    sn_coordinate value;
    bool sides;

    SN_TRY(sn_cli_refuse(cli, sn_coordinate_parse(&value, cli->arena, name, text, err)));
    sides =
        !strcmp(name, "dims") && cJSON_IsArray(value.json) && cJSON_GetArraySize(value.json) == 2;
    if (!all->count && (sides || cJSON_IsNumber(value.json)))
        SN_TRY(sn_model_catalogue(all, cli, choice, err));
    if (sides && all->count && all->offers->package &&
        sn_axes_find(&all->offers->extents, "height") >= 0) {
        for (const cJSON *side = value.json->child; side; side = side->next)
            *SN_PUSH(cli->arena, choice->axes, choice->axis_count) =
                (sn_binding){side->next ? "height" : "width", (int64_t)side->valuedouble};
        return SN_OK;
    }
    if (cJSON_IsNumber(value.json) && all->count && sn_axes_find(&all->offers->extents, name) >= 0)
        *SN_PUSH(cli->arena, choice->axes, choice->axis_count) =
            (sn_binding){name, (int64_t)value.json->valuedouble};
    else if (strcmp(name, "arch") != 0 || strcmp(value.text, "native") != 0)
        sn_words_add(filters, cli->arena, sn_arena_printf(cli->arena, "%s=%s", name, value.text));
    return SN_OK;
}

sn_status sn_model_choose(sn_model_choice *out, sn_cli *cli, sn_error *err)
{
    const char *name = cli->operands.count ? cli->operands.items[0] : sn_cli_value(cli, "model");
    const char *device = sn_cli_value(cli, "device"), *dot = name ? strrchr(name, '.') : NULL;
    bool file = dot && !strcmp(dot, ".snp") && !access(name, F_OK);
    sn_words filters = {0}, weights = sn_cli_values(cli, "weights");
    sn_catalogue all = {0};

    *out = (sn_model_choice){file ? name : cli->out, file ? NULL : name, {SN_OPTIONS_VERSION}};
    out->options.weights = (sn_weight_source){weights.items, weights.count, .splat = cli->splat};
    if (device)
        SN_TRY(sn_cli_refuse(cli, sn_card_parse(&out->options.device, device, err)));
    for (size_t i = 0; i < cli->filter.archs.count; i++)
        SN_TRY(add_axis(out, &filters, &all, cli, "arch", cli->filter.archs.items[i], err));
    for (size_t i = 0; i < cli->filter.axes.count; i++) {
        char *value = sn_arena_strdup(cli->arena, cli->filter.axes.items[i]);
        const char *axis = strsep(&value, "=");

        SN_TRY(add_axis(out, &filters, &all, cli, axis, value, err));
    }
    out->options.filters = filters.items;
    out->options.filter_count = filters.count;
    return SN_OK;
}

static void close_engine(void *engine)
{
    sn_engine_close(engine);
}

static void free_context(void *context)
{
    sn_context_free(context);
}

sn_status sn_model_open(sn_engine **out, sn_cli *cli, const sn_model_choice *choice, sn_error *err)
{
    if (cli->dry_run)
        return sn_fail_usage(cli, err,
                             "a model cannot be run dry; `select` says which package would run");
    SN_TRY(sn_engine_open(out, choice->path, choice->model, &choice->options, err));
    return sn_arena_own(cli->arena, *out, close_engine, err);
}

sn_status sn_model_context(sn_context **out, sn_cli *cli, sn_engine *engine, sn_error *err)
{
    SN_TRY(sn_context_create(out, engine, err));
    return sn_arena_own(cli->arena, *out, free_context, err);
}
