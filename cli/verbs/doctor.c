#include <stdio.h>

#include "builders/compiler/chip.h"
#include "builders/limits.h"
#include "builders/nvrtc.h"
#include "cache/archive.h"
#include "cache/curl.h"
#include "cache/upkeep.h"
#include "cli/cli.h"
#include "cli/progress.h"
#include "runtime/device/card.h"
#include "runtime/graph/blas.h"

static void SN_PRINTF(4, 5)
    add(cJSON *report, sn_arena *arena, const char *subject, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    cJSON_AddStringToObject(report, subject, sn_arena_vprintf(arena, format, args));
    va_end(args);
}

static void add_cards(cJSON *report, sn_arena *arena)
{
    sn_error why;
    sn_card card;
    int count;

    if (sn_card_count(&count, &why) || sn_card_query(&card, 0, &why)) {
        add(report, arena, "driver", "%s; building needs none, and `run` takes the CPU",
            why.message);
        return;
    }
    add(report, arena, "driver", "for CUDA %d.%d", card.driver / 1000, card.driver % 1000 / 10);
    for (int i = 0; i < count && !sn_card_query(&card, i, NULL); i++)
        add(report, arena, sn_arena_printf(arena, "card %d", i),
            "%s, sm_%d, %d multiprocessors, %s; its best target for graphs is %s", card.name,
            card.capability, card.sms, sn_format_bytes((double)card.memory).text,
            sn_chip_best(card.capability) ? sn_chip_best(card.capability) : "none");
}

static void add_libraries(cJSON *report, sn_arena *arena)
{
    sn_net *net = sn_net_new(arena, &(sn_net_options){0});
    const char *nvcc = sn_nvcc_find(arena);
    const sn_nvrtc_info *nvrtc;
    float one = 1, product;
    sn_matrix tiny = {&one, 1, 1, 1};
    sn_error why;
    CURLM *multi;

    if (sn_nvrtc_load(&nvrtc, &why))
        add(report, arena, "nvrtc", "%s", why.message);
    else
        add(report, arena, "nvrtc", "%d.%d, %s; toolkit headers: %s", nvrtc->major, nvrtc->minor,
            nvrtc->path, nvrtc->include ? nvrtc->include : "none");
    add(report, arena, "nvcc", "%s",
        nvcc ? nvcc : "none; only a source with \"compiler\": \"nvcc\" needs it");
    add(report, arena, "openblas", "%s",
        sn_blas_multiply((sn_matrix){&product, 1, 1, 1}, tiny, tiny, false, 1, &why) ? why.message
                                                                                     : "found");
    add(report, arena, "libarchive", "%s", sn_archive_load(arena, &why) ? why.message : "found");
    add(report, arena, "libcurl", "%s",
        sn_curl_take(&multi, net, &why) ? why.message : (sn_curl_give_back(net, multi), "found"));
}

static sn_status run(sn_cli *cli, sn_error *err)
{
    sn_host_limits limits = sn_limits_read("");
    cJSON *report = cJSON_CreateObject();
    sn_store *store;
    sn_tally tally;

    add(report, cli->arena, "sn-build", SN_VERSION);
    add(report, cli->arena, "host", "%g CPUs and %s, so %d jobs", limits.cpus,
        sn_format_bytes((double)limits.memory).text, sn_limits_jobs(limits));
    add_libraries(report, cli->arena);
    add_cards(report, cli->arena);
    if (sn_store_open(&store, cli->arena, cli->cache, true, err)) {
        add(report, cli->arena, "cache", "%s", err->message);
    } else {
        tally = sn_store_tally(store);
        add(report, cli->arena, "cache", "%s, %zu objects, %s", sn_store_root(store), tally.objects,
            sn_format_bytes((double)tally.bytes).text);
    }
    for (const cJSON *line = report->child; !cli->json && line; line = line->next)
        printf("%-11s %s\n", line->string, line->valuestring);
    if (cli->json)
        sn_cli_print_json(report);
    else
        cJSON_Delete(report);
    return SN_OK;
}

const sn_verb sn_verb_doctor = {
    "doctor", NULL, 0, 0, "report the toolkit, the driver, the cards and the cache", .run = run};
