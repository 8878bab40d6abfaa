#include "manifests/needs.h"

#include <string.h>

#include "runtime/base/map.h"
#include "runtime/base/suggest.h"

enum { UNSEEN = -1, OPEN = -2, DEEPEST = 1000 };

typedef struct linker {
    sn_manifest *manifest;
    sn_arena *arena;
    const sn_words *names;
    sn_map models;
} linker;

/* The artifact's values on the axes that `other` has too, in the order of `order`'s. */
static const char *shared_values(sn_arena *arena, const sn_artifact *artifact,
                                 const sn_artifact *order, const sn_artifact *other)
{
    const char *text = "";

    for (size_t i = 0; i < order->axis_count; i++) {
        const char *axis = order->axes[i]->axis;

        if (sn_artifact_axis(other, axis))
            text = sn_arena_printf(arena, "%s %s=%s", text, axis,
                                   sn_artifact_axis(artifact, axis)->text);
    }
    return text;
}

static sn_status match(linker *l, sn_model *model, const sn_model *needed, sn_error *err)
{
    const sn_artifact *ours = model->artifacts, *theirs = needed->artifacts;
    sn_map by_values = {0}, rivals = {0};

    for (size_t i = 0; i < needed->artifact_count; i++) {
        const char *values = shared_values(l->arena, &theirs[i], theirs, ours);
        sn_map *map = sn_map_get(&by_values, values) ? &rivals : &by_values;

        *sn_map_slot(map, l->arena, values) = &needed->artifacts[i];
    }
    for (sn_artifact *each = model->artifacts; each < ours + model->artifact_count; each++) {
        const char *values = shared_values(l->arena, each, theirs, ours);
        const sn_artifact *found = sn_map_get(&by_values, values);
        const sn_artifact *rival = sn_map_get(&rivals, values);

        if (!found)
            return sn_json_fail(err, l->manifest->doc, model->entry,
                                "{artifact:%s}: that model has no artifact with%s, for %s",
                                needed->name, values, each->stem);
        if (rival)
            return sn_json_fail(err, l->manifest->doc, model->entry,
                                "{artifact:%s} could be %s or %s, for %s; give this model the axis "
                                "that tells them apart",
                                needed->name, found->stem, rival->stem, each->stem);
        *SN_PUSH(l->arena, each->needs, each->need_count) = found;
    }
    return SN_OK;
}

static sn_status refuse_name(linker *l, const sn_model *model, const char *name, sn_error *err)
{
    sn_status st =
        sn_json_fail(err, l->manifest->doc, model->entry, "{artifact:%s} names no model", name);
    sn_words known = {0};

    for (size_t i = 0; i < l->manifest->model_count; i++)
        sn_words_add(&known, l->arena, l->manifest->models[i].name);
    sn_error_suggest(err, name, known.items);
    return st;
}

static sn_status visit(linker *l, sn_model *model, int level, sn_error *err)
{
    sn_words names = l->names[model - l->manifest->models];
    int depth = 0;

    if (model->depth != UNSEEN)
        return SN_OK;
    if (level > DEEPEST)
        return sn_json_fail(err, l->manifest->doc, model->entry,
                            "ends a chain of more than %d models that each need a later one",
                            DEEPEST);
    model->depth = OPEN;
    for (size_t i = 0; i < names.count; i++) {
        sn_model *needed = sn_map_get(&l->models, names.items[i]);

        if (!needed)
            return refuse_name(l, model, names.items[i], err);
        if (needed->depth == OPEN)
            return sn_json_fail(err, l->manifest->doc, model->entry,
                                "{artifact:%s} makes a cycle: that model needs this one",
                                needed->name);
        SN_TRY(visit(l, needed, level + 1, err));
        SN_TRY(match(l, model, needed, err));
        depth = needed->depth >= depth ? needed->depth + 1 : depth;
    }
    model->depth = depth;
    return SN_OK;
}

sn_status sn_needs_link(sn_manifest *manifest, sn_arena *arena, const sn_words *names,
                        sn_error *err)
{
    linker l = {manifest, arena, names};

    for (size_t i = 0; i < manifest->model_count; i++) {
        manifest->models[i].depth = UNSEEN;
        *sn_map_slot(&l.models, arena, manifest->models[i].name) = &manifest->models[i];
    }
    for (size_t i = 0; i < manifest->model_count; i++)
        SN_TRY(visit(&l, &manifest->models[i], 0, err));
    return SN_OK;
}
