#include <string.h>
#include <unistd.h>

#include "cache/memo.h"
#include "cache/tree.h"
#include "cache/upkeep.h"
#include "cli/progress.h"
#include "cli/session.h"
#include "runtime/base/path.h"

typedef struct audit {
    sn_build *build;
    sn_map files; /* to "" if it is sound, or else to what is wrong */
    sn_words damage, stems;
} audit;

static bool is_sound(audit *a, const sn_index_file *file)
{
    sn_arena *arena = a->build->arena;
    const char *path = sn_path_join(arena, a->build->out, file->path),
               *fault = sn_map_get(&a->files, file->path);
    sn_object found;
    sn_error why;

    if (fault)
        return !*fault;
    if (sn_tree_measure(&found, a->build->store, path, &why))
        fault = sn_arena_strdup(arena, why.message);
    else if (strcmp(found.sha256.hex, file->sha256) != 0)
        fault = sn_arena_printf(arena, "%s is damaged: its SHA-256 is %s, and should be %s", path,
                                found.sha256.hex, file->sha256);
    if (fault)
        sn_words_add(&a->damage, arena, fault);
    *sn_map_slot(&a->files, arena, file->path) = (void *)(fault ? fault : "");
    return !fault;
}

static sn_status audit_folder(audit *a, sn_error *err)
{
    sn_index index;
    sn_status st = sn_index_load(&index, a->build->arena, a->build->out, err);

    for (const sn_index_entry *entry = index.entries; !st && entry < index.entries + index.count;
         entry++) {
        bool sound = is_sound(a, &entry->file);

        for (size_t i = 0; i < entry->weight_count; i++)
            sound &= is_sound(a, &entry->weights[i]);
        if (!sound)
            sn_words_add(&a->stems, a->build->arena, entry->stem);
    }
    return st == SN_ERR_NOT_FOUND ? SN_OK : st;
}

/* With no manifest, as on a pod, the lock file serves. */
static sn_status repair(const audit *a, sn_cli *cli, sn_build_options options, sn_error *err)
{
    sn_build *build;

    options.locked |= access(options.manifest, F_OK) != 0;
    options.mode = options.locked ? SN_MODE_FETCH : SN_MODE_BUILD;
    options.filter = (sn_filter){.stems = a->stems};
    options.unstamped = true;
    SN_TRY(sn_session_plan(&build, cli, &options, err));
    sn_memo_distrust(sn_store_memo(build->store));
    SN_TRY(sn_build_run(build, err));
    return sn_build_place(build, err);
}

static sn_status run(sn_cli *cli, sn_error *err)
{
    sn_build_options options;
    sn_tally checked;
    sn_status st = SN_OK;
    audit a = {0};
    cJSON *root;

    SN_TRY(sn_session_options(&options, cli, SN_MODE_BUILD, err));
    SN_TRY(sn_session_open(&a.build, cli, &options, err));
    SN_TRY(sn_store_audit(&checked, &a.damage, cli->arena, a.build->store, a.build->options.jobs,
                          err));
    SN_TRY(audit_folder(&a, err));
    for (size_t i = 0; i < a.damage.count; i++)
        sn_progress_note("sn-build: %s", a.damage.items[i]);
    if (cli->dry_run && a.damage.count)
        st = sn_fail(err, SN_ERR_CORRUPT,
                     "there is damage; run `sn-build verify` without -n to repair it");
    else if (a.stems.count && (st = repair(&a, cli, options, err)))
        sn_error_prefix(err, "the output folder cannot be repaired");
    cli->refused = false;
    sn_progress_note("checked %zu objects of the store (%s) and %zu files of %s: %s",
                     checked.objects, sn_format_bytes((double)checked.bytes).text, a.files.count,
                     cli->out,
                     !a.damage.count ? "all are sound"
                     : st            ? "some are damaged"
                                     : "the damage is repaired");
    if (cli->json) {
        cJSON_AddNumberToObject(root = cJSON_CreateObject(), "checked",
                                (double)(checked.objects + a.files.count));
        cJSON_AddNumberToObject(root, "damaged", (double)a.damage.count);
        sn_cli_print_json(root);
    }
    return st;
}

const sn_verb sn_verb_verify = {
    "verify",
    NULL,
    0,
    0,
    "hash the store and the output folder again, and repair what is damaged",
    "With -n it only reports, and fails if anything is damaged.",
    .run = run,
};
