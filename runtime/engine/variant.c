#include <string.h>

#include "runtime/base/dtype.h"
#include "runtime/engine/engine.h"
#include "runtime/graph/serial.h"

static bool same_ports(const sn_ports *a, const sn_ports *b)
{
    bool same = a->count == b->count;

    for (size_t i = 0; same && i < a->count; i++) {
        const sn_port *x = &a->items[i], *y = &b->items[i];

        same = !strcmp(x->name, y->name) && x->dtype == y->dtype && x->encoded == y->encoded &&
               x->rank == y->rank;
        for (int j = 0; same && j < x->rank; j++)
            same = x->shape[j].number == y->shape[j].number;
    }
    return same;
}

static bool same_interface(const sn_plan *a, const sn_plan *b)
{
    bool same = same_ports(&a->weights, &b->weights) &&
                same_ports(&a->prepare.outputs, &b->prepare.outputs) &&
                same_ports(&a->state, &b->state) && a->routine_count == b->routine_count &&
                a->axes.count == b->axes.count;

    for (size_t i = 0; same && i < a->routine_count; i++)
        same = !strcmp(a->routines[i].name, b->routines[i].name) &&
               same_ports(&a->routines[i].inputs, &b->routines[i].inputs) &&
               same_ports(&a->routines[i].outputs, &b->routines[i].outputs);
    return same;
}

static sn_status load(sn_variant *variant, sn_engine *engine, sn_error *err)
{
    const sn_package *package = variant->package;
    sn_arena *arena = &engine->arena;
    const sn_plan *plan;
    const sn_json *doc;

    if (!engine->device.context) {
        SN_TRY(sn_package_json(&doc, arena, package, "graph", err));
        SN_TRY(sn_graph_from_json(&variant->graph, arena, doc, doc->root, err));
    }
    SN_TRY(sn_package_json(&doc, arena, package, "plan", err));
    SN_TRY(sn_plan_read(&plan, arena, doc, err));
    if (plan->axes.count != engine->catalogue.offers->extents.count)
        return sn_fail(err, SN_ERR_CORRUPT, "%s: its plan and its identity have different axes",
                       package->identity.stem);
    if (engine->plan && !same_interface(engine->plan, plan))
        return sn_fail(err, SN_ERR_INVALID,
                       "%s and %s differ in their inputs, outputs, weights or state; build the "
                       "whole model again, or filter one out",
                       engine->variants->package->identity.stem, package->identity.stem);
    SN_TRY(SN_ALLOCATE(variant->functions, arena, plan->kernel_count, err));
    variant->plan = plan;
    return SN_OK;
}

sn_status sn_variant_load(sn_variant *variant, sn_engine *engine, sn_error *err)
{
    sn_status st;

    pthread_mutex_lock(&engine->lock);
    st = variant->plan ? SN_OK : load(variant, engine, err);
    pthread_mutex_unlock(&engine->lock);
    return st;
}

sn_status sn_variant_kernel(sn_cu_function **out, sn_variant *variant, sn_engine *engine,
                            size_t kernel, sn_error *err)
{
    const sn_plan_kernel *described = &variant->plan->kernels[kernel];
    sn_status st = SN_OK;
    sn_span cubin;

    pthread_mutex_lock(&engine->lock);
    if (!variant->functions[kernel] &&
        !(st = sn_package_cubin(&cubin, variant->package, kernel, err)) &&
        (st = sn_device_kernel(&variant->functions[kernel], &engine->device, cubin,
                               described->entry, described->shared, err)))
        sn_error_prefix(err, "%s: the kernel %s", variant->package->identity.stem,
                        described->label);
    *out = variant->functions[kernel];
    pthread_mutex_unlock(&engine->lock);
    return st;
}

sn_status sn_variant_steps(sn_schedule *schedule, sn_variant *variant, sn_engine *engine,
                           sn_error *err)
{
    for (sn_step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++)
        SN_TRY(step->launch->library ? sn_device_cublas(&step->cublas, &engine->device, err)
                                     : sn_variant_kernel(&step->call.function, variant, engine,
                                                         step->launch->kernel, err));
    return SN_OK;
}

sn_status sn_engine_function(size_t *out, const sn_engine *engine, const char *name, sn_error *err)
{
    const sn_plan *plan = engine->plan;

    for (*out = 0; *out < plan->routine_count; ++*out)
        if (!name || !strcmp(plan->routines[*out].name, name))
            return SN_OK;
    sn_error_set(err, SN_ERR_NOT_FOUND, "there is no function \"%s\"", name ? name : "");
    for (size_t i = 0; i < plan->routine_count; i++)
        sn_error_append(err, "%s%s", i ? ", " : "; the model has ", plan->routines[i].name);
    return SN_ERR_NOT_FOUND;
}

size_t sn_ports_bytes(const sn_ports *ports)
{
    size_t bytes = 0;

    for (size_t i = 0; i < ports->count; i++) {
        sn_tensor tensor = sn_port_fixed(&ports->items[i]);

        bytes += sn_device_align(sn_tensor_bytes(&tensor));
    }
    return bytes;
}

size_t sn_plan_weight_bytes(const sn_plan *plan)
{
    size_t bytes = sn_ports_bytes(&plan->prepare.outputs);

    for (sn_port *port = plan->weights.items; port < plan->weights.items + plan->weights.count;
         port++)
        bytes += port->passing ? 0 : sn_ports_bytes(&(sn_ports){port, 1});
    return bytes;
}
