#include <fnmatch.h>

#include "cache/pack.h"
#include "cli/session.h"
#include "runtime/base/path.h"

#define FOLDER "sn-out"

typedef struct bundle {
    sn_build *build;
    sn_member *members;
    size_t count;
} bundle;

static sn_status add(bundle *b, const char *file, const sn_object *object, sn_error *err)
{
    sn_arena *arena = b->build->arena;

    *SN_PUSH(arena, b->members, b->count) = (sn_member){sn_path_join(arena, FOLDER, file), *object};
    return sn_build_stock(b->build, arena, object, file, err);
}

static sn_status gather(bundle *b, sn_error *err)
{
    sn_build *build = b->build;
    sn_index index = sn_build_index(build, build->arena);
    const char *folder;
    sn_object object;

    for (size_t i = 0; i < build->item_count; i++)
        SN_TRY(add(b, build->items[i].artifact->file, &build->items[i].object, err));
    for (size_t i = 0; i < build->checkpoint_count; i++)
        for (size_t j = 0; j < build->checkpoints[i]->file_count; j++)
            SN_TRY(add(b, build->checkpoints[i]->files[j].file,
                       &build->checkpoints[i]->files[j].object, err));
    SN_TRY(sn_store_scratch(&folder, build->arena, build->store, err));
    SN_TRY(sn_path_make_parents(sn_path_join(build->arena, folder, ""), err));
    SN_TRY(sn_index_write(folder, &index, err));
    SN_TRY(sn_tree_take(&object, build->store, sn_path_join(build->arena, folder, SN_INDEX_FILE),
                        err));
    return add(b, SN_INDEX_FILE, &object, err);
}

static sn_status run(sn_cli *cli, sn_error *err)
{
    const char *path = cli->operands.items[0];
    sn_build_options options;
    bundle b = {0};

    if (fnmatch("*.zst", path, 0) != 0 && fnmatch("*.tzst", path, 0) != 0)
        return sn_fail_usage(cli, err, "bundle writes a .tar.zst, so its file cannot be %s", path);
    SN_TRY(sn_cli_refuse(cli, sn_pack_may_replace(cli->arena, path, FOLDER, err)));
    SN_TRY(sn_session_options(&options, cli, cli->locked ? SN_MODE_FETCH : SN_MODE_BUILD, err));
    options.filter.stems = (sn_words){cli->operands.items + 1, cli->operands.count - 1};
    SN_TRY(sn_session_plan(&b.build, cli, &options, err));
    if (cli->dry_run)
        return sn_session_run(b.build, cli, err);
    SN_TRY(sn_build_run(b.build, err));
    SN_TRY(gather(&b, err));
    SN_TRY(sn_pack(path, b.build->store, b.members, b.count, err));
    sn_cli_print_file(cli, path, "holds", b.build->item_count);
    return SN_OK;
}

const sn_verb sn_verb_bundle = {
    "bundle",
    "FILE [STEM-GLOB...]",
    1,
    SIZE_MAX,
    "pack artifacts and weights as a tar.zst, for a host with no network",
    "It unpacks to an output folder, sn-out. The same contents always give the same bytes.",
    .run = run,
};
