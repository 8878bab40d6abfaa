/* Opening an engine. The driver takes longest, so it starts on a thread of its own while files are
 * read. */
#include <stdlib.h>
#include <string.h>

#include "runtime/base/clock.h"
#include "runtime/base/crew.h"
#include "runtime/base/expr.h"
#include "runtime/base/path.h"
#include "runtime/engine/weights.h"
#include "runtime/package/shards.h"

typedef struct opening {
    sn_engine *engine;
    const char *path, *model;
    const sn_options *options;
    sn_arena lock;
    sn_status driver_status;
    sn_error driver_error;
} opening;

const char *sn_version(void)
{
    return SN_VERSION;
}

static sn_status open_half(void *user, size_t half, sn_arena *scratch, sn_error *err)
{
    opening *o = user;
    sn_engine *engine = o->engine;
    const sn_options *options = o->options;
    double start = sn_clock();

    (void)scratch;
    if (half) {
        SN_TRY(sn_catalogue_open(&engine->catalogue, &engine->arena, &o->lock, o->path, o->model,
                                 options->filters, options->filter_count, err));
        engine->file_seconds = sn_clock() - start;
    } else if (options->device != SN_DEVICE_CPU) {
        o->driver_status = sn_device_open(&engine->device, options->device, &o->driver_error);
        engine->driver_seconds = sn_clock() - start;
    }
    return SN_OK;
}

static sn_status map_weights(sn_engine *engine, sn_error *err)
{
    const sn_index_entry *entry = engine->catalogue.offers->entry;

    SN_TRY(SN_ALLOCATE(engine->files, &engine->arena, entry->weight_count, err));
    for (const sn_index_file *file = entry->weights; file < entry->weights + entry->weight_count;
         file++) {
        const char *path = sn_path_join(&engine->arena, engine->catalogue.folder, file->path);
        const sn_weights_file **opened = &engine->files[engine->file_count];

        if (sn_shards_is_index(file->path))
            continue;
        SN_TRY(path ? sn_weights_file_open(opened, &engine->arena, path, err)
                    : sn_fail_memory(err));
        if ((int64_t)(*opened)->file->size != file->size)
            return sn_fail(
                err, SN_ERR_CORRUPT,
                "%s is not the file that the index lists; run `sn-build verify` to repair it",
                path);
        engine->file_count++;
    }
    return SN_OK;
}

static sn_status check_config(sn_engine *engine, const char *text, sn_error *err)
{
    const sn_json *config;

    if (!text)
        return SN_OK;
    SN_TRY(sn_json_parse(&config, &engine->arena, "the config", text, strlen(text), err));
    return sn_package_check_config(engine->catalogue.offers->package, config->root, err);
}

/* Padding goes dimension by dimension, so it cannot serve an extent such as "batch*seq". */
static unsigned rigid_axes(const sn_plan *plan, const sn_ports *ports)
{
    unsigned rigid = 0;

    for (const sn_port *port = ports->items; port < ports->items + ports->count; port++)
        for (const sn_extent *extent = port->shape; extent < port->shape + port->rank; extent++)
            for (const char *at = extent->text; extent->axis < 0 && *at;) {
                size_t length = sn_expr_name_length(at);

                for (size_t i = 0; length && i < plan->axes.count; i++)
                    rigid |= (unsigned)(!strncmp(at, plan->axes.items[i].name, length) &&
                                        !plan->axes.items[i].name[length])
                             << i;
                at += length ? length : 1;
            }
    return rigid;
}

/* Not cJSON_AddItemReferenceToObject, which leaks if it cannot copy the key. */
static bool refer(cJSON *to, const cJSON *from, const char *key)
{
    const cJSON *member = sn_json_get(from, key);

    return !member || cJSON_AddItemToObjectCS(to, key, cJSON_Duplicate(member, true));
}

static sn_status describe(sn_engine *engine, sn_error *err)
{
    const sn_plan *plan = engine->plan;
    cJSON *root = sn_json_new(&engine->arena), *packages = cJSON_AddArrayToObject(root, "packages");
    cJSON *functions = cJSON_AddArrayToObject(root, "functions"), *node;
    bool ok = functions && refer(root, plan->json, "weights") && refer(root, plan->json, "state");

    for (size_t i = 0; ok && i < engine->catalogue.count; i++) {
        const cJSON *identity = engine->catalogue.offers[i].package->doc->root;

        ok = (node = sn_json_append(packages)) && refer(node, identity, "stem") &&
             refer(node, identity, "target") && refer(node, identity, "axes") &&
             refer(node, identity, "extents");
    }
    for (size_t i = 0; ok && i < plan->routine_count; i++)
        ok = (node = sn_json_append(functions)) && refer(node, plan->routines[i].json, "name") &&
             refer(node, plan->routines[i].json, "inputs") &&
             refer(node, plan->routines[i].json, "outputs");
    return ok && (engine->description = sn_json_print(&engine->arena, root, false))
               ? SN_OK
               : sn_fail_memory(err);
}

