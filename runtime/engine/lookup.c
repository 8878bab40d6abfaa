/* Finding weights by name. */
#include <string.h>

#include "runtime/base/dtype.h"
#include "runtime/engine/weights.h"
#include "runtime/package/shards.h"

enum { MOST_NAMED = 20 };

typedef struct lookup {
    sn_arena *arena;
    const sn_engine *engine;
    const sn_weight_source *source;
    sn_map tensors;
    const sn_weights_file **files;
    size_t file_count;
    sn_error *err;
} lookup;

bool sn_weight_source_is_set(const sn_weight_source *source)
{
    return source->file_count || source->tensor_count || source->splat;
}

sn_status sn_tensor_check(const sn_tensor *tensor, const sn_device *device, sn_error *err)
{
    int64_t stride = 1;

    if (!tensor->name)
        return sn_fail(err, SN_ERR_INVALID, "a tensor has no name");
    if (!sn_tensor_is_sound(tensor))
        return sn_fail(err, SN_ERR_INVALID, "%s has an impossible dtype or shape", tensor->name);
    if (!sn_tensor_count(tensor))
        return SN_OK;
    for (int i = tensor->rank; tensor->strides && i--; stride *= tensor->shape[i])
        if (tensor->shape[i] > 1 && tensor->strides[i] != stride)
            return sn_fail(err, SN_ERR_INVALID,
                           "%s is not contiguous: dimension %d has the stride %lld, not %lld",
                           tensor->name, i, (long long)tensor->strides[i], (long long)stride);
    if (!device)
        return SN_OK;
    if (!tensor->data)
        return sn_fail(err, SN_ERR_INVALID, "%s has no data", tensor->name);
    return tensor->on_device ? sn_device_check(device, tensor, err)
                             : sn_device_check_host(device, tensor, err);
}

static sn_status open_source(lookup *l)
{
    const sn_weight_source *source = l->source;
    sn_words paths = {0};

    for (size_t i = 0; i < source->tensor_count; i++) {
        void **slot = source->tensors[i].name
                          ? sn_map_slot(&l->tensors, l->arena, source->tensors[i].name)
                          : NULL;

        if (!slot)
            return source->tensors[i].name ? sn_fail_memory(l->err)
                                           : sn_tensor_check(&source->tensors[i], NULL, l->err);
        *slot = (void *)&source->tensors[i];
    }
    for (size_t i = 0; i < source->file_count; i++)
        SN_TRY(sn_shards_list(&paths, l->arena, source->files[i], l->err));
    SN_TRY(SN_ALLOCATE(l->files, l->arena, paths.count, l->err));
    for (size_t i = 0; i < paths.count; i++)
        if (!sn_shards_is_index(paths.items[i]))
            SN_TRY(
                sn_weights_file_open(&l->files[l->file_count++], l->arena, paths.items[i], l->err));
    if (sn_weight_source_is_set(source))
        return SN_OK;
    if (l->engine->catalogue.offers->entry->splat)
        return sn_fail(l->err, SN_ERR_INVALID,
                       "it was built with --splat, so it has only stand-ins for weights; ask for "
                       "them with splat, or build without it");
    l->files = l->engine->files;
    l->file_count = l->engine->file_count;
    return SN_OK;
}

/* What `alias` makes of the name, after the prefix. "" if it does not match. */
static const char *rename_by(const lookup *l, const char *name, sn_alias alias)
{
    const char *prefix = l->source->prefix ? l->source->prefix : "";
    size_t before = strcspn(alias.package, "*"), length = strlen(name),
           star = strcspn(alias.checkpoint, "*");
    const char *ending = alias.package + before + (alias.package[before] == '*');
    size_t fixed = before + strlen(ending);

    if (length < fixed || (!alias.package[before] && length > fixed) ||
        strncmp(name, alias.package, before) != 0 ||
        strcmp(name + length - strlen(ending), ending) != 0)
        return "";
    if (!alias.checkpoint[star])
        return sn_arena_printf(l->arena, "%s%s", prefix, alias.checkpoint);
    return sn_arena_printf(l->arena, "%s%.*s%.*s%s", prefix, (int)star, alias.checkpoint,
                           (int)(length - fixed), name + before, alias.checkpoint + star + 1);
}

