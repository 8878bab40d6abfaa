#include "cache/shipment.h"

#include <string.h>

#include "cache/tree.h"
#include "runtime/base/crew.h"

enum { UPLOADS_AT_ONCE = 12 };

static const char *url_of(const sn_shipment *shipment)
{
    return shipment->to->urls.items[0];
}

sn_status sn_shipment_open(const sn_shipment *shipment, sn_error *err)
{
    const sn_scheme *scheme;

    SN_TRY(sn_scheme_find(&scheme, shipment->arena, url_of(shipment), err));
    return scheme->create
               ? scheme->create(shipment->arena, shipment->to->net, url_of(shipment), err)
               : SN_OK;
}

sn_status sn_shipment_finds(bool *out, const sn_shipment *shipment, const sn_object *object,
                            sn_arena *scratch, sn_error *err)
{
    const char *name = sn_remote_object_name(scratch, &object->sha256);
    sn_address at;
    int64_t size = -1;
    sn_status st;

    SN_TRY(sn_locate(&at, scratch, sn_scheme_join(scratch, url_of(shipment), name), err));
    st = sn_address_size(&size, scratch, shipment->to->net, at, err);
    *out = !st && (size < 0 || size == object->size);
    /* A publisher that may not list is denied what is missing. If it may not write, that will show.
     */
    return st == SN_ERR_NOT_FOUND || st == SN_ERR_DENIED ? SN_OK : st;
}

sn_status sn_shipment_add_object(sn_shipment *shipment, const sn_object *object, sn_error *err)
{
    sn_arena *arena = shipment->arena;
    const char *name = sn_remote_object_name(arena, &object->sha256);
    sn_tree tree = {0};

    if (!*object->sha256.hex || sn_map_get(&shipment->listed, name))
        return SN_OK;
    *sn_map_slot(&shipment->listed, arena, name) = shipment;
    SN_TRY(sn_store_check(shipment->to->store, &object->sha256, err));
    if (object->folder)
        SN_TRY(sn_tree_read(&tree, arena, shipment->to->store, &object->sha256, err));
    for (size_t i = 0; i < tree.count; i++)
        SN_TRY(sn_shipment_add_object(shipment, &tree.members[i].object, err));
    *SN_PUSH(arena, shipment->objects, shipment->object_count) =
        (sn_upload){name, sn_store_path(arena, shipment->to->store, &object->sha256), *object};
    return SN_OK;
}

sn_status sn_shipment_add_record(sn_shipment *shipment, const sn_record *record, bool exclusive,
                                 sn_error *err)
{
    const char *text = sn_remote_record_text(shipment->arena, record);
    sn_upload *upload = SN_PUSH(shipment->arena, shipment->records, shipment->record_count);

    *upload = (sn_upload){sn_remote_record_name(shipment->arena, &record->recipe),
                          NULL,
                          {sn_digest_of(text, strlen(text)), (int64_t)strlen(text)},
                          exclusive};
    SN_TRY(sn_store_draft(&upload->path, shipment->arena, shipment->to->store, text, strlen(text),
                          err));
    return sn_shipment_add_object(shipment, &record->object, err);
}

static sn_status look_for(void *user, size_t index, sn_arena *scratch, sn_error *err)
{
    const sn_shipment *shipment = user;

    return sn_shipment_finds(&shipment->objects[index].lost, shipment,
                             &shipment->objects[index].object, scratch, err);
}

typedef struct batch {
    const sn_shipment *shipment;
    const sn_scheme *scheme;
    sn_upload *uploads;
} batch;

static sn_status put_one(void *user, size_t index, sn_arena *scratch, sn_error *err)
{
    const batch *b = user;
    sn_upload *upload = &b->uploads[index];
    sn_address to;

    SN_TRY(
        sn_locate(&to, scratch, sn_scheme_join(scratch, url_of(b->shipment), upload->name), err));
    return b->scheme->put(upload, scratch, b->shipment->to->net, to, err);
}

/* Sends the uploads that are not lost and are `exclusive` or not, as asked. */
static sn_status put_those(sn_shipment *shipment, sn_upload *uploads, size_t count, bool exclusive,
                           sn_error *err)
{
    batch b = {shipment, .uploads = SN_NEW(shipment->arena, sn_upload, count + 1)};
    size_t chosen = 0;

    for (size_t i = 0; i < count; i++)
        if (!uploads[i].lost && uploads[i].exclusive == exclusive) {
            b.uploads[chosen++] = uploads[i];
            sn_net_count(shipment->to->net, 0, uploads[i].object.size);
        }
    SN_TRY(sn_scheme_find(&b.scheme, shipment->arena, url_of(shipment), err));
    SN_TRY(b.scheme->put ? sn_crew_run(chosen, UPLOADS_AT_ONCE, put_one, &b, err)
                         : b.scheme->put_all(b.uploads, chosen, shipment->arena, shipment->to->net,
                                             url_of(shipment), err));
    for (size_t i = 0, at = 0; i < count; i++)
        if (!uploads[i].lost && uploads[i].exclusive == exclusive)
            uploads[i].lost = b.uploads[at++].lost;
    return SN_OK;
}

sn_status sn_shipment_send(sn_shipment *shipment, sn_error *err)
{
    if (!shipment->replace)
        SN_TRY(sn_crew_run(shipment->object_count, SN_FILES_AT_ONCE, look_for, shipment, err));
    SN_TRY(put_those(shipment, shipment->objects, shipment->object_count, false, err));
    for (size_t i = 0; i < shipment->object_count; i++)
        if (!shipment->objects[i].lost)
            shipment->sent_files++, shipment->sent_bytes += shipment->objects[i].object.size;
    SN_TRY(put_those(shipment, shipment->records, shipment->record_count, true, err));
    return put_those(shipment, shipment->records, shipment->record_count, false, err);
}
