#include <stdio.h>

#include "cli/cli.h"
#include "cli/progress.h"
#include "runtime/base/dtype.h"
#include "runtime/engine/engine.h"

static void print_ports(const char *kind, const sn_ports *ports)
{
    for (size_t i = 0; i < ports->count; i++) {
        sn_error text = {0};

        sn_error_append_port(&text, &ports->items[i]);
        printf("  %-7s %s: %s%s\n", kind, ports->items[i].name, text.message,
               ports->items[i].optional ? ", optional" : "");
    }
}

/* A repeated block's launches are shown once, under the name of the first. */
static void print_launches(const sn_plan *plan, const sn_routine *routine, sn_arena *arena)
{
    size_t *counts = SN_NEW(arena, size_t, plan->kernel_count);

    for (size_t i = 0; i < routine->launch_count; i++)
        counts[routine->launches[i].kernel] += !routine->launches[i].library;
    for (const sn_launch *launch = routine->launches;
         launch < routine->launches + routine->launch_count; launch++) {
        bool always = launch->when[0] == '1' && !launch->when[1];

        if (launch->library)
            continue;
        if (counts[launch->kernel])
            printf("  %4zu x  %s: %s%s%s\n", counts[launch->kernel], launch->name,
                   plan->kernels[launch->kernel].label, always ? "" : ", when ",
                   always ? "" : launch->when);
        counts[launch->kernel] = 0;
    }
}

static void print_package(const sn_package *package, const sn_plan *plan, sn_arena *arena)
{
    const sn_identity *id = &package->identity;

    printf("stem      %s\naxes      %s\ntarget    %s, with a driver for CUDA %d.%d or "
           "later\nversion   %s\nrecipe    %s\n",
           id->stem, sn_json_print(arena, id->axes, false), id->target, id->driver / 1000,
           id->driver % 1000 / 10, *id->version ? id->version : "none", id->key);
    if (id->cublas)
        puts("needs     cuBLASLt");
    printf("kernels   %zu, in a file of %s\n", plan->kernel_count,
           sn_format_bytes((double)package->container->file->size).text);
    printf("weights   %zu, %s on the card\n", plan->weights.count,
           sn_format_bytes((double)sn_plan_weight_bytes(plan)).text);
    print_ports("state", &plan->state);
    for (const sn_routine *routine = plan->routines; routine < plan->routines + plan->routine_count;
         routine++) {
        printf("function  %s\n", routine->name);
        print_ports("input", &routine->inputs);
        print_ports("output", &routine->outputs);
        print_launches(plan, routine, arena);
    }
}

static sn_status run(sn_cli *cli, sn_error *err)
{
    const sn_json *doc, *graph;
    const sn_package *package;
    const sn_plan *plan;
    sn_span cubin;
    cJSON *root;

    SN_TRY(sn_package_open(&package, cli->arena, cli->operands.items[0], err));
    SN_TRY(sn_package_json(&graph, cli->arena, package, "graph", err));
    SN_TRY(sn_package_json(&doc, cli->arena, package, "plan", err));
    SN_TRY(sn_plan_read(&plan, cli->arena, doc, err));
    for (size_t i = 0; i < plan->kernel_count; i++)
        SN_TRY(sn_package_cubin(&cubin, package, i, err));
    if (!cli->json) {
        print_package(package, plan, cli->arena);
        return SN_OK;
    }
    root = cJSON_Duplicate(package->doc->root, true);
    cJSON_AddItemReferenceToObject(root, "plan", doc->root);
    sn_cli_print_json(root);
    return SN_OK;
}

const sn_verb sn_verb_inspect = {
    "inspect", "FILE", 1, 1, "describe a package, and check its checksums", .run = run};
