/* SDXL as diffusers saves it: a folder for each part. */
#include <string.h>

#include "manifests/init/draft.h"
#include "manifests/template.h"
#include "runtime/base/suggest.h"

/* The sizes that SDXL was trained at, from square to 7:4 either way. */
#define USUAL_DIMS "[[1024, 1024], [896, 1152], [1152, 896], [768, 1344], [1344, 768]]"

static const struct part {
    const char *name, *graph, *config, *weights;
    bool guided;      /* it runs the prompt and the negative prompt as one batch */
    const char *rest; /* its entry's other keys */
} parts[] = {
    {"text_encoder", "clip", "config", "model", true,
     "{\"group\": \"clip\", \"outputs\": [\"penultimate_hidden_state\"], \"matrix\": {\"dims\": "
     "[]}}"},
    {"text_encoder_2", "clip", "config", "model", true,
     "{\"group\": \"clip\", \"outputs\": [\"penultimate_hidden_state\", \"text_embeds\"], "
     "\"matrix\": {\"dims\": []}}"},
    {"unet", "unet", "config", "diffusion_pytorch_model", true, "{\"matrix\": {}}"},
    {"scheduler", "euler", "scheduler_config", NULL, false, "{\"matrix\": {}}"},
    {"vae", "vae", "config", "diffusion_pytorch_model", false, "{\"matrix\": {}}"},
};

static bool is_wanted(const sn_init *init, const struct part *part)
{
    return !init->matrix.models.count || sn_words_has(init->matrix.models, part->name) ||
           (!strcmp(part->graph, "clip") && sn_words_has(init->matrix.models, "clip"));
}

static sn_status check_request(const sn_init *init)
{
    static const char *names[] = {
        "clip", "text_encoder", "text_encoder_2", "unet", "scheduler", "vae", NULL};
    const sn_json *doc = init->config;
    const char *class;

    SN_TRY(sn_json_string(&class, doc, doc->root, "_class_name", init->err));
    if (strcmp(class, "StableDiffusionXLPipeline") != 0)
        return sn_json_fail(init->err, doc, sn_json_get(doc->root, "_class_name"),
                            "init knows the pipeline StableDiffusionXLPipeline, and not %s", class);
    for (size_t i = 0; i < init->matrix.models.count; i++)
        if (!sn_words_has((sn_words){names, SN_COUNT(names) - 1}, init->matrix.models.items[i])) {
            sn_error_set(init->err, SN_ERR_INVALID, "SDXL has no part \"%s\"",
                         init->matrix.models.items[i]);
            sn_error_suggest(init->err, init->matrix.models.items[i], names);
            return SN_ERR_INVALID;
        }
    return SN_OK;
}

static void add_location(cJSON *entry, const char *key, const sn_init *init,
                         const sn_init_model *model, const char *file)
{
    int folder = (int)(strlen(model->config) - strlen(SN_INIT_PIPELINE));

    cJSON_AddStringToObject(
        entry, key,
        sn_template_quote(init->arena,
                          sn_arena_printf(init->arena, "%.*s%s", folder, model->config, file)));
}

/* The fp16 variant is half the download. */
static sn_status add_weights(cJSON *entry, const sn_init *init, const sn_init_model *model,
                             const struct part *part)
{
    static const char *const endings[] = {"fp16.safetensors", "safetensors.index.fp16.json",
                                          "safetensors", "safetensors.index.json"};

    for (size_t i = 0; part->weights && i < SN_COUNT(endings); i++) {
        const char *file =
            sn_arena_printf(init->arena, "%s/%s.%s", part->name, part->weights, endings[i]);

        if (sn_words_has(model->files, file)) {
            add_location(entry, "weights", init, model, file);
            return SN_OK;
        }
    }
    return !part->weights || init->splat
               ? SN_OK
               : sn_fail(init->err, SN_ERR_NOT_FOUND,
                         "%s/ has no %s.safetensors; --splat does without", part->name,
                         part->weights);
}

/* `batch` counts pictures. In fp8 only the UNet is, and the rest meet it in bf16. */
static sn_status add_axes(cJSON *matrix, const sn_init *init, const struct part *part,
                          const cJSON *dtypes)
{
    cJSON *item, *own;

    SN_TRY(sn_init_set_axis(matrix, init, "batch", "[1]"));
    cJSON_ArrayForEach (item, sn_json_get(matrix, "batch"))
        for (cJSON *end = item->child ? item->child : item; part->guided && end;
             end = end == item ? NULL : end->next)
            cJSON_SetNumberValue(end, 2 * end->valuedouble);
    if (!strcmp(part->name, "unet"))
        return SN_OK;
    cJSON_ArrayForEach (item, dtypes)
        if (cJSON_IsString(item) && !strcmp(item->valuestring, "fp8") &&
            (own = cJSON_AddArrayToObject(matrix, "dtype")))
            cJSON_AddItemToArray(own, cJSON_CreateString("bf16"));
    return SN_OK;
}

sn_status sn_init_diffusers(const cJSON **out, const sn_init *init, const sn_init_model *model)
{
    cJSON *root = sn_init_root(init, model), *matrix = cJSON_AddObjectToObject(root, "matrix");
    cJSON *models = cJSON_AddObjectToObject(root, "models");

    SN_TRY(check_request(init));
    SN_TRY(sn_init_set_axis(matrix, init, "dims", USUAL_DIMS));
    SN_TRY(sn_init_set_axis(matrix, init, "dtype", "[\"fp16\"]"));
    SN_TRY(sn_init_set_arch(matrix, init, model));
    for (const struct part *part = parts; part < parts + SN_COUNT(parts); part++) {
        cJSON *entry, *rest;

        if (!is_wanted(init, part))
            continue;
        entry = cJSON_AddObjectToObject(models, part->name);
        cJSON_AddStringToObject(entry, "graph", part->graph);
        add_location(entry, "config", init, model,
                     sn_arena_printf(init->arena, "%s/%s.json", part->name, part->config));
        SN_TRY(add_weights(entry, init, model, part));
        SN_TRY(sn_json_own(init->arena, rest = cJSON_Parse(part->rest), init->err));
        for (const cJSON *key = rest->child; key; key = key->next)
            cJSON_AddItemToObject(entry, key->string, cJSON_Duplicate(key, true));
        SN_TRY(add_axes((cJSON *)sn_json_get(entry, "matrix"), init, part,
                        sn_json_get(matrix, "dtype")));
    }
    *out = root;
    return SN_OK;
}
