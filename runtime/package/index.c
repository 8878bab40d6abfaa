#include "runtime/package/index.h"

#include <string.h>

#include "runtime/base/file.h"
#include "runtime/base/path.h"
#include "runtime/base/suggest.h"
#include "runtime/base/words.h"

static sn_status read_file(sn_index_file *file, const sn_json *doc, const cJSON *node,
                           sn_error *err)
{
    SN_TRY(sn_json_string(&file->path, doc, node, "path", err));
    SN_TRY(sn_json_int(&file->size, doc, node, "size", err));
    SN_TRY(sn_json_string(&file->sha256, doc, node, "sha256", err));
    if (!sn_path_is_safe(file->path))
        return sn_json_fail(err, doc, node, "the path %s leaves the folder", file->path);
    return SN_OK;
}

static sn_status read_entry(sn_index_entry *entry, sn_arena *arena, const sn_json *doc,
                            const cJSON *node, sn_error *err)
{
    const cJSON *item;

    SN_TRY(sn_json_string(&entry->stem, doc, node, "stem", err));
    SN_TRY(sn_json_string(&entry->model, doc, node, "model", err));
    SN_TRY(sn_json_object(&entry->axes, doc, node, "axes", err));
    SN_TRY(sn_json_string(&entry->key, doc, node, "key", err));
    SN_TRY(read_file(&entry->file, doc, node, err));
    entry->splat = cJSON_IsTrue(sn_json_get(node, "splat"));
    cJSON_ArrayForEach (item, sn_json_get(node, "weights")) {
        sn_index_file *file = SN_PUSH(arena, entry->weights, entry->weight_count);

        SN_TRY(file ? read_file(file, doc, item, err) : sn_fail_memory(err));
    }
    return SN_OK;
}

sn_status sn_index_load(sn_index *out, sn_arena *arena, const char *folder, sn_error *err)
{
    const char *path = sn_path_join(arena, folder, SN_INDEX_FILE);
    const cJSON *entries, *node;
    const sn_json *doc;
    int64_t format;
    sn_status st;

    *out = (sn_index){0};
    if (!path)
        return sn_fail_memory(err);
    if ((st = sn_json_load(&doc, arena, path, err))) {
        if (st == SN_ERR_NOT_FOUND)
            sn_error_append(err, "; run `sn-build` to make the folder");
        return st;
    }
    SN_TRY(sn_json_int(&format, doc, doc->root, "format", err));
    if (format != SN_INDEX_FORMAT)
        return sn_fail(err, SN_ERR_UNSUPPORTED,
                       "%s has index format %lld, and this release reads format %d; upgrade it",
                       path, (long long)format, SN_INDEX_FORMAT);
    SN_TRY(sn_json_string(&out->name, doc, doc->root, "name", err));
    SN_TRY(sn_json_string(&out->version, doc, doc->root, "version", err));
    SN_TRY(sn_json_array(&entries, doc, doc->root, "artifacts", err));
    out->pending = sn_json_get(doc->root, "pending");
    cJSON_ArrayForEach (node, out->pending)
        if (!cJSON_IsString(node) || !sn_path_is_safe(node->valuestring))
            return sn_json_fail(err, doc, node, "must be a path inside the folder");
    cJSON_ArrayForEach (node, entries) {
        sn_index_entry *entry = SN_PUSH(arena, out->entries, out->count);

        SN_TRY(entry ? read_entry(entry, arena, doc, node, err) : sn_fail_memory(err));
    }
    return SN_OK;
}

static bool add_file(cJSON *node, const sn_index_file *file)
{
    return cJSON_AddStringToObject(node, "path", file->path) &&
           cJSON_AddNumberToObject(node, "size", (double)file->size) &&
           cJSON_AddStringToObject(node, "sha256", file->sha256);
}

static bool add_entry(cJSON *node, const sn_index_entry *entry)
{
    bool ok = cJSON_AddStringToObject(node, "stem", entry->stem) &&
              cJSON_AddStringToObject(node, "model", entry->model) &&
              cJSON_AddItemToObject(node, "axes", cJSON_Duplicate(entry->axes, true)) &&
              cJSON_AddStringToObject(node, "key", entry->key) && add_file(node, &entry->file) &&
              (!entry->splat || cJSON_AddTrueToObject(node, "splat"));
    cJSON *weights = entry->weight_count ? cJSON_AddArrayToObject(node, "weights") : NULL;

    for (size_t i = 0; ok && i < entry->weight_count; i++)
        ok = add_file(sn_json_append(weights), &entry->weights[i]);
    return ok;
}

/* The caller frees the text; NULL when memory runs out. */
static char *print_index(const sn_index *index)
{
    cJSON *tree = cJSON_CreateObject();
    bool ok = cJSON_AddNumberToObject(tree, "format", SN_INDEX_FORMAT) &&
              cJSON_AddStringToObject(tree, "name", index->name) &&
              cJSON_AddStringToObject(tree, "version", index->version);
    cJSON *entries = cJSON_AddArrayToObject(tree, "artifacts");
    char *text;

    for (size_t i = 0; ok && i < index->count; i++)
        ok = add_entry(sn_json_append(entries), &index->entries[i]);
    if (ok && index->pending)
        ok = cJSON_AddItemToObject(tree, "pending", cJSON_Duplicate(index->pending, true));
    text = ok && entries ? cJSON_Print(tree) : NULL;
    cJSON_Delete(tree);
    return text;
}

sn_status sn_index_write(const char *folder, const sn_index *index, sn_error *err)
{
    sn_arena arena = {0};
    sn_buf old = {0};
    const char *path = sn_path_join(&arena, folder, SN_INDEX_FILE);
    char *printed = print_index(index);
    const char *text = printed ? sn_arena_printf(&arena, "%s\n", printed) : NULL;
    sn_status st = SN_OK;

    if (!path || !text)
        st = sn_fail_memory(err);
    else if (sn_file_read(&old, path, NULL) || strcmp(sn_buf_text(&old), text) != 0)
        st = sn_file_write(path, &(sn_span){text, strlen(text)}, 1, err);
    cJSON_free(printed);
    sn_buf_free(&old);
    sn_arena_free(&arena);
    return st;
}

sn_status sn_index_keep_model(sn_index *index, sn_arena *arena, const char *model, sn_error *err)
{
    sn_words models = {0};
    size_t kept = 0;

    for (size_t i = 0; i < index->count; i++)
        if (!sn_words_has(models, index->entries[i].model) &&
            !sn_words_add(&models, arena, index->entries[i].model))
            return sn_fail_memory(err);
    if (!models.count)
        return sn_fail(err, SN_ERR_NOT_FOUND, "the index lists nothing; run `sn-build`");
    if (!model && models.count > 1) {
        sn_error_set(err, SN_ERR_INVALID, "name one of the models:");
        for (size_t i = 0; i < models.count; i++)
            sn_error_append(err, "%s %s", i ? "," : "", models.items[i]);
        return SN_ERR_INVALID;
    }
    if (model && !sn_words_has(models, model)) {
        sn_error_set(err, SN_ERR_NOT_FOUND, "no model called %s has been built", model);
        sn_error_suggest(err, model, models.items);
        return SN_ERR_NOT_FOUND;
    }
    for (size_t i = 0; i < index->count; i++)
        if (!model || !strcmp(index->entries[i].model, model))
            index->entries[kept++] = index->entries[i];
    index->count = kept;
    return SN_OK;
}
