/* The man page, in roff, from the tables that the help is printed from. */
#include <stdio.h>

#include "cli/cli.h"

/* One line of text, in which nothing is taken for a request or an escape. */
static void print_text(const char *text)
{
    fputs("\\&", stdout);
    for (; *text; text++)
        if (*text == '-')
            fputs("\\-", stdout);
        else if (*text == '\\')
            fputs("\\e", stdout);
        else
            putchar(*text == '\n' ? ' ' : *text);
    putchar('\n');
}

static void print_options(sn_arena *arena, const sn_option *option)
{
    for (; option && option->name; option++) {
        fputs(".TP\n.B ", stdout);
        print_text(
            sn_arena_printf(arena, "%s--%s %s",
                            option->letter ? sn_arena_printf(arena, "-%c, ", option->letter) : "",
                            option->name, option->value ? option->value : ""));
        print_text(option->help);
    }
}

static void print_verb(sn_arena *arena, const sn_verb *verb)
{
    fputs(".SS ", stdout);
    print_text(sn_arena_printf(arena, "%s %s", verb->name, verb->operands ? verb->operands : ""));
    print_text(verb->summary);
    if (verb->help) {
        puts(".PP");
        print_text(verb->help);
    }
    print_options(arena, verb->options);
}

static sn_status run(sn_cli *cli, sn_error *err)
{
    (void)err;
    puts(".TH SN-BUILD 1 \"\" \"sn-build " SN_VERSION "\"\n.SH NAME\n"
         "sn-build \\- make for GPU models\n.SH SYNOPSIS");
    print_text(SN_CLI_USAGE);
    puts(".SH DESCRIPTION");
    print_text(SN_CLI_PURPOSE " The default verb is build.");
    puts(".SH VERBS");
    for (const sn_verb *const *verb = sn_cli_listed_verbs(cli->arena); *verb; verb++)
        print_verb(cli->arena, *verb);
    puts(".SH COMMON OPTIONS");
    print_options(cli->arena, sn_common_options);
    puts(".SH EXIT STATUS\n0 for success, 1 for a failed action, 2 for a bad command line or "
         "manifest.\n.SH SEE ALSO\nThe manual, in\n.IR share/doc/sn-build .");
    return SN_OK;
}

const sn_verb sn_verb_man = {"man", .run = run};
