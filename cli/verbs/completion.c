/* Shell completions, from the tables that the help is printed from. */
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"

/* Text that stands between single quotes, with a backslash before each of `special`. */
static void print_quoted(const char *text, const char *special)
{
    for (; *text; text++)
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
}

static void print_bash_options(const sn_option *option)
{
    for (; option && option->name; option++)
        printf(" --%s", option->name);
}

/* Where no word matches, bash offers files. */
static void print_bash(const sn_verb *const *verbs)
{
    fputs("_sn_build() {\n    local word verb= verbs='", stdout);
    for (const sn_verb *const *verb = verbs; *verb; verb++)
        printf(" %s", (*verb)->name);
    fputs(" ' words='", stdout);
    print_bash_options(sn_common_options);
    puts("'\n    for word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do\n"
         "        [[ -z $verb && $verbs == *\" $word \"* ]] && verb=$word\n"
         "    done\n    case ${verb:-build} in");
    for (const sn_verb *const *verb = verbs; *verb; verb++) {
        printf("    %s) words+='", (*verb)->name);
        print_bash_options((*verb)->options);
        puts("' ;;");
    }
    puts("    esac\n    [[ $2 == -* ]] || words=\n"
         "    [[ $verb || $2 == -* ]] || words=$verbs\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n"
         "}\ncomplete -o default -F _sn_build sn-build");
}

static void print_zsh_options(const sn_option *option)
{
    for (; option && option->name; option++) {
        fputs(" '*'", stdout);
        if (option->letter)
            printf("{-%c,--%s}'[", option->letter, option->name);
        else
            printf("--%s'[", option->name);
        print_quoted(option->help, "[]\\");
        if (option->value)
            printf("]:%s:_files'", option->value);
        else
            fputs("]'", stdout);
    }
}

static void print_zsh(const sn_verb *const *verbs)
{
    fputs("#compdef sn-build\nlocal -a verbs specs\nlocal word verb\nverbs=(", stdout);
    for (const sn_verb *const *verb = verbs; *verb; verb++) {
        printf(" '%s:", (*verb)->name);
        print_quoted((*verb)->summary, "\\");
        putchar('\'');
    }
    fputs(")\nspecs=(", stdout);
    print_zsh_options(sn_common_options);
    puts(")\nfor word in ${words[2,CURRENT-1]}; do\n"
         "    [[ -z $verb && -n ${(M)verbs:#$word:*} ]] && verb=$word\n"
         "done\ncase ${verb:-build} in");
    for (const sn_verb *const *verb = verbs; *verb; verb++) {
        printf("%s) specs+=(", (*verb)->name);
        print_zsh_options((*verb)->options);
        puts(") ;;");
    }
    puts("esac\n_arguments -s $specs '1:verb:{_describe verb verbs}' '*:file:_files'");
}

static void print_fish_options(const char *condition, const sn_option *option)
{
    for (; option && option->name; option++) {
        printf("complete -c sn-build%s -l %s%s", condition, option->name,
               option->value ? " -r" : "");
        if (option->letter)
            printf(" -s %c", option->letter);
        fputs(" -d '", stdout);
        print_quoted(option->help, "\\");
        puts("'");
    }
}

static void print_fish(const sn_verb *const *verbs)
{
    print_fish_options("", sn_common_options);
    for (const sn_verb *const *verb = verbs; *verb; verb++) {
        char condition[128];

        printf("complete -c sn-build -n __fish_use_subcommand -f -a %s -d '", (*verb)->name);
        print_quoted((*verb)->summary, "\\");
        puts("'");
        snprintf(condition, sizeof condition, " -n '__fish_seen_subcommand_from %s%s'",
                 (*verb)->name, strcmp((*verb)->name, "build") ? "" : "; or __fish_use_subcommand");
        print_fish_options(condition, (*verb)->options);
    }
}

static sn_status run(sn_cli *cli, sn_error *err)
{
    const sn_verb *const *verbs = sn_cli_listed_verbs(cli->arena);
    const char *shell = *cli->operands.items;

    if (!strcmp(shell, "bash"))
        print_bash(verbs);
    else if (!strcmp(shell, "zsh"))
        print_zsh(verbs);
    else if (!strcmp(shell, "fish"))
        print_fish(verbs);
    else
        return sn_fail_usage(cli, err, "there are completions for bash, zsh and fish, not %s",
                             shell);
    return SN_OK;
}

const sn_verb sn_verb_completion = {"completion", "bash|zsh|fish", 1, 1, .run = run};
