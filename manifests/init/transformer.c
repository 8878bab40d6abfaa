#include <string.h>

#include "manifests/expand.h"
#include "manifests/init/draft.h"
#include "manifests/template.h"

enum { USUAL_SEQ = 128, MOST_BATCH = 256 };

/* transformers' model_type is also the bundled graph's name. */
static const struct family {
    const char *type, *role;
} families[] = {{"bert", "encoder"}, {"llama", "decoder"}, {"qwen3", "decoder"}};

static sn_status find_family(const struct family **out, const sn_init *init)
{
    const sn_json *doc = init->config;
    const char *type;
    sn_status st;

    if (sn_json_get(doc->root, "_class_name"))
        return sn_json_fail(init->err, doc, sn_json_get(doc->root, "_class_name"),
                            "of diffusers' models init knows only a whole SDXL pipeline; for one "
                            "part, or for Wan, write a manifest (docs/manifest.md) with a graph of "
                            "docs/diffusion.md");
    SN_TRY(sn_json_string(&type, doc, doc->root, "model_type", init->err));
    for (*out = families; *out < families + SN_COUNT(families); ++*out)
        if (!strcmp((*out)->type, type))
            return SN_OK;
    st = sn_json_fail(init->err, doc, sn_json_get(doc->root, "model_type"),
                      "no bundled graph implements \"%s\", only", type);
    for (size_t i = 0; i < SN_COUNT(families); i++)
        sn_error_append(init->err, "%s %s", i ? "," : "", families[i].type);
    return st;
}

/* A decoder's activations can pass fp16's range, unless it was saved in fp16 and so is known not
 * to. */
static const char *dtype_of(const sn_init *init, const struct family *family)
{
    const cJSON *root = init->config->root, *given = sn_json_get(root, "dtype");
    const char *saved = cJSON_GetStringValue(given ? given : sn_json_get(root, "torch_dtype"));

    if (!strcmp(family->role, "encoder"))
        return saved && !strcmp(saved, "bfloat16") ? "bf16" : "fp16";
    return saved && !strcmp(saved, "float16") ? "fp16" : "bf16";
}

static sn_status set_matrix(cJSON *matrix, const sn_init *init, const sn_init_model *model,
                            const struct family *family)
{
    sn_axis axes[] = {{"batch", 1, 1}, {"seq", 1, 1}}, seq;
    sn_graph_request request = {NULL, init->config, NULL, SN_F16, axes, SN_COUNT(axes)};
    sn_arena *arena = init->arena;
    const sn_graph *graph;

    SN_TRY(sn_graph_file_load(&request.file, arena, family->type, ".", init->err));
    SN_TRY(sn_graph_expand(&graph, arena, &request, init->err));
    SN_TRY(sn_graph_axis_limits(&seq, arena, &request, "seq", init->err));
    SN_TRY(sn_init_set_axis(matrix, init, "batch",
                            sn_arena_printf(arena, "[1, {\"min\": 1, \"max\": %d}]", MOST_BATCH)));
    SN_TRY(sn_init_set_axis(matrix, init, "seq",
                            sn_arena_printf(arena, "[%lld, {\"min\": 1, \"max\": %lld}]",
                                            (long long)(seq.max < USUAL_SEQ ? seq.max : USUAL_SEQ),
                                            (long long)seq.max)));
    SN_TRY(sn_init_set_axis(matrix, init, "dtype",
                            sn_arena_printf(arena, "[\"%s\"]", dtype_of(init, family))));
    SN_TRY(sn_init_set_arch(matrix, init, model));
    for (size_t i = 0; i < init->matrix.axes.count; i++) {
        const char *text = init->matrix.axes.items[i];

        SN_TRY(sn_init_set_axis(
            matrix, init, sn_arena_printf(arena, "%.*s", (int)strcspn(text, "="), text), "[]"));
    }
    return SN_OK;
}

sn_status sn_init_transformer(const cJSON **out, const sn_init *init, const sn_init_model *model)
{
    cJSON *root = sn_init_root(init, model), *entry;
    const struct family *family;

    SN_TRY(find_family(&family, init));
    entry = cJSON_AddObjectToObject(cJSON_AddObjectToObject(root, "models"),
                                    init->matrix.models.count ? init->matrix.models.items[0]
                                                              : family->role);
    cJSON_AddStringToObject(entry, "graph", family->type);
    cJSON_AddStringToObject(entry, "config", sn_template_quote(init->arena, model->config));
    if (model->weights)
        cJSON_AddStringToObject(entry, "weights", sn_template_quote(init->arena, model->weights));
    *out = root;
    return set_matrix(cJSON_AddObjectToObject(entry, "matrix"), init, model, family);
}
