#include <stdio.h>
#include <stdlib.h>

#include "builders/tuner/heat.h"
#include "cli/cli.h"

static void say(const char *line)
{
    puts(line);
    fflush(stdout);
}

static sn_status run(sn_cli *cli, sn_error *err)
{
    const char **words = cli->operands.items;

    return sn_heat_work((int)strtol(words[0], NULL, 10), words[1],
                        (sn_words){words + 2, cli->operands.count - 2}, say, err);
}

const sn_verb sn_verb_tune_worker = {"tune-worker", "DEVICE FOLDER NUMBER...", 3, SIZE_MAX,
                                     .run = run};
