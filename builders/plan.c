#include "builders/plan.h"

#include "builders/builder.h"
#include "builders/checkpoint.h"
#include "builders/lock.h"
#include "manifests/load.h"

sn_status sn_build_select(sn_build *build, sn_error *err)
{
    const sn_manifest *manifest;
    bool graphs = false;

    SN_TRY(sn_manifest_load(&manifest, build->arena, build->options.manifest, sn_model_kinds, err));
    build->manifest = manifest;
    build->name = manifest->name;
    build->version = manifest->version;
    for (size_t i = 0; i < manifest->remotes.count; i++)
        if (sn_remotes_add(&build->remotes, build->arena, manifest->remotes.items[i],
                           manifest->folder, err)) {
            sn_json_blame(err, manifest->doc, sn_json_get(manifest->doc->root, "remotes"));
            return SN_ERR_INVALID;
        }
    for (size_t i = 0; i < manifest->model_count; i++)
        graphs |= manifest->models[i].kind->packages;
    if (build->options.splat && !graphs)
        return sn_fail(err, SN_ERR_INVALID,
                       "--splat stands in for a graph's weights, and there is no graph; for SDXL, "
                       "give it to init");
    return sn_build_choose(build, manifest->artifacts, manifest->artifact_count, err);
}

static sn_status plan_item(sn_build *build, sn_item *item, sn_arena *scratch, sn_error *err)
{
    sn_task task = sn_task_make(build, item, scratch);

    if (*item->recipe.hex)
        return SN_OK;
    for (size_t i = 0; i < item->artifact->need_count; i++)
        SN_TRY(plan_item(build, sn_build_item(build, item->artifact->needs[i]), scratch, err));
    if (item->artifact->model->kind->packages)
        item->weights = sn_checkpoint_find(build, sn_template_get(scratch, &task.scope, "weights"));
    return sn_task_recipe(&item->recipe, NULL, &task, err);
}

sn_status sn_build_plan(sn_build *build, sn_error *err)
{
    enum { ITEMS_AN_ARENA = 64 };
    sn_arena scratch = {0};
    sn_status st = SN_OK;

    for (size_t i = 0; !st && i < build->item_count; i++) {
        st = plan_item(build, &build->items[i], &scratch, err);
        if (i % ITEMS_AN_ARENA == 0)
            sn_arena_free(&scratch);
    }
    sn_arena_free(&scratch);
    return st || build->options.unpinned ? st : sn_lock_pin(build, err);
}
