#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "builders/compiler/chip.h"
#include "builders/kinds/graph.h"
#include "builders/plan.h"
#include "builders/prebuilt.h"
#include "cache/hub.h"
#include "cache/url.h"
#include "cli/progress.h"
#include "cli/session.h"
#include "manifests/init/draft.h"
#include "runtime/base/path.h"
#include "runtime/device/card.h"
#include "runtime/package/shards.h"

static sn_status read_repo(sn_init *init, sn_init_model *model, sn_build *build, const char *url,
                           sn_error *err)
{
    sn_hub_snapshot snapshot;
    sn_words names = {0};
    sn_hub_place place;

    SN_TRY(sn_hub_parse(&place, init->arena, url, err));
    SN_TRY(sn_hub_list(&snapshot, init->arena, build->net, url, err));
    for (size_t i = 0; i < snapshot.count; i++)
        sn_words_add(&names, init->arena, snapshot.files[i].path);
    model->name = sn_path_name(place.repo);
    model->files = sn_words_has(names, SN_INIT_PIPELINE) ? names : (sn_words){0};
    model->config = sn_url_join(init->arena, snapshot.url,
                                model->files.count ? SN_INIT_PIPELINE : "config.json");
    if (!model->files.count) {
        SN_TRY(sn_shards_choose(&model->weights, names, url, err));
        model->weights = sn_url_join(init->arena, snapshot.url, model->weights);
    }
    return sn_build_config(&init->config, build, model->config, "", err);
}

/* Links are not followed: a snapshot in the Hub's cache is made of them. */
static const char *from_manifest(const sn_cli *cli, const char *here, const char *path)
{
    const char *folder = sn_path_normalise(
        cli->arena, sn_path_join(cli->arena, here, sn_path_folder(cli->arena, cli->manifest)));
    const char *whole = sn_path_normalise(cli->arena, sn_path_join(cli->arena, here, path));

    return *path == '/' && !sn_path_is_under(whole, folder)
               ? whole
               : sn_path_relative(cli->arena, folder, whole);
}

static sn_words list_parts(sn_arena *arena, const char *folder)
{
    FTS *walk = fts_open((char *[]){(char *)folder, NULL}, FTS_LOGICAL | FTS_NOSTAT, NULL);
    sn_words files = {0};

    sn_words_add(&files, arena, SN_INIT_PIPELINE);
    for (FTSENT *entry; walk && (entry = fts_read(walk));)
        if (entry->fts_level == 2) {
            sn_words_add(&files, arena,
                         sn_path_join(arena, entry->fts_parent->fts_name, entry->fts_name));
            fts_set(walk, entry, FTS_SKIP);
        }
    if (walk)
        fts_close(walk);
    return files;
}

static sn_status read_local(sn_init *init, sn_init_model *model, const sn_cli *cli,
                            const char *source, sn_error *err)
{
    char *here = SN_NEW(cli->arena, char, PATH_MAX);
    const char *config = source, *folder;
    sn_words files = {0};
    struct stat info;

    if (stat(source, &info) || !getcwd(here, PATH_MAX))
        return sn_fail_errno(err, "cannot read %s (a model on the Hub is hf://ORG/NAME)", source);
    if (S_ISDIR(info.st_mode) &&
        access(config = sn_path_join(cli->arena, source, SN_INIT_PIPELINE), F_OK))
        config = sn_path_join(cli->arena, source, "config.json");
    folder = sn_path_folder(cli->arena, config);
    SN_TRY(sn_json_load(&init->config, cli->arena, config, err));
    if (sn_init_is_shortfin(init->config))
        return SN_OK;
    model->name =
        sn_path_name(sn_path_normalise(cli->arena, sn_path_join(cli->arena, here, folder)));
    model->config = from_manifest(cli, here, config);
    if (!strcmp(sn_path_name(config), SN_INIT_PIPELINE)) {
        model->files = list_parts(cli->arena, folder);
        return SN_OK;
    }
    if (sn_shards_list(&files, cli->arena, folder, err) && files.count)
        return err->status;
    if (files.count)
        model->weights = from_manifest(cli, here, files.items[0]);
    else if (!cli->splat)
        sn_progress_note("sn-build: %s, so the manifest names no weights; --splat gives stand-ins",
                         err->message);
    return SN_OK;
}

static const char *iree_version(sn_arena *arena)
{
    static const char words[] = "compiler version ";
    sn_process probe = {{(const char *[]){"iree-compile", "--version", NULL}, 2}};
    const char *version = sn_process_run(&probe, arena, NULL) ? NULL : strstr(probe.output, words);

    return version ? sn_arena_printf(arena, "%.*s", (int)strcspn(version + sizeof words - 1, " \n"),
                                     version + sizeof words - 1)
                   : NULL;
}

static bool spot_hip(void *found, const char *line)
{
    *(bool *)found |= strstr(line, "--iree-hip-target=") != NULL;
    return true;
}

