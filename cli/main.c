#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/progress.h"
#include "runtime/base/clock.h"
#include "runtime/base/suggest.h"

enum { EXIT_REFUSED = 2 };

static void out_of_memory(void)
{
    fputs("sn-build: out of memory\n", stderr);
    _exit(EXIT_FAILURE);
}

static void *allocate(size_t size)
{
    return sn_realloc(NULL, size);
}

static sn_status dispatch(sn_cli *cli, sn_error *err)
{
    const sn_verb *verb = cli->verb;

    if (sn_cli_flag(cli, "help"))
        sn_cli_print_help(cli->arena, cli->verb_named ? verb : NULL);
    else if (sn_cli_flag(cli, "version"))
        puts("sn-build " SN_VERSION);
    else if (cli->operands.count < verb->min_operands || cli->operands.count > verb->max_operands)
        return sn_fail_usage(cli, err, "usage: sn-build %s [OPTIONS] %s", verb->name,
                             verb->operands ? verb->operands : "");
    else
        return verb->run(cli, err);
    return SN_OK;
}

/* A first word that is no verb was taken for a stem. */
static void suggest_verb(const sn_cli *cli, sn_error *err)
{
    const char *word = cli->operands.items[0];
    sn_words names = {0};

    if (strcmp(word, cli->unmatched) != 0 || strpbrk(word, "*_"))
        return;
    for (const sn_verb *const *verb = sn_cli_listed_verbs(cli->arena); *verb; verb++)
        sn_words_add(&names, cli->arena, (*verb)->name);
    sn_error_append(err, ". Nor is it a verb");
    sn_error_suggest(err, word, names.items);
}

int main(int argc, char **argv)
{
    sn_arena arena = {0};
    sn_cli cli = {.arena = &arena, .start = sn_clock()};
    sn_error err = {0};
    sn_status st;

    sn_set_memory_handler(out_of_memory);
    cJSON_InitHooks(&(cJSON_Hooks){allocate, free});
    if (!(st = sn_cli_refuse(&cli, sn_cli_parse(&cli, argc, argv, &err))))
        st = dispatch(&cli, &err);
    if (cli.unmatched && !cli.verb_named)
        suggest_verb(&cli, &err);
    if ((fflush(stdout) || ferror(stdout)) && !st)
        st = sn_fail_errno(&err, "cannot write the result");
    if (st && *err.message)
        sn_progress_note("sn-build: %s", err.message);
    sn_arena_free(&arena);
    return !st ? EXIT_SUCCESS : cli.refused ? EXIT_REFUSED : EXIT_FAILURE;
}
