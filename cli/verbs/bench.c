#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cli/model.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/profile.h"

/* A range with no --axis is timed at its least, or at this if that is in it. */
enum { USUAL_SIZE = 128 };
static const double DURATION = 0.55;

typedef struct bench {
    sn_cli *cli;
    sn_engine *engine;
    sn_limits limits;
    cJSON *results, *events;
} bench;

static void add_to(cJSON *node, const char *key, double more)
{
    cJSON *sum = (cJSON *)sn_json_get(node, key);

    if (sum)
        cJSON_SetNumberValue(sum, sum->valuedouble + more);
    else
        cJSON_AddNumberToObject(node, key, more);
}

static void tally(cJSON *groups, const char *name, const sn_launch_time *launch)
{
    cJSON *group = (cJSON *)sn_json_get(groups, name);

    group = group ? group : cJSON_AddObjectToObject(groups, name);
    add_to(group, "launches", 1);
    add_to(group, "seconds", launch->seconds);
    add_to(group, "flops", launch->flops);
    add_to(group, "fp8_flops", strncmp(launch->kernel, "fp8 ", 4) ? 0 : launch->flops);
    add_to(group, "bytes", launch->bytes);
}

static double number(const cJSON *node, const char *key)
{
    return sn_json_get(node, key)->valuedouble;
}

/* Each is held against whichever of the card's two limits it comes nearer. */
static void print_groups(const bench *b, const cJSON *groups)
{
    for (const cJSON *group = groups->child; group; group = group->next) {
        double seconds = fmax(number(group, "seconds"), 1e-9);
        double flops = number(group, "flops") / seconds, bytes = number(group, "bytes") / seconds;
        /* The tensor cores do twice as much in fp8. */
        double load = (flops - number(group, "fp8_flops") / seconds / 2) / b->limits.flops;
        bool computes = load > bytes / b->limits.bytes;

        printf("  %-46s %4.0f x %9.2f us %7.0f %-7s %3.0f%% of the limit\n", group->string,
               number(group, "launches"), 1e6 * seconds / number(group, "launches"),
               computes ? flops / 1e12 : bytes / 1e9, computes ? "TFLOP/s" : "GB/s",
               100 * (computes ? load : bytes / b->limits.bytes));
    }
}

/* Chrome's trace format, which Perfetto opens. Each shape is a track. */
static void add_event(const bench *b, const sn_launch_time *launch, double start)
{
    cJSON *event = sn_json_append(b->events);

    cJSON_AddStringToObject(event, "name", launch->name);
    cJSON_AddStringToObject(event, "cat", launch->class);
    cJSON_AddStringToObject(event, "ph", "X");
    cJSON_AddNumberToObject(event, "ts", 1e6 * start);
    cJSON_AddNumberToObject(event, "dur", 1e6 * launch->seconds);
    cJSON_AddNumberToObject(event, "pid", 1);
    cJSON_AddNumberToObject(event, "tid", cJSON_GetArraySize(b->results));
    cJSON_AddStringToObject(cJSON_AddObjectToObject(event, "args"), "kernel", launch->kernel);
}

static sn_status profile(const bench *b, cJSON *result, sn_trial *trial, sn_arena *arena,
                         sn_error *err)
{
    cJSON *classes = cJSON_AddObjectToObject(result, "classes"),
          *kernels = cJSON_AddObjectToObject(result, "kernels");
    sn_launch_time *launches;
    double start = 0;
    size_t count;

    SN_TRY(sn_profile(&launches, &count, arena, trial, number(result, "seconds"), err));
    for (size_t i = 0; i < count; start += launches[i++].seconds) {
        tally(classes, launches[i].class, &launches[i]);
        tally(kernels, launches[i].kernel, &launches[i]);
        add_event(b, &launches[i], start);
    }
    if (!b->cli->json) {
        print_groups(b, classes);
        putchar('\n');
        print_groups(b, kernels);
    }
    return SN_OK;
}

