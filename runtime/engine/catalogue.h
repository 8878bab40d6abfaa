/* Which of a model's artifacts a card can use. libsn and `sn-build select` both choose by this. */
#pragma once

#include "runtime/device/card.h"
#include "runtime/package/index.h"
#include "runtime/package/package.h"
#include "runtime/plan/plan.h"

typedef struct sn_offer {
    const sn_index_entry *entry;
    const char *path;
    const sn_package *package; /* NULL for another tool's artifact */
    const char *target;        /* NULL if it has none */
    sn_axes extents;
} sn_offer;

typedef struct sn_catalogue {
    const char *folder;
    sn_offer *offers; /* in the index's order */
    size_t count;
} sn_catalogue;

/*
 * Maps the packages of `model` that match the "AXIS=VALUE" filters, and holds them against the
 * index. `path` is an output folder or one package. No build changes the folder until `lock` is
 * freed.
 */
sn_status sn_catalogue_open(sn_catalogue *out, sn_arena *arena, sn_arena *lock, const char *path,
                            const char *model, const char *const *filters, size_t filter_count,
                            sn_error *err);

/*
 * Keeps, for each shape, the best target that the card runs; with no card, any one. Where the rest
 * differ in dtype or another label, the first decides. They must have one config and one
 * checkpoint.
 */
sn_status sn_catalogue_narrow(sn_catalogue *catalogue, sn_arena *arena, const sn_card *card,
                              sn_error *err);

/* Whether a caller's config.json describes the model that the package was built for. */
sn_status sn_package_check_config(const sn_package *package, const cJSON *config, sn_error *err);