static bool find_named(sn_found *out, const lookup *l, const char *name)
{
    const sn_tensor *tensor = sn_map_get(&l->tensors, name);
    const sn_stored *stored = NULL;

    for (size_t i = 0; !tensor && !stored && i < l->file_count; i++)
        if ((stored = sn_map_get(&l->files[i]->by_name, name)))
            *out = (sn_found){stored->tensor, l->files[i]->file, stored->encoding};
    if (tensor)
        out->tensor = *tensor;
    return tensor || stored;
}

/* Leaves `out` with no name if the source has none of the weight's. */
static sn_status find_port(sn_found *out, const lookup *l, const sn_port *port)
{
    const sn_weight_source *source = l->source;

    for (size_t a = 0; a <= source->alias_count; a++)
        for (size_t i = 0; i < port->names.count; i++) {
            const char *name =
                rename_by(l, port->names.items[i],
                          a < source->alias_count ? source->aliases[a] : (sn_alias){"*", "*"});

            if (!name)
                return sn_fail_memory(l->err);
            if (*name && source->splat) {
                out->tensor = sn_port_fixed(port);
                out->tensor.name = name;
            }
            if (*name && (source->splat || find_named(out, l, name)))
                return SN_OK;
        }
    return SN_OK;
}

/* GGUF's tools drop the leading extents of 1. */
static void restore_rank(sn_tensor *tensor, const sn_port *port)
{
    for (int missing;
         (missing = port->rank - tensor->rank) > 0 && port->shape[missing - 1].number == 1;) {
        memmove(tensor->shape + 1, tensor->shape, (size_t)tensor->rank++ * sizeof *tensor->shape);
        tensor->shape[0] = 1;
    }
}

static sn_status check_found(const lookup *l, const sn_found *found, const sn_port *port)
{
    const sn_tensor *tensor = &found->tensor, wanted = sn_port_fixed(port);

    if (!found->file && !l->source->splat)
        SN_TRY(sn_tensor_check(tensor, &l->engine->device, l->err));
    if (!sn_tensor_same_shape(tensor, &wanted) ||
        sn_dtype_is_float(tensor->dtype) != sn_dtype_is_float(port->dtype) ||
        (tensor->on_device && tensor->dtype != port->dtype)) {
        sn_error_set(l->err, SN_ERR_INVALID, "the weight %s is %s ", tensor->name,
                     sn_dtype_name(tensor->dtype));
        sn_error_append_shape(l->err, tensor);
        sn_error_append(l->err, ", but the package needs ");
        sn_error_append_port(l->err, port);
        return SN_ERR_INVALID;
    }
    if (tensor->on_device && port->encoded)
        return sn_fail(
            l->err, SN_ERR_INVALID,
            "the weight %s is on the card, but a \"quantized\" package takes it from the host",
            tensor->name);
    if (tensor->on_device && (uintptr_t)tensor->data % SN_POINTER_ALIGNMENT)
        return sn_fail(l->err, SN_ERR_INVALID, "the weight %s is not aligned to %d bytes",
                       tensor->name, SN_POINTER_ALIGNMENT);
    return SN_OK;
}

sn_status sn_weights_find(sn_bound *bound, const sn_engine *engine, const sn_weight_source *source,
                          sn_error *err)
{
    const sn_ports *ports = &engine->plan->weights;
    lookup l = {&bound->arena, engine, source, .err = err};
    size_t missing = 0, named = 0;

    SN_TRY(SN_ALLOCATE(bound->found, l.arena, ports->count, err));
    if (ports->count)
        SN_TRY(open_source(&l));
    for (size_t i = 0; i < ports->count; i++) {
        SN_TRY(find_port(&bound->found[i], &l, &ports->items[i]));
        if (bound->found[i].file)
            restore_rank(&bound->found[i].tensor, &ports->items[i]);
        if (bound->found[i].tensor.name)
            SN_TRY(check_found(&l, &bound->found[i], &ports->items[i]));
        missing += !bound->found[i].tensor.name;
    }
    if (!missing)
        return SN_OK;
    sn_error_set(err, SN_ERR_NOT_FOUND, "%zu of the %zu weights %s missing%s:", missing,
                 ports->count, missing == 1 ? "is" : "are",
                 l.file_count || source->tensor_count
                     ? ""
                     : ", as the model has no \"weights\" and none were given");
    for (size_t i = 0; i < ports->count && named < MOST_NAMED; i++)
        if (!bound->found[i].tensor.name)
            sn_error_append(err, "%s %s%s", named++ ? "," : "",
                            source->prefix ? source->prefix : "", ports->items[i].name);
    sn_error_append(err, "%s", missing > named ? " and more" : "");
    return SN_ERR_NOT_FOUND;
}
