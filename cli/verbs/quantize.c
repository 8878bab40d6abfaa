#include <fnmatch.h>
#include <stdio.h>
#include <unistd.h>

#include "builders/limits.h"
#include "builders/quantize/encode.h"
#include "builders/quantize/quantize.h"
#include "cli/progress.h"
#include "cli/session.h"
#include "runtime/base/dtype.h"

static void report(const sn_cli *cli, const sn_quantizing *q)
{
    cJSON *root = cJSON_CreateObject(), *list = cJSON_AddArrayToObject(root, "tensors");
    double before = 0, after = 0;

    for (const sn_quantized *item = q->items; item < q->items + q->count; item++) {
        const char *name = item->from->tensor.name;
        const char *encoding = item->encoding ? sn_encoding_name(item->encoding)
                                              : sn_dtype_name(item->from->tensor.dtype);
        cJSON *entry = sn_json_append(list);

        before += (double)sn_stored_bytes(item->from), after += (double)item->bytes;
        cJSON_AddStringToObject(entry, "name", name);
        cJSON_AddStringToObject(entry, "encoding", encoding);
        cJSON_AddNumberToObject(entry, "bytes", (double)item->bytes);
        if (!cli->dry_run)
            cJSON_AddNumberToObject(entry, "error", item->error);
        if (item->encoding && !cli->json)
            printf("%-5s %6s  %s\n", encoding,
                   cli->dry_run ? "" : sn_arena_printf(cli->arena, "%.4f", item->error), name);
    }
    if (cli->json)
        sn_cli_print_json(root);
    else
        cJSON_Delete(root);
    fflush(stdout);
    sn_progress_note("%s became %s; \"quantized\": true in a model keeps it so on the card",
                     sn_format_bytes(before).text, sn_format_bytes(after).text);
}

static sn_status run(sn_cli *cli, sn_error *err)
{
    const char *name = sn_cli_flag(cli, "encoding") ? sn_cli_value(cli, "encoding") : "q8_2f";
    const char *path = cli->operands.items[1];
    sn_quantizing q = {sn_encoding_find(name), sn_cli_values(cli, "keep"),
                       sn_cli_values(cli, "skip")};

    if (!sn_encoding_is_written(q.encoding))
        return sn_fail_usage(cli, err, "--encoding takes q8row, q8_2f or q4tp, not \"%s\"", name);
    if (!fnmatch("*.gguf", path, 0))
        return sn_fail_usage(cli, err, "quantize writes safetensors, so its result cannot be %s",
                             path);
    /* It may be the source itself, whose bits could not be had back. */
    if (!access(path, F_OK))
        return sn_fail_usage(cli, err, "%s exists; remove it, or name another file", path);
    SN_TRY(sn_quantize_plan(&q, cli->arena, cli->operands.items[0], err));
    sn_session_catch_signals();
    if (!cli->dry_run)
        SN_TRY(sn_quantize_write(
            &q, cli->arena, path,
            (size_t)(cli->jobs ? cli->jobs : sn_limits_jobs(sn_limits_read(""))), err));
    report(cli, &q);
    return SN_OK;
}

const sn_verb sn_verb_quantize = {
    "quantize",
    "CHECKPOINT FILE",
    2,
    2,
    "write a checkpoint's matrices in 8 or 4 bits, as one safetensors file",
    "It prints each tensor's encoding and relative L2 error.",
    (const sn_option[]){
        {"encoding", "NAME", "q8_2f (the default), q8row or q4tp"},
        {"keep", "GLOB", "keep the tensors of these names at 8 bits"},
        {"skip", "GLOB", "leave the tensors of these names as they are"},
        {0},
    },
    run,
};
