/*
 * The command line. A verb is one file, cli/verbs/NAME.c, that defines `const sn_verb
 * sn_verb_NAME`; the build makes the table of verbs from that folder.
 */
#pragma once

#include <cjson/cJSON.h>

#include "manifests/filter.h"

#define SN_CLI_USAGE "sn-build [VERB] [OPTIONS] [STEM-GLOB...]"
#define SN_CLI_PURPOSE                                                                             \
    "Make for GPU models: keeps, fetches or compiles each artifact of a manifest."

typedef struct sn_option {
    const char *name;  /* without its dashes */
    const char *value; /* what the help calls its value; NULL for a flag */
    const char *help;
    char letter; /* of the short form, if it has one */
} sn_option;

typedef struct sn_cli {
    sn_arena *arena; /* lasts until the program ends */
    double start;    /* by sn_clock */
    const struct sn_verb *verb;
    bool verb_named; /* else it is the default, build */
    sn_words operands;

    /* The options that every verb takes, with their defaults filled in. -C has been applied. */
    const char *manifest, *out;
    const char *cache; /* NULL for the default store */
    int jobs;          /* 0 for as many as the machine allows */
    sn_filter filter;  /* --model, --arch, --axis and --shard; its stems are left empty */
    sn_words remotes;
    bool keep_going, dry_run, locked, offline, splat, json;

    struct sn_given_option *given;
    size_t given_count;
    bool refused;          /* the failure is the command line's or the manifest's: exit 2, not 1 */
    const char *unmatched; /* the operand that was refused as a stem, or NULL */
} sn_cli;

typedef struct sn_verb {
    const char *name;
    const char *operands; /* as the usage line shows them: "MODEL", "[STEM-GLOB...]" */
    size_t min_operands, max_operands;
    const char *summary; /* one line, for the list of verbs; NULL for one that only the tool runs */
    const char *help;    /* more for `VERB --help`; may be NULL */
    const sn_option *options; /* its own, ended by {0}; may be NULL */
    /* On failure the program prints the message, unless that is empty. */
    sn_status (*run)(sn_cli *cli, sn_error *err);
} sn_verb;

/* Ended by NULL. */
extern const sn_verb *const sn_verbs[];
/* Those of them that are for users, ended by NULL. */
const sn_verb *const *sn_cli_listed_verbs(sn_arena *arena);

/* Fills `cli`, which starts with only its arena, and changes folder for -C. */
sn_status sn_cli_parse(sn_cli *cli, int argc, char **argv, sn_error *err);

/* An option by its long name: whether it was given, its last value or NULL, and all its values. */
bool sn_cli_flag(const sn_cli *cli, const char *name);
const char *sn_cli_value(const sn_cli *cli, const char *name);
sn_words sn_cli_values(const sn_cli *cli, const char *name);
/* A whole number from `min` to `max`. Leaves `out` alone when the option was not given. */
sn_status sn_cli_int(int64_t *out, sn_cli *cli, const char *name, int64_t min, int64_t max,
                     sn_error *err);

/* Yields `status`, and if that is a failure has the program exit with 2. */
static inline sn_status sn_cli_refuse(sn_cli *cli, sn_status status)
{
    cli->refused |= status != SN_OK;
    return status;
}
#define sn_fail_usage(cli, err, ...)                                                               \
    sn_cli_refuse((cli), sn_fail((err), SN_ERR_INVALID, __VA_ARGS__))

/* Prints the tree on stdout, and deletes it. */
void sn_cli_print_json(cJSON *tree);
/* The result of a verb that makes one file: "PATH VERB COUNT artifacts", and any JSON. */
void sn_cli_print_file(const sn_cli *cli, const char *path, const char *verb, size_t count);
/* Prints the help of `verb`, or with NULL the program's. */
void sn_cli_print_help(sn_arena *arena, const sn_verb *verb);

/* Ended by {0}. */
extern const sn_option sn_common_options[];
