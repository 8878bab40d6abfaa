/* Sets of weights: finding each one in a source, and putting them where the engine runs. */
#pragma once

#include "runtime/engine/engine.h"

/* One weight as its source has it. */
typedef struct sn_found {
    sn_tensor tensor;       /* with no data for a stand-in, whose `name` seeds it */
    const sn_mapping *file; /* that the data lies in; else NULL */
    sn_encoding encoding;   /* as in an sn_stored */
} sn_found;

/* One loading of a source. */
typedef struct sn_bound {
    sn_arena arena;
    sn_found *found;      /* by the plan's weights; on a card, good only while loading */
    void **addresses;     /* on a card: the plan's weights, and then the made ones */
    sn_block block, made; /* the checkpoint's, and those that the plan makes from them */
} sn_bound;

struct sn_weights {
    sn_engine *engine;
    pthread_rwlock_t lock; /* calls share it until they have launched */
    sn_bound bound;
};

bool sn_weight_source_is_set(const sn_weight_source *source);

/* Fills `bound->found`, or names every weight that is missing or does not fit. */
sn_status sn_weights_find(sn_bound *bound, const sn_engine *engine, const sn_weight_source *source,
                          sn_error *err);

/* The bytes that those which are not on the card already will take: the passing ones, or the rest.
 */
size_t sn_weights_bytes(const sn_bound *bound, const sn_engine *engine, bool passing);

/* Copies those that are not on the card already into a new block, converting them on the way. It
 * takes either the passing ones or the rest. */
sn_status sn_weights_upload(sn_block *block, sn_bound *bound, sn_engine *engine, bool passing,
                            sn_error *err);

/* Then makes those that the plan makes. */
sn_status sn_weights_prepare(sn_bound *bound, sn_engine *engine, sn_error *err);

/* Elements from `first` on of a stand-in for `like`. They are the same in every float dtype. */
void sn_splat(void *out, sn_dtype dtype, const sn_tensor *like, size_t first, size_t count);

/* Checks what any tensor from a caller must be: named, of a sound shape, dense, and with data. */
sn_status sn_tensor_check(const sn_tensor *tensor, const sn_device *device, sn_error *err);
