#include "runtime/package/shards.h"

#include <dirent.h>
#include <string.h>

#include "runtime/base/path.h"

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

bool sn_shards_is_index(const char *path)
{
    return ends_with(path, ".json");
}

bool sn_shards_is_gguf(const char *path)
{
    return ends_with(path, ".gguf");
}

sn_status sn_shards_read(sn_words *out, sn_arena *arena, const sn_json *index, sn_error *err)
{
    const cJSON *map, *entry;
    const char *name;

    SN_TRY(sn_json_object(&map, index, index->root, "weight_map", err));
    cJSON_ArrayForEach (entry, map) {
        SN_TRY(sn_json_string(&name, index, entry, NULL, err));
        if (!sn_path_is_safe(name))
            return sn_json_fail(err, index, entry, "%s is not a file beside the index", name);
        if (!sn_words_has(*out, name) && !sn_words_add(out, arena, name))
            return sn_fail_memory(err);
    }
    return SN_OK;
}

sn_status sn_shards_choose(const char **out, sn_words names, const char *folder, sn_error *err)
{
    static const char *const usual[] = {"model.safetensors", "model.safetensors.index.json"};
    static const char *const endings[] = {".safetensors.index.json", ".safetensors", ".gguf"};
    size_t found = 0;

    for (size_t i = 0; i < SN_COUNT(usual); i++)
        if (sn_words_has(names, *out = usual[i]))
            return SN_OK;
    for (size_t i = 0; !found && i < SN_COUNT(endings); i++)
        for (size_t j = 0; j < names.count; j++)
            if (*names.items[j] != '.' && ends_with(names.items[j], endings[i]))
                *out = names.items[j], found++;
    if (found > 1)
        return sn_fail(err, SN_ERR_INVALID, "%s has several checkpoints; name one of its files",
                       folder);
    return found ? SN_OK
                 : sn_fail(err, SN_ERR_NOT_FOUND, "%s has no safetensors file%s", folder,
                           sn_words_has(names, "pytorch_model.bin")
                               ? "; save the model again with save_pretrained"
                               : "");
}

static sn_status choose_in(const char **path, sn_arena *arena, DIR *folder, sn_error *err)
{
    sn_words names = {0};
    const char *name;

    for (const struct dirent *entry; (entry = readdir(folder));)
        if (!(name = sn_arena_strdup(arena, entry->d_name)) || !sn_words_add(&names, arena, name))
            return sn_fail_memory(err);
    SN_TRY(sn_shards_choose(&name, names, *path, err));
    return (*path = sn_path_join(arena, *path, name)) ? SN_OK : sn_fail_memory(err);
}

sn_status sn_shards_list(sn_words *out, sn_arena *arena, const char *path, sn_error *err)
{
    DIR *folder = opendir(path);
    sn_words names = {0};
    const sn_json *index;
    const char *beside;

    if (folder) {
        sn_status st = choose_in(&path, arena, folder, err);

        closedir(folder);
        SN_TRY(st);
    }
    if (!sn_words_add(out, arena, path) || !(beside = sn_path_folder(arena, path)))
        return sn_fail_memory(err);
    if (!sn_shards_is_index(path))
        return SN_OK;
    SN_TRY(sn_json_load(&index, arena, path, err));
    SN_TRY(sn_shards_read(&names, arena, index, err));
    for (size_t i = 0; i < names.count; i++)
        if (!(path = sn_path_join(arena, beside, names.items[i])) ||
            !sn_words_add(out, arena, path))
            return sn_fail_memory(err);
    return SN_OK;
}