static sn_status draft_sdxl(const cJSON **out, const sn_init *init, const sn_cli *cli,
                            sn_error *err)
{
    sn_init_sdxl options = {sn_cli_value(cli, "bucket"), NULL, iree_version(cli->arena)};
    sn_buf flags = {0};
    cJSON *root = NULL, *model;
    sn_status st = sn_cli_flag(cli, "flagfile")
                       ? sn_file_read(&flags, sn_cli_value(cli, "flagfile"), err)
                       : SN_OK;

    options.flags = flags.data;
    if (options.compiler)
        sn_process_run(&(sn_process){{(const char *[]){"iree-compile", "--help", NULL}, 2},
                                     .line = spot_hip,
                                     .user = &options.hip},
                       cli->arena, NULL);
    if (!st && flags.size && memchr(flags.data, '\0', flags.size))
        st = sn_fail(err, SN_ERR_INVALID, "the flag file is not UTF-8 text");
    if (!st)
        st = sn_init_shortfin(&root, init, &options);
    sn_buf_free(&flags);
    cJSON_ArrayForEach (model, sn_json_get(root, "models"))
        cJSON_AddStringToObject((cJSON *)sn_json_get(model, "prebuilt"), "digest",
                                sn_prebuilt_digest(cli->arena, sn_json_get(model, "command")).hex);
    *out = root;
    return st;
}

/* A list stands on one line, and so does an object inside one. */
static void format(sn_buf *out, sn_arena *arena, const cJSON *node, int indent)
{
    bool object = cJSON_IsObject(node), lines = object && indent >= 0;

    if (!node->child) {
        sn_buf_printf(out, "%s", sn_json_print(arena, node, false));
        return;
    }
    sn_buf_printf(out, object ? "{" : "[");
    for (const cJSON *child = node->child; child; child = child->next) {
        sn_buf_printf(out, "%s%*s",
                      lines                  ? "\n"
                      : child == node->child ? ""
                                             : " ",
                      lines ? indent + 2 : 0, "");
        if (object)
            sn_buf_printf(
                out, "%s: ",
                sn_json_print(arena, &(cJSON){.type = cJSON_String, .valuestring = child->string},
                              false));
        format(out, arena, child, lines ? indent + 2 : -1);
        sn_buf_printf(out, "%s", child->next ? "," : "");
    }
    sn_buf_printf(out, "%s%*s%s", lines ? "\n" : "", lines ? indent : 0, "", object ? "}" : "]");
}

/* It is loaded and planned under another name first, so what is refused leaves nothing behind. */
static sn_status write_manifest(sn_cli *cli, sn_build *build, const cJSON *root, sn_error *err)
{
    const char *draft = sn_arena_printf(cli->arena, "%s.new", cli->manifest);
    sn_buf text = {0};
    sn_status st;

    format(&text, cli->arena, root, 0);
    sn_buf_printf(&text, "\n");
    build->options.manifest = draft;
    if (!(st = sn_file_write(draft, &(sn_span){text.data, text.size}, 1, err)) &&
        !(st = sn_cli_refuse(cli, sn_build_select(build, err))))
        st = sn_cli_refuse(cli, sn_build_plan(build, err));
    if (!st && cli->dry_run)
        fputs(text.data, stdout);
    else if (!st && !(st = sn_rename(draft, cli->manifest, err)))
        sn_cli_print_file(cli, cli->manifest, "now declares", build->item_count);
    unlink(draft);
    sn_buf_free(&text);
    return st;
}

static sn_status run(sn_cli *cli, sn_error *err)
{
    sn_init init = {cli->arena, NULL, cli->filter, err, cli->splat};
    const char *source = cli->operands.items[0];
    sn_init_model model = {0};
    sn_build_options options;
    const cJSON *root;
    sn_build *build;
    sn_card card;

    if (!access(cli->manifest, F_OK) && !sn_cli_flag(cli, "force") && !cli->dry_run)
        return sn_fail_usage(
            cli, err, "%s is there already; give --force to replace it, or another name with -f",
            cli->manifest);
    SN_TRY(sn_session_options(&options, cli, SN_MODE_BUILD, err));
    options.filter = (sn_filter){0};
    options.unpinned = true;
    options.splat = false;
    SN_TRY(sn_session_open(&build, cli, &options, err));
    SN_TRY(sn_url_has_scheme(source, SN_HUB_SCHEME)
               ? read_repo(&init, &model, build, source, err)
               : sn_cli_refuse(cli, read_local(&init, &model, cli, source, err)));
    model.target = sn_card_query(&card, 0, NULL) ? NULL : sn_chip_best(card.capability);
    for (size_t i = 0; model.target && i < init.matrix.archs.count; i++)
        if (!strcmp(init.matrix.archs.items[i], "native"))
            init.matrix.archs.items[i] = model.target;
    SN_TRY(sn_cli_refuse(cli, sn_init_is_shortfin(init.config) ? draft_sdxl(&root, &init, cli, err)
                              : model.files.count ? sn_init_diffusers(&root, &init, &model)
                                                  : sn_init_transformer(&root, &init, &model)));
    return write_manifest(cli, build, root, err);
}

const sn_verb sn_verb_init = {
    "init",
    "SOURCE",
    1,
    1,
    "write a manifest for a model",
    "SOURCE is hf://ORG/NAME, a folder that transformers or diffusers saved, or a shortfin SDXL "
    "config.\n"
    "--arch and --axis set the matrix, and take lists with commas. --model names the model, or of "
    "SDXL\nchooses parts.",
    (const sn_option[]){{"force", NULL, "replace a manifest that is there"},
                        {"bucket", "URL", "for SDXL: where its MLIR, modules and weights are"},
                        {"flagfile", "FILE",
                         "for SDXL: compiler flags, under the headings all, clip, unet and so on"},
                        {0}},
    run,
};
