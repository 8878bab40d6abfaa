#include "runtime/engine/weights.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/base/dtype.h"

static void release(sn_bound *bound, sn_engine *engine)
{
    engine->weight_bytes -= bound->block.size + bound->made.size;
    /* Work in flight may still read borrowed weights, which their owner is about to free. */
    if (engine->device.context && bound->addresses)
        sn_cu.CtxSynchronize();
    sn_device_free(&engine->device, &bound->block);
    sn_device_free(&engine->device, &bound->made);
    sn_arena_free(&bound->arena);
}

/* The reference reads files where they are mapped, but a caller's tensors need not last. */
static sn_status keep_on_host(sn_bound *bound, const sn_engine *engine, sn_error *err)
{
    for (sn_found *found = bound->found; found < bound->found + engine->plan->weights.count;
         found++) {
        size_t size = sn_tensor_bytes(&found->tensor);
        char *copy;

        if (found->file || !found->tensor.data)
            continue;
        SN_TRY(SN_ALLOCATE(copy, &bound->arena, size, err));
        found->tensor.data = memcpy(copy, found->tensor.data, size);
    }
    return SN_OK;
}

static sn_status put_on_card(sn_bound *bound, sn_engine *engine, sn_error *err)
{
    const sn_plan *plan = engine->plan;

    SN_TRY(SN_ALLOCATE(bound->addresses, &bound->arena,
                       plan->weights.count + plan->prepare.outputs.count, err));
    SN_TRY(sn_device_afford(&engine->device,
                            sn_weights_bytes(bound, engine, false) +
                                sn_weights_bytes(bound, engine, true) +
                                sn_ports_bytes(&plan->prepare.outputs),
                            0, "the weights", err));
    SN_TRY(sn_weights_upload(&bound->block, bound, engine, false, err));
    return sn_weights_prepare(bound, engine, err);
}

/* Leaves `bound` empty on failure. */
static sn_status bind(sn_bound *bound, sn_engine *engine, const sn_weight_source *source,
                      sn_error *err)
{
    sn_status st;

    *bound = (sn_bound){0};
    SN_TRY(sn_device_enter(&engine->device, err));
    if (!(st = sn_weights_find(bound, engine, source ? source : &(sn_weight_source){0}, err)))
        st = engine->device.context ? put_on_card(bound, engine, err)
                                    : keep_on_host(bound, engine, err);
    engine->weight_bytes += bound->block.size + bound->made.size;
    if (st)
        release(bound, engine);
    sn_device_leave(&engine->device);
    return st;
}

static void unbind(sn_bound *bound, sn_engine *engine)
{
    bool entered = !sn_device_enter(&engine->device, NULL);

    release(bound, engine);
    if (entered)
        sn_device_leave(&engine->device);
}

sn_status sn_weights_create(sn_weights **out, sn_engine *engine, const sn_weight_source *source,
                            sn_error *err)
{
    sn_weights *weights = sn_realloc(NULL, sizeof *weights);
    sn_status st;

    *out = NULL;
    if (!weights)
        return sn_fail_memory(err);
    /* Busy callers must not keep a replacement waiting for ever. */
    *weights = (sn_weights){engine, PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    if ((st = bind(&weights->bound, engine, source, err)))
        free(weights);
    else
        *out = weights;
    return st;
}

sn_status sn_weights_replace(sn_weights *weights, const sn_weight_source *source, sn_error *err)
{
    sn_bound fresh, old;

    if (!weights)
        return sn_fail(err, SN_ERR_INVALID, "there is no set of weights to replace");
    SN_TRY(bind(&fresh, weights->engine, source, err));
    pthread_rwlock_wrlock(&weights->lock);
    old = weights->bound;
    weights->bound = fresh;
    pthread_rwlock_unlock(&weights->lock);
    unbind(&old, weights->engine);
    return SN_OK;
}

void sn_weights_free(sn_weights *weights)
{
    if (weights)
        unbind(&weights->bound, weights->engine);
    free(weights);
}
