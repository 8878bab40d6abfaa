#include "builders/publish.h"

#include "builders/builder.h"
#include "cache/shipment.h"
#include "cache/stamp.h"
#include "runtime/base/crew.h"

typedef struct publishing {
    sn_build *build;
    sn_publication *publication;
    sn_shipment shipment;
    bool *broken; /* by item: the remote has a record of it, and not what that names */
} publishing;

static sn_status look_up(void *user, size_t index, sn_arena *scratch, sn_error *err)
{
    const publishing *p = user;
    sn_item *item = &p->build->items[index];
    sn_record record;
    sn_status st = sn_remotes_find(&record, scratch, p->shipment.to, &item->recipe, err);

    if (!st)
        SN_TRY(sn_shipment_finds(&item->skipped, &p->shipment, &record.object, scratch, err));
    p->broken[index] = st ? st == SN_ERR_CORRUPT || st == SN_ERR_INVALID : !item->skipped;
    p->publication->published[index] = !item->skipped;
    return st == SN_ERR_OUTAGE || st == SN_ERR_UNSUPPORTED ? st : SN_OK;
}

static void want(const sn_build *build, sn_item *item)
{
    item->skipped = false;
    for (size_t i = 0; i < item->artifact->need_count; i++)
        if (sn_build_item(build, item->artifact->needs[i])->skipped)
            want(build, sn_build_item(build, item->artifact->needs[i]));
}

/* What was made from a bad build is bad too. */
static sn_status check_dependents(const sn_build *build, sn_error *err)
{
    for (const sn_artifact *each = build->artifacts;
         each < build->artifacts + build->artifact_count; each++)
        for (size_t i = 0; !sn_build_item(build, each) && i < each->need_count; i++)
            if (sn_build_item(build, each->needs[i]) &&
                !sn_builder_of(each->needs[i]->model)->downloads)
                return sn_fail(err, SN_ERR_INVALID,
                               "%s is made from %s, so it must be replaced with it", each->stem,
                               each->needs[i]->stem);
    return SN_OK;
}

static sn_status choose(publishing *p, sn_error *err)
{
    sn_build *build = p->build;

    SN_TRY(p->publication->replace
               ? check_dependents(build, err)
               : sn_crew_run(build->item_count, SN_FILES_AT_ONCE, look_up, p, err));
    for (size_t i = 0; i < build->item_count; i++) {
        if ((p->publication->published[i] |= p->publication->replace))
            want(build, &build->items[i]);
        build->items[i].weights = NULL;
    }
    if (!p->publication->weights)
        build->checkpoint_count = 0;
    return SN_OK;
}

static sn_status load(publishing *p, sn_error *err)
{
    sn_build *build = p->build;

    for (size_t i = 0; i < build->item_count; i++) {
        const sn_item *item = &build->items[i];

        if (item->unsettled)
            return sn_fail(err, SN_ERR_FAILED, "a source of %s changed meanwhile; publish again",
                           item->artifact->stem);
        if (!(p->publication->published[i] &= sn_item_succeeded(item)))
            continue;
        SN_TRY(sn_build_stock(build, build->arena, &item->object, item->artifact->file, err));
        if (p->publication->replace) /* so that the next build takes these bytes too */
            sn_stamp_drop(build->store, build->out, item->artifact->file);
        SN_TRY(sn_shipment_add_record(
            &p->shipment,
            &(sn_record){item->recipe, item->artifact->stem, build->version, item->object},
            !p->publication->replace && !p->broken[i], err));
    }
    for (size_t i = 0; i < build->checkpoint_count; i++)
        for (size_t j = 0;
             build->checkpoints[i]->action == SN_KEPT && j < build->checkpoints[i]->file_count;
             j++) {
            const sn_weight_file *file = &build->checkpoints[i]->files[j];

            SN_TRY(sn_build_stock(build, build->arena, &file->object, file->file, err));
            SN_TRY(sn_shipment_add_object(&p->shipment, &file->object, err));
        }
    return SN_OK;
}

sn_status sn_publish(sn_publication *publication, sn_build *build, sn_error *err)
{
    sn_remotes first = {build->store, build->net, {build->remotes.urls.items, 1}};
    publishing p = {build,
                    publication,
                    {build->arena, &first, publication->replace},
                    SN_NEW(build->arena, bool, build->item_count)};
    bool dry = build->options.dry_run;
    sn_status built = SN_OK;
    sn_error failure;

    publication->published = SN_NEW(build->arena, bool, build->item_count);
    if (!dry)
        SN_TRY(sn_shipment_open(&p.shipment, err));
    SN_TRY(choose(&p, err));
    if (!dry && (built = sn_build_run(build, &failure)) && !build->options.keep_going)
        return sn_fail(err, built, "nothing was published, as the build failed");
    if (!dry) {
        SN_TRY(load(&p, err));
        SN_TRY(sn_shipment_send(&p.shipment, err));
    }
    for (size_t i = 0, record = 0; i < build->item_count; i++)
        if (publication->published[i])
            publication->count += publication->published[i] =
                dry || !p.shipment.records[record++].lost;
    publication->files = p.shipment.sent_files;
    publication->bytes = p.shipment.sent_bytes;
    return built ? sn_fail(err, built, "%s", failure.message) : SN_OK;
}