static sn_status time_point(const bench *b, const sn_point *point, sn_arena *arena, sn_error *err)
{
    sn_error shape = {0};
    sn_trial *trial;
    sn_report report;
    cJSON *result, *axes;
    double seconds;

    SN_TRY(sn_trial_open(&trial, arena, b->engine, sn_cli_value(b->cli, "function"), point->axes,
                         point->count, err));
    SN_TRY(sn_trial_time(&seconds, trial, DURATION, err));
    sn_context_report(&report, sn_trial_context(trial));
    cJSON_AddStringToObject(result = sn_json_append(b->results), "package", report.package);
    axes = cJSON_AddObjectToObject(result, "axes");
    for (size_t i = 0; i < point->count; i++)
        cJSON_AddNumberToObject(axes, point->axes[i].name, (double)point->axes[i].value);
    cJSON_AddNumberToObject(result, "seconds", seconds);
    sn_error_append_point(&shape, point);
    if (!b->cli->json)
        printf("%s at %s: %.4f ms\n", report.package, shape.message, 1e3 * seconds);
    return sn_cli_flag(b->cli, "profile") || sn_cli_flag(b->cli, "trace")
               ? profile(b, result, trial, arena, err)
               : SN_OK;
}

/* Axes that are not given take each package's own sizes. */
static sn_status time_all(const bench *b, const sn_model_choice *choice, sn_error *err)
{
    const sn_catalogue *catalogue = &b->engine->catalogue;
    sn_point *points = SN_NEW(b->cli->arena, sn_point, catalogue->count);
    sn_status st = SN_OK;

    for (size_t i = 0; i < catalogue->count; i++) {
        const sn_axis *extents = catalogue->offers[i].extents.items;
        sn_arena arena = {0};
        size_t earlier = 0;

        points[i] = sn_ladder_request(catalogue);
        for (size_t j = 0; j < points[i].count; j++)
            points[i].axes[j].value = strcmp(extents[j].name, "batch") != 0 &&
                                              extents[j].min <= USUAL_SIZE &&
                                              USUAL_SIZE <= extents[j].max
                                          ? USUAL_SIZE
                                          : extents[j].min;
        SN_TRY(sn_ladder_bind(&points[i], choice->axes, choice->axis_count, err));
        while (!sn_point_equal(&points[earlier], &points[i]))
            earlier++;
        st = earlier == i ? time_point(b, &points[i], &arena, err) : SN_OK;
        sn_arena_free(&arena);
        if (st && st != SN_ERR_NOT_FOUND)
            return st;
    }
    return b->results->child ? SN_OK : SN_ERR_NOT_FOUND;
}

static sn_status run(sn_cli *cli, sn_error *err)
{
    cJSON *root = sn_json_new(cli->arena), *trace = sn_json_new(cli->arena);
    bench b = {cli, .results = cJSON_AddArrayToObject(root, "results"),
               cJSON_AddArrayToObject(trace, "traceEvents")};
    const char *path = sn_cli_value(cli, "trace"), *text;
    sn_model_choice choice;
    sn_status st;

    SN_TRY(sn_model_choose(&choice, cli, err));
    if (choice.options.device == SN_DEVICE_CPU)
        return sn_fail_usage(cli, err,
                             "bench times a card; the CPU reference is not meant to be fast");
    if ((st = sn_model_open(&b.engine, cli, &choice, err)) == SN_ERR_NO_DEVICE)
        sn_error_prefix(err, "bench needs a card");
    SN_TRY(st);
    SN_TRY(sn_card_limits(&b.limits, &b.engine->device.card, err));
    cJSON_AddStringToObject(root, "card", b.engine->device.card.name);
    cJSON_AddNumberToObject(root, "flops_limit", b.limits.flops);
    cJSON_AddNumberToObject(root, "bytes_limit", b.limits.bytes);
    SN_TRY(time_all(&b, &choice, err));
    if (cli->json)
        puts(sn_json_print(cli->arena, root, true));
    text = sn_json_print(cli->arena, trace, false);
    return path ? sn_file_write(path, &(sn_span){text, strlen(text)}, 1, err) : SN_OK;
}

const sn_verb sn_verb_bench = {
    "bench",
    "[MODEL]",
    0,
    1,
    "time a built model on the card",
    "It times each package at its own shape, or at the sizes that --axis gives, on stand-in "
    "inputs.",
    (const sn_option[]){
        {"profile", NULL, "also time each class of op and each kernel, against the card's limits"},
        {"trace", "FILE", "write that profile as a trace for Perfetto"},
        SN_DEVICE_OPTION,
        SN_FUNCTION_OPTION,
        {"weights", "PATH", "a checkpoint to use in place of the index's"},
        {0}},
    run,
};
