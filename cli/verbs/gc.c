#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cache/upkeep.h"
#include "cli/progress.h"
#include "cli/session.h"

enum { DAY = 24 * 60 * 60, USUAL_DAYS = 30 };

typedef struct unit {
    const char *name;
    double size;
} unit;

static const unit sizes[] = {
    {"", 1},         {"b", 1},        {"k", 1e3},      {"kb", 1e3},     {"m", 1e6},
    {"mb", 1e6},     {"g", 1e9},      {"gb", 1e9},     {"t", 1e12},     {"tb", 1e12},
    {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40}, {0}};
static const unit ages[] = {{"s", 1}, {"m", 60}, {"h", 3600}, {"d", DAY}, {"w", 7 * DAY}, {0}};

static sn_status read_bound(int64_t *out, sn_cli *cli, const char *option, const unit *units,
                            const char *example, sn_error *err)
{
    const char *text = sn_cli_value(cli, option);
    char *end = NULL;
    double number = text ? strtod(text, &end) : 0;

    *out = -1;
    if (!text)
        return SN_OK;
    while (units->name && strcasecmp(units->name, end + strspn(end, " ")) != 0)
        units++;
    if (!units->name || !isdigit((unsigned char)*text))
        return sn_fail_usage(cli, err, "--%s takes a number and a unit, such as %s, not \"%s\"",
                             option, example, text);
    *out = (int64_t)fmin(number * units->size, 0x1p60);
    return SN_OK;
}

static sn_status run(sn_cli *cli, sn_error *err)
{
    sn_bounds bounds = {.dry_run = cli->dry_run};
    sn_build_options options;
    sn_tally removed, kept;
    sn_build *build;
    cJSON *root;

    SN_TRY(read_bound(&bounds.bytes, cli, "max-size", sizes, "500M or 20G", err));
    SN_TRY(read_bound(&bounds.seconds, cli, "max-age", ages, "12h or 30d", err));
    if (bounds.bytes < 0 && bounds.seconds < 0)
        bounds.seconds = USUAL_DAYS * DAY;
    SN_TRY(sn_session_options(&options, cli, SN_MODE_BUILD, err));
    SN_TRY(sn_session_open(&build, cli, &options, err));
    SN_TRY(sn_store_trim(&removed, &kept, build->store, bounds, err));
    sn_progress_note("%s %zu objects (%s); %zu stay (%s)",
                     cli->dry_run ? "would remove" : "removed", removed.objects,
                     sn_format_bytes((double)removed.bytes).text, kept.objects,
                     sn_format_bytes((double)kept.bytes).text);
    if (cli->json) {
        cJSON_AddNumberToObject(root = cJSON_CreateObject(), "removed_objects",
                                (double)removed.objects);
        cJSON_AddNumberToObject(root, "removed_bytes", (double)removed.bytes);
        cJSON_AddNumberToObject(root, "kept_objects", (double)kept.objects);
        cJSON_AddNumberToObject(root, "kept_bytes", (double)kept.bytes);
        sn_cli_print_json(root);
    }
    return SN_OK;
}

const sn_verb sn_verb_gc = {
    "gc",
    NULL,
    0,
    0,
    "trim the store by size or age",
    "With neither bound it removes what has gone unused for 30 days. Output folders are never "
    "touched,\nand builds may be running.",
    (const sn_option[]){
        {"max-size", "SIZE", "remove the least recently used until the rest fits: 500M, 20G"},
        {"max-age", "AGE", "remove what has gone unused for longer: 12h, 30d"},
        {0}},
    run,
};
