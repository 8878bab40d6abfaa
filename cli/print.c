#include <stdio.h>

#include "cli/cli.h"
#include "cli/progress.h"

void sn_cli_print_json(cJSON *tree)
{
    char *text = cJSON_Print(tree);

    puts(text);
    cJSON_free(text);
    cJSON_Delete(tree);
}

void sn_cli_print_file(const sn_cli *cli, const char *path, const char *verb, size_t count)
{
    cJSON *root;

    sn_progress_note("%s %s %zu artifact%s", path, verb, count, count == 1 ? "" : "s");
    if (!cli->json)
        return;
    cJSON_AddStringToObject(root = cJSON_CreateObject(), "path", path);
    cJSON_AddNumberToObject(root, "count", (double)count);
    sn_cli_print_json(root);
}

static void print_options(const char *title, const sn_option *option)
{
    enum { COLUMN = 28 };

    printf("\n%s:\n", title);
    for (; option->name; option++) {
        int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

        width += printf("--%s %s", option->name, option->value ? option->value : "");
        printf("%*s%s\n", width < COLUMN ? COLUMN - width : 1, "", option->help);
    }
}

const sn_verb *const *sn_cli_listed_verbs(sn_arena *arena)
{
    const sn_verb **listed = NULL;
    size_t count = 0;

    for (const sn_verb *const *verb = sn_verbs; *verb; verb++)
        if ((*verb)->summary)
            *SN_PUSH(arena, listed, count) = *verb;
    SN_PUSH(arena, listed, count);
    return listed;
}

void sn_cli_print_help(sn_arena *arena, const sn_verb *verb)
{
    if (verb) {
        printf("Usage: sn-build %s [OPTIONS] %s\n\n%s\n", verb->name,
               verb->operands ? verb->operands : "", verb->summary ? verb->summary : "");
        if (verb->help)
            printf("\n%s\n", verb->help);
        if (verb->options)
            print_options("Options", verb->options);
    } else {
        puts("Usage: " SN_CLI_USAGE "\n\n" SN_CLI_PURPOSE "\n\nVerbs (the default is build):");
        for (const sn_verb *const *each = sn_cli_listed_verbs(arena); *each; each++)
            printf("  %-9s %s\n", (*each)->name, (*each)->summary);
    }
    print_options("Common options", sn_common_options);
}
