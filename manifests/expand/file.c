/* Finding a graph file, and the kernel sources that it names. */
#include <string.h>

#include "manifests/expand.h"
#include "runtime/base/file.h"
#include "runtime/base/path.h"
#include "runtime/base/suggest.h"
#include "runtime/base/words.h"

enum { FORMAT = 1 };

extern const sn_embedded sn_bundled_graphs[];

static sn_status load_bundled(const sn_json **out, sn_arena *arena, const char *name, sn_error *err)
{
    sn_words known = {0};

    for (const sn_embedded *file = sn_bundled_graphs; file->name; file++) {
        const char *stem =
            sn_arena_printf(arena, "%.*s", (int)strcspn(file->name, "."), file->name);

        if (!strcmp(stem, name))
            return sn_json_parse(out, arena, name, file->text, file->size, err);
        sn_words_add(&known, arena, stem);
    }
    sn_error_set(err, SN_ERR_NOT_FOUND, "there is no bundled graph \"%s\"", name);
    sn_error_suggest(err, name, known.items);
    return SN_ERR_NOT_FOUND;
}

static sn_status load_source(sn_graph_file *file, sn_arena *arena, const char *folder,
                             const cJSON *node, sn_error *err)
{
    const char *name;
    sn_buf text = {0};
    sn_status st;

    SN_TRY(sn_json_string(&name, file->doc, node, "source", err));
    for (size_t i = 0; i < file->source_count; i++)
        if (!strcmp(file->sources[i].name, name))
            return SN_OK;
    if (!(st = sn_file_read(&text, sn_path_join(arena, folder, name), err)) &&
        strlen(sn_buf_text(&text)) != text.size)
        st = sn_fail(err, SN_ERR_INVALID, "%s holds a NUL byte; save it as UTF-8", name);
    if (st)
        sn_json_blame(err, file->doc, sn_json_get(node, "source"));
    else
        *SN_PUSH(arena, file->sources, file->source_count) =
            (sn_embedded){name, sn_arena_strdup(arena, sn_buf_text(&text)), text.size};
    sn_buf_free(&text);
    return st;
}

static sn_status load_sources(sn_graph_file *file, sn_arena *arena, const char *folder,
                              const cJSON *node, sn_error *err)
{
    const char *op = cJSON_GetStringValue(sn_json_get(node, "op"));

    if (op && !strcmp(op, "cuda"))
        return load_source(file, arena, folder, node, err);
    for (const cJSON *child = node->child; child; child = child->next)
        SN_TRY(load_sources(file, arena, folder, child, err));
    return SN_OK;
}

static sn_status check_format(const sn_json *doc, sn_error *err)
{
    const cJSON *root;
    int64_t format = FORMAT;

    SN_TRY(sn_json_object(&root, doc, doc->root, NULL, err));
    if (sn_json_get(root, "format"))
        SN_TRY(sn_json_int(&format, doc, root, "format", err));
    if (format > FORMAT)
        return sn_fail(err, SN_ERR_UNSUPPORTED, "%s has format %lld, which needs a newer release",
                       doc->name, (long long)format);
    return SN_OK;
}

sn_status sn_graph_file_load(const sn_graph_file **out, sn_arena *arena, const char *name,
                             const char *folder, sn_error *err)
{
    sn_graph_file *file = SN_NEW(arena, sn_graph_file, 1);
    const char *path;

    *out = file;
    if (!strpbrk(name, "./"))
        return load_bundled(&file->doc, arena, name, err);
    path = sn_path_join(arena, folder, name);
    SN_TRY(sn_json_load(&file->doc, arena, path, err));
    SN_TRY(check_format(file->doc, err));
    return load_sources(file, arena, sn_path_folder(arena, path), file->doc->root, err);
}
