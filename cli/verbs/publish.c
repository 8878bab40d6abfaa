#include "builders/publish.h"

#include <stdio.h>

#include "cache/url.h"
#include "cli/progress.h"
#include "cli/session.h"

static void print_result(const sn_publication *publication, const sn_build *build,
                         const sn_cli *cli)
{
    cJSON *root = cJSON_CreateObject(), *list = cJSON_AddArrayToObject(root, "artifacts");

    for (size_t i = 0; i < build->item_count; i++) {
        const sn_item *item = &build->items[i];
        cJSON *node = sn_json_append(list);

        cJSON_AddStringToObject(node, "stem", item->artifact->stem);
        cJSON_AddStringToObject(node, "action",
                                publication->published[i]   ? "published"
                                : item->action == SN_FAILED ? "failed"
                                                            : "present");
        if (publication->published[i] && !cli->json)
            puts(item->artifact->stem);
    }
    cJSON_AddNumberToObject(root, "files", (double)publication->files);
    cJSON_AddNumberToObject(root, "bytes", (double)publication->bytes);
    if (cli->json)
        sn_cli_print_json(root);
    else
        cJSON_Delete(root);
    sn_progress_note("%s %zu of %zu artifacts to %s; uploaded %zu files, %s",
                     cli->dry_run ? "would publish" : "published", publication->count,
                     build->item_count, sn_url_redact(cli->arena, build->remotes.urls.items[0]),
                     publication->files, sn_format_bytes((double)publication->bytes).text);
}

static sn_status run(sn_cli *cli, sn_error *err)
{
    sn_publication publication = {sn_cli_flag(cli, "weights"), sn_cli_flag(cli, "replace")};
    sn_build_options options;
    sn_build *build;
    sn_status st;

    SN_TRY(sn_session_options(&options, cli, publication.replace ? SN_MODE_COMPILE : SN_MODE_BUILD,
                              err));
    options.unpinned = true;
    options.forced = publication.replace;
    if (cli->operands.count) {
        options.filter.stems = (sn_words){cli->operands.items + 1, cli->operands.count - 1};
        options.remotes = (sn_words){0};
        for (size_t i = 0; i <= cli->remotes.count; i++)
            sn_words_add(&options.remotes, cli->arena,
                         i ? cli->remotes.items[i - 1] : cli->operands.items[0]);
    }
    SN_TRY(sn_session_plan(&build, cli, &options, err));
    if (!build->remotes.urls.count)
        return sn_fail_usage(cli, err,
                             "the manifest has no remote; name one: sn-build publish URL");
    if (!(st = sn_publish(&publication, build, err)) || publication.count)
        print_result(&publication, build, cli);
    return st;
}

const sn_verb sn_verb_publish = {
    "publish",
    "[URL [STEM-GLOB...]]",
    0,
    SIZE_MAX,
    "build and upload what a remote lacks",
    "URL is a folder, or file://, http(s)://, s3:// or hf://. Without it, the first remote is "
    "meant.",
    (const sn_option[]){
        {"weights", NULL, "upload the weights too"},
        {"replace", NULL, "compile again, and put that in place of what the remote has"},
        {0}},
    run,
};
