#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "runtime/base/suggest.h"

enum { MOST_JOBS = 4096, MOST_SHARDS = 100000 };

struct sn_given_option {
    const char *name, *value;
};

const sn_option sn_common_options[] = {
    {"file", "FILE", "the manifest (sn-build.json)", 'f'},
    {"directory", "DIR", "change to this folder first", 'C'},
    {"jobs", "N", "compile N things at once (what CPUs and memory allow)", 'j'},
    {"keep-going", NULL, "after a failure, go on and place what succeeds", 'k'},
    {"dry-run", NULL, "say what would be done, and change nothing", 'n'},
    {"out", "DIR", "the output folder (sn-out)"},
    {"cache", "DIR", "the store ($SN_CACHE, else sn-build in the XDG cache folder)"},
    {"model", "NAME", "only this model or group; may be repeated"},
    {"arch", "ARCH", "only this target, or `native` for this card's best"},
    {"axis", "NAME=VALUE", "only this value of an axis; may be repeated"},
    {"shard", "I/N", "only part I of N, counting from 1"},
    {"remote", "URL", "a remote store to try before the manifest's"},
    {"locked", NULL, "take exactly what the lock file pins"},
    {"offline", NULL, "open no connection"},
    {"splat", NULL, "use stand-in weights"},
    {"json", NULL, "print the result as JSON"},
    {"help", NULL, "print help, for the verb if one is given", 'h'},
    {"version", NULL, "print the version"},
    {0},
};

sn_words sn_cli_values(const sn_cli *cli, const char *name)
{
    sn_words values = {0};

    for (size_t i = 0; i < cli->given_count; i++)
        if (!strcmp(cli->given[i].name, name))
            sn_words_add(&values, cli->arena, cli->given[i].value);
    return values;
}

const char *sn_cli_value(const sn_cli *cli, const char *name)
{
    sn_words values = sn_cli_values(cli, name);

    return values.count ? values.items[values.count - 1] : NULL;
}

bool sn_cli_flag(const sn_cli *cli, const char *name)
{
    return sn_cli_value(cli, name) != NULL;
}

sn_status sn_cli_int(int64_t *out, sn_cli *cli, const char *name, int64_t min, int64_t max,
                     sn_error *err)
{
    const char *text = sn_cli_value(cli, name);
    long long value;
    char *end;

    if (!text)
        return SN_OK;
    errno = 0;
    value = strtoll(text, &end, 10);
    if (errno || *end || value < min || value > max)
        return sn_fail_usage(cli, err, "--%s takes a whole number from %lld to %lld, not \"%s\"",
                             name, (long long)min, (long long)max, text);
    *out = value;
    return SN_OK;
}

/* `name` is a long name, or else one letter. */
static sn_status find_option(const sn_option **out, const sn_cli *cli, const char *name,
                             bool is_long, sn_error *err)
{
    const sn_option *tables[] = {cli->verb->options, sn_common_options};
    sn_words known = {0};

    for (size_t i = 0; i < SN_COUNT(tables); i++)
        for (*out = tables[i]; *out && (*out)->name; ++*out) {
            if (is_long ? !strcmp((*out)->name, name) : (*out)->letter == *name)
                return SN_OK;
            sn_words_add(&known, cli->arena, (*out)->name);
        }
    sn_error_set(err, SN_ERR_INVALID, "%s has no option %s%s", cli->verb->name,
                 is_long ? "--" : "-", name);
    sn_error_suggest(err, name, known.items);
    return SN_ERR_INVALID;
}

/* Records an option, whose value is `attached` or else the next argument. */
static sn_status give(sn_cli *cli, const sn_option *option, const char *attached, char ***next,
                      sn_error *err)
{
    const char *value = attached;

    if (!option->value && attached)
        return sn_fail(err, SN_ERR_INVALID, "--%s takes no value", option->name);
    if (option->value && !attached && **next)
        value = *(*next)++;
    if (option->value && (!value || !*value))
        return sn_fail(err, SN_ERR_INVALID, "--%s needs a value, %s", option->name, option->value);
    *SN_PUSH(cli->arena, cli->given, cli->given_count) =
        (struct sn_given_option){option->name, value ? value : ""};
    return SN_OK;
}