static sn_status choose_packages(opening *o, sn_error *err)
{
    sn_engine *engine = o->engine;
    sn_catalogue *catalogue = &engine->catalogue;

    SN_TRY(sn_crew_run(2, o->options->device == SN_DEVICE_CPU ? 1 : 2, open_half, o, err));
    if (!catalogue->offers->package)
        return sn_fail(err, SN_ERR_UNSUPPORTED,
                       "%s is not a package; libsn runs only the artifacts of a \"graph\"",
                       catalogue->offers->path);
    if (o->driver_status && !(o->driver_status == SN_ERR_NO_DEVICE && o->options->cpu_fallback))
        return sn_fail(err, o->driver_status, "%s", o->driver_error.message);
    SN_TRY(sn_catalogue_narrow(catalogue, &engine->arena,
                               engine->device.context ? &engine->device.card : NULL, err));
    SN_TRY(check_config(engine, o->options->config, err));
    return o->options->no_weights || sn_weight_source_is_set(&o->options->weights)
               ? SN_OK
               : map_weights(engine, err);
}

/* A package that needs a missing library is refused now, and not at its first call. */
static sn_status load_libraries(sn_engine *engine, const sn_identity *identity, sn_error *err)
{
    sn_cublas *cublas;
    sn_status st;

    if (!identity->cublas || !engine->device.context)
        return SN_OK;
    SN_TRY(sn_device_enter(&engine->device, err));
    if ((st = sn_device_cublas(&cublas, &engine->device, err)))
        sn_error_prefix(err, "%s", identity->stem);
    sn_device_leave(&engine->device);
    return st;
}

static sn_status open_engine(opening *o, sn_error *err)
{
    sn_engine *engine = o->engine;
    sn_status st = choose_packages(o, err);
    double start;

    sn_arena_free(&o->lock);
    SN_TRY(st);
    SN_TRY(SN_ALLOCATE(engine->variants, &engine->arena, engine->catalogue.count, err));
    for (size_t i = 0; i < engine->catalogue.count; i++) {
        engine->variants[i].package = engine->catalogue.offers[i].package;
        SN_TRY(load_libraries(engine, &engine->variants[i].package->identity, err));
    }
    SN_TRY(sn_variant_load(engine->variants, engine, err));
    engine->plan = engine->variants->plan;
    for (const sn_routine *routine = engine->plan->routines;
         routine < engine->plan->routines + engine->plan->routine_count; routine++)
        engine->rigid |= rigid_axes(engine->plan, &routine->inputs) |
                         rigid_axes(engine->plan, &routine->outputs);
    SN_TRY(describe(engine, err));
    start = sn_clock();
    if (!o->options->no_weights)
        SN_TRY(sn_weights_create(&engine->weights, engine, &o->options->weights, err));
    engine->weight_seconds = sn_clock() - start;
    return SN_OK;
}

sn_status sn_engine_open(sn_engine **out, const char *path, const char *model,
                         const sn_options *options, sn_error *err)
{
    static const sn_options defaults = {SN_OPTIONS_VERSION};
    opening o = {NULL, path, model, options ? options : &defaults};
    double start = sn_clock();
    sn_status st;

    *out = NULL;
    if (!path)
        return sn_fail(err, SN_ERR_INVALID, "an engine needs a path");
    if (o.options->version != SN_OPTIONS_VERSION)
        return sn_fail(err, SN_ERR_INVALID, "the options have version %d, and libsn %s takes %d",
                       o.options->version, SN_VERSION, SN_OPTIONS_VERSION);
    if (!(o.engine = sn_realloc(NULL, sizeof *o.engine)))
        return sn_fail_memory(err);
    *o.engine = (sn_engine){SN_DEVICE_INIT, .no_graphs = o.options->no_graphs,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    o.engine->device.budget = o.options->budget;
    if ((st = open_engine(&o, err))) {
        sn_engine_close(o.engine);
        return st;
    }
    o.engine->open_seconds = sn_clock() - start;
    *out = o.engine;
    return SN_OK;
}

void sn_engine_close(sn_engine *engine)
{
    if (!engine)
        return;
    sn_weights_free(engine->weights);
    sn_device_close(&engine->device);
    sn_arena_free(&engine->arena);
    free(engine);
}

int sn_engine_device(const sn_engine *engine)
{
    return engine->device.card.ordinal;
}

const char *sn_engine_describe(const sn_engine *engine)
{
    return engine->description;
}

sn_weights *sn_engine_weights(sn_engine *engine)
{
    return engine->weights;
}
