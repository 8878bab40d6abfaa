#include "cache/record.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/base/path.h"

enum { FORMAT = 1 };

const char *sn_record_path(sn_arena *arena, const sn_store *store, const sn_digest *recipe)
{
    return sn_arena_printf(arena, "%s/records/%.2s/%s", sn_store_root(store), recipe->hex,
                           recipe->hex);
}

void sn_record_touch(sn_arena *arena, const sn_store *store, const sn_digest *recipe)
{
    utimensat(AT_FDCWD, sn_record_path(arena, store, recipe), NULL, 0);
}

sn_status sn_record_read(sn_record *out, sn_arena *arena, sn_store *store, const sn_digest *recipe,
                         sn_error *err)
{
    const sn_json *doc;

    *out = (sn_record){0};
    if (sn_json_load(&doc, arena, sn_record_path(arena, store, recipe), NULL) ||
        sn_format_check(doc, FORMAT, NULL) ||
        sn_digest_read(&out->recipe, doc, doc->root, "recipe", NULL) ||
        !sn_digest_equal(&out->recipe, recipe) ||
        sn_object_read(&out->object, doc, doc->root, NULL) ||
        sn_json_string(&out->stem, doc, doc->root, "stem", NULL) ||
        sn_json_string(&out->version, doc, doc->root, "version", NULL) ||
        sn_json_string(&out->origin, doc, doc->root, "origin", NULL) ||
        sn_json_string(&out->compiler, doc, doc->root, "compiler", NULL))
        return sn_fail(err, SN_ERR_NOT_FOUND, "the store has no record of %s", recipe->hex);
    out->fields = sn_json_get(doc->root, "fields");
    return SN_OK;
}

static void add_text(cJSON *root, const char *key, const char *text)
{
    cJSON_AddStringToObject(root, key, text ? text : "");
}

/* Not synced: one that a power cut tears reads as missing. */
sn_status sn_record_write(sn_store *store, const sn_record *record, sn_error *err)
{
    cJSON *root = cJSON_CreateObject();
    sn_arena arena = {0};
    const char *draft;
    sn_status st;
    char *text;

    cJSON_AddNumberToObject(root, "format", FORMAT);
    add_text(root, "recipe", record->recipe.hex);
    add_text(root, "stem", record->stem);
    add_text(root, "version", record->version);
    sn_object_write(root, &record->object);
    add_text(root, "origin", record->origin);
    add_text(root, "compiler", record->compiler);
    if (record->fields)
        cJSON_AddItemReferenceToObject(root, "fields", (cJSON *)record->fields);
    text = cJSON_PrintUnformatted(root);
    if (!(st = sn_store_draft(&draft, &arena, store, text, strlen(text), err)))
        st = sn_rename(draft, sn_record_path(&arena, store, &record->recipe), err);
    cJSON_free(text);
    cJSON_Delete(root);
    sn_arena_free(&arena);
    return st;
}