static sn_status parse_option(sn_cli *cli, const char *arg, char ***next, sn_error *err)
{
    const sn_option *option;

    if (arg[1] == '-') {
        int length = (int)strcspn(arg += 2, "=");

        SN_TRY(
            find_option(&option, cli, sn_arena_printf(cli->arena, "%.*s", length, arg), true, err));
        return give(cli, option, arg[length] ? arg + length + 1 : NULL, next, err);
    }
    while (*++arg) {
        SN_TRY(find_option(&option, cli, (char[]){*arg, 0}, false, err));
        if (option->value)
            return give(cli, option, arg[1] ? arg + 1 : NULL, next, err);
        SN_TRY(give(cli, option, NULL, next, err));
    }
    return SN_OK;
}

static const sn_verb *find_verb(const char *name)
{
    const sn_verb *const *verb = sn_verbs;

    while (*verb && strcmp((*verb)->name, name) != 0)
        verb++;
    return *verb;
}

static sn_status parse_shard(sn_filter *filter, const char *text, sn_error *err)
{
    char *end;
    long index = strtol(text, &end, 10), count = *end == '/' ? strtol(end + 1, &end, 10) : 0;

    if (*end || index < 1 || index > count || count > MOST_SHARDS)
        return sn_fail(err, SN_ERR_INVALID, "--shard takes I/N with I from 1 to N, not \"%s\"",
                       text);
    filter->shard = (size_t)index;
    filter->shard_count = (size_t)count;
    return SN_OK;
}

static sn_status read_common(sn_cli *cli, sn_error *err)
{
    sn_words folders = sn_cli_values(cli, "directory");
    const char *shard = sn_cli_value(cli, "shard");
    int64_t jobs = 0;

    cli->manifest = sn_cli_flag(cli, "file") ? sn_cli_value(cli, "file") : "sn-build.json";
    cli->out = sn_cli_flag(cli, "out") ? sn_cli_value(cli, "out") : "sn-out";
    cli->cache = sn_cli_value(cli, "cache");
    cli->filter.models = sn_cli_values(cli, "model");
    cli->filter.archs = sn_cli_values(cli, "arch");
    cli->filter.axes = sn_cli_values(cli, "axis");
    cli->remotes = sn_cli_values(cli, "remote");
    cli->keep_going = sn_cli_flag(cli, "keep-going");
    cli->dry_run = sn_cli_flag(cli, "dry-run");
    cli->locked = sn_cli_flag(cli, "locked");
    cli->offline = sn_cli_flag(cli, "offline");
    cli->splat = sn_cli_flag(cli, "splat");
    cli->json = sn_cli_flag(cli, "json");
    SN_TRY(sn_cli_int(&jobs, cli, "jobs", 1, MOST_JOBS, err));
    cli->jobs = (int)jobs;
    for (size_t i = 0; i < cli->filter.axes.count; i++) {
        const char *axis = cli->filter.axes.items[i], *equals = strchr(axis, '=');

        if (!equals || equals == axis || !equals[1])
            return sn_fail(err, SN_ERR_INVALID, "--axis takes NAME=VALUE, not \"%s\"", axis);
    }
    for (size_t i = 0; i < folders.count; i++)
        if (chdir(folders.items[i]))
            return sn_fail_errno(err, "cannot change to %s", folders.items[i]);
    return shard ? parse_shard(&cli->filter, shard, err) : SN_OK;
}

sn_status sn_cli_parse(sn_cli *cli, int argc, char **argv, sn_error *err)
{
    bool only_operands = false;

    cli->verb = find_verb("build");
    for (char **next = argv + (argc > 0); *next;) {
        const char *arg = *next++;

        if (!only_operands && !strcmp(arg, "--")) {
            only_operands = true;
        } else if (!only_operands && arg[0] == '-' && arg[1]) {
            SN_TRY(parse_option(cli, arg, &next, err));
        } else if (!only_operands && !cli->verb_named && !cli->operands.count && find_verb(arg)) {
            cli->verb = find_verb(arg);
            cli->verb_named = true;
        } else {
            sn_words_add(&cli->operands, cli->arena, arg);
        }
    }
    return read_common(cli, err);
}
