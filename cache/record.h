/* What the store knows of each recipe that it has met: one small file, named by the recipe key. */
#pragma once

#include "cache/object.h"
#include "cache/store.h"

typedef struct sn_record {
    sn_digest recipe;
    const char *stem, *version;
    sn_object object;
    const char *origin;   /* "compiled", or "fetched" */
    const char *compiler; /* what compiled it here; "" if that is no concern */
    const cJSON *fields;  /* of the recipe key, by label; may be NULL */
} sn_record;

/* A missing or damaged record is SN_ERR_NOT_FOUND. */
sn_status sn_record_read(sn_record *out, sn_arena *arena, sn_store *store, const sn_digest *recipe,
                         sn_error *err);
/* Replaces any record of the same recipe. The object must be in the store. */
sn_status sn_record_write(sn_store *store, const sn_record *record, sn_error *err);

/* Where the record lies. Its modification time is when it was last used. */
const char *sn_record_path(sn_arena *arena, const sn_store *store, const sn_digest *recipe);
/* Tells gc that the record has been of use. */
void sn_record_touch(sn_arena *arena, const sn_store *store, const sn_digest *recipe);
