/* One compile in a process of its own: NVRTC's front end takes a lock, so threads would gain
 * nothing. */
#include <stdio.h>
#include <string.h>

#include "builders/nvrtc.h"
#include "cli/cli.h"
#include "runtime/base/clock.h"

enum { TARGET, SOURCE, CUBIN, HEADERS, OPTIONS };

static sn_status run(sn_cli *cli, sn_error *err)
{
    const char **words = cli->operands.items;
    sn_nvrtc_job job = {words[SOURCE],
                        NULL,
                        words[TARGET],
                        {words + OPTIONS, cli->operands.count - OPTIONS},
                        !strcmp(words[HEADERS], "toolkit")};
    sn_nvrtc_result result = {.log = ""};
    sn_buf source = {0};
    sn_status st = sn_file_read(&source, job.name, err);

    job.source = sn_buf_text(&source);
    if (!st)
        st = sn_nvrtc_compile(&result, cli->arena, &job, err);
    sn_buf_free(&source);
    fputs(result.log, stdout);
    if (st && *result.log)
        *err->message = '\0';
    SN_TRY(st);
    printf("took %.2f s in NVRTC\n", sn_clock() - cli->start);
    return sn_file_write(words[CUBIN], &result.cubin, 1, err);
}

const sn_verb sn_verb_nvrtc_worker = {
    "nvrtc-worker", "TARGET SOURCE CUBIN toolkit|bare [OPTION...]", OPTIONS, SIZE_MAX, .run = run};
