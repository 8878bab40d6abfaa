/* What one `publish` sends to one remote: objects that it lacks, and then records. */
#pragma once

#include "cache/remote.h"
#include "cache/scheme.h"
#include "runtime/base/map.h"

typedef struct sn_shipment {
    sn_arena *arena;
    const sn_remotes *to; /* its first */
    bool replace;         /* write over what is there */
    sn_map listed;
    sn_upload *objects, *records;
    size_t object_count, record_count;
    size_t sent_files;
    int64_t sent_bytes;
} sn_shipment;

/* Makes the remote, where its kind has to be made. */
sn_status sn_shipment_open(const sn_shipment *shipment, sn_error *err);
/* Whether the remote has this file, or this folder's listing. Threads may ask at once. */
sn_status sn_shipment_finds(bool *out, const sn_shipment *shipment, const sn_object *object,
                            sn_arena *scratch, sn_error *err);

/* Each adds what is in the store. A record that is not `exclusive` replaces the one there. */
sn_status sn_shipment_add_object(sn_shipment *shipment, const sn_object *object, sn_error *err);
sn_status sn_shipment_add_record(sn_shipment *shipment, const sn_record *record, bool exclusive,
                                 sn_error *err);

/* A record is `lost` afterwards if another publisher came first. */
sn_status sn_shipment_send(sn_shipment *shipment, sn_error *err);
