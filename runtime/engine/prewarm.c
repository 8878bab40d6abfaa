/* Work ahead of calls: predicting memory, and making schedules and CUDA graphs. */
#include <sys/param.h>

#include "runtime/engine/context.h"

/* A walk over every function of the packages that some axes stand for. */
typedef struct tour {
    sn_engine *engine;
    sn_context *context;
    sn_course *course;
    const sn_binding *axes;
    size_t axis_count;
    size_t scratch, staging; /* the most that any needs */
    sn_error *err;
} tour;

static sn_status visit_pick(tour *t, const sn_point *request, sn_status (*visit)(tour *t))
{
    sn_engine *engine = t->engine;
    sn_course *course = t->course;

    SN_TRY(sn_ladder_pick(&course->pick, &engine->catalogue, request, engine->rigid, t->err));
    for (course->function = 0; course->function < engine->plan->routine_count; course->function++) {
        SN_TRY(sn_course_shape(course, engine, &engine->variants[course->pick.offer], t->err));
        SN_TRY(visit(t));
    }
    return SN_OK;
}

/* Axes that are left out take every size that a package has fixed. */
static sn_status walk(tour *t, sn_status (*visit)(tour *t))
{
    const sn_catalogue *catalogue = &t->engine->catalogue;
    sn_point given = sn_ladder_request(catalogue);
    bool any = false;

    SN_TRY(sn_ladder_bind(&given, t->axes, t->axis_count, t->err));
    for (const sn_offer *offer = catalogue->offers; offer < catalogue->offers + catalogue->count;
         offer++) {
        sn_point request = given;
        bool fits = t->axis_count < given.count || offer == catalogue->offers;
        sn_pick pick;

        for (size_t i = 0; i < request.count; i++)
            if (request.axes[i].value == SN_ANY_SIZE) {
                fits &= offer->extents.items[i].min == offer->extents.items[i].max;
                request.axes[i].value = offer->extents.items[i].max;
            }
        if (!fits || sn_ladder_pick(&pick, catalogue, &request, t->engine->rigid, NULL))
            continue;
        any = true;
        SN_TRY(visit_pick(t, &request, visit));
    }
    return any || !t->axis_count ? SN_OK : visit_pick(t, &given, visit);
}

static sn_status measure(tour *t)
{
    const sn_course *course = t->course;
    size_t scratch;

    SN_TRY(sn_routine_scratch(&scratch, NULL, &course->variant->plan->routines[course->function],
                              &course->pick.run, t->engine->device.card.sms, t->err));
    t->scratch = MAX(t->scratch, scratch);
    t->staging = MAX(t->staging, course->staging);
    return SN_OK;
}

/* Only its source knows the size of a weight that stays encoded. */
static size_t weight_bytes(const sn_engine *engine)
{
    const sn_ports *ports = &engine->plan->weights;
    size_t bytes = sn_plan_weight_bytes(engine->plan), i = 0;

    while (i < ports->count && !ports->items[i].encoded)
        i++;
    if (i < ports->count && engine->weights) {
        pthread_rwlock_rdlock(&engine->weights->lock);
        bytes = engine->weights->bound.block.size + engine->weights->bound.made.size;
        pthread_rwlock_unlock(&engine->weights->lock);
    }
    return bytes;
}

sn_status sn_engine_predict(sn_memory *out, sn_engine *engine, const sn_binding *axes,
                            size_t axis_count, sn_error *err)
{
    sn_arena arena = {0};
    sn_course course;
    tour t = {engine, NULL, &course, axes, axis_count, .err = err};
    sn_status st = sn_course_make(&course, &arena, engine->plan, err);

    if (!st && !(st = walk(&t, measure)))
        *out = (sn_memory){weight_bytes(engine), sn_ports_bytes(&engine->plan->state),
                           t.scratch + t.staging};
    sn_arena_free(&arena);
    return st;
}

static sn_status warm(tour *t)
{
    sn_context *context = t->context;
    sn_weights *weights = t->engine->weights;
    sn_ready *ready;
    sn_status st;

    SN_TRY(sn_ready_find(&ready, context, t->err));
    for (sn_slot *slot = t->course->slots; slot < t->course->slots + t->course->count; slot++)
        slot->run.data = context->staging.data + slot->offset;
    if (weights)
        pthread_rwlock_rdlock(&weights->lock);
    if (!(st = sn_ready_bind(ready, context, weights ? &weights->bound : NULL, t->err)))
        sn_ready_capture(ready, context);
    if (weights)
        pthread_rwlock_unlock(&weights->lock);
    ready->warmed = true;
    return st;
}

static sn_status prewarm(tour *t)
{
    sn_context *context = t->context;
    size_t held = context->scratch.size + context->staging.size;

    SN_TRY(walk(t, measure));
    if (!t->engine->device.context)
        return SN_OK;
    SN_TRY(sn_device_afford(&t->engine->device,
                            MAX(t->scratch, context->scratch.size) +
                                MAX(t->staging, context->staging.size),
                            held, "the arena", t->err));
    SN_TRY(sn_context_grow(&context->scratch, context, t->scratch, t->err));
    SN_TRY(sn_context_grow(&context->staging, context, t->staging, t->err));
    return walk(t, warm);
}

sn_status sn_context_prewarm(sn_context *context, const sn_binding *axes, size_t axis_count,
                             sn_error *err)
{
    sn_engine *engine = context->engine;
    sn_status st;

    if (context->frozen)
        return sn_fail(err, SN_ERR_INVALID, "the context is frozen, so it captures nothing more");
    SN_TRY(sn_device_enter(&engine->device, err));
    st = prewarm(&(tour){engine, context, &context->course, axes, axis_count, .err = err});
    context->course.variant = NULL;
    sn_device_leave(&engine->device);
    return st;
}

static sn_status load_all(sn_engine *engine, sn_error *err)
{
    sn_cu_function *function;

    for (sn_variant *variant = engine->variants;
         variant < engine->variants + engine->catalogue.count; variant++) {
        SN_TRY(sn_variant_load(variant, engine, err));
        for (size_t i = 0; engine->device.context && i < variant->plan->kernel_count; i++)
            SN_TRY(sn_variant_kernel(&function, variant, engine, i, err));
    }
    return SN_OK;
}

sn_status sn_context_freeze(sn_context *context, sn_error *err)
{
    sn_status st;

    SN_TRY(sn_device_enter(&context->engine->device, err));
    context->frozen = !(st = load_all(context->engine, err));
    sn_device_leave(&context->engine->device);
    return st;
}
