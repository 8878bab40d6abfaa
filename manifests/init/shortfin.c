/* A shortfin SDXL config, as a manifest with the files and the bucket of shark-ai's builder. */
#include <string.h>
#include <unistd.h>

#include "manifests/init/draft.h"
#include "manifests/init/flags.h"
#include "manifests/template.h"
#include "runtime/base/suggest.h"

#define BUCKET "https://sharkpublic.blob.core.windows.net/sharkpublic"
#define HIP_TARGET "--iree-hip-target="
#define RELEASE "11182024"

enum { CLIP, UNET, SCHEDULER, VAE, PARTS };

static const char *const part_names[] = {"clip", "unet", "scheduler", "vae", NULL};

typedef struct part {
    const char *label, *dtype; /* as file names have them */
    const cJSON *batches;
    bool chosen;
} part;

/* How IREE is told of one kind of target, and what goes before a target in a module's name. */
static const struct backend {
    const char *start, *prefix, *device, *option;
} backends[] = {
    {"gfx", "amdgpu-", "--iree-hal-target-device=hip", "--iree-rocm-target="},
    {"sm_", "", "--iree-hal-target-device=cuda", "--iree-cuda-target="},
    {"", "cpu-", "--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu="},
};

typedef struct sdxl {
    const sn_init *init;
    const sn_init_sdxl *options;
    sn_arena *arena;
    const char *bucket;
    const struct backend *backend;
    cJSON *archs, *models;
    part parts[PARTS];
} sdxl;

bool sn_init_is_shortfin(const sn_json *config)
{
    return !sn_json_get(config->root, "model_type") &&
           (sn_json_get(config->root, "max_seq_len") || sn_json_get(config->root, "dims"));
}

static sn_status read_text(const char **out, const sdxl *s, const char *key)
{
    const sn_json *doc = s->init->config;

    return sn_json_get(doc->root, key) ? sn_json_string(out, doc, doc->root, key, s->init->err)
                                       : SN_OK;
}

static sn_status read_dtype(sdxl *s, int which)
{
    const char *key = sn_arena_printf(s->arena, "%s_dtype", part_names[which]), *text = "fp16";
    const sn_json *doc = s->init->config;
    sn_coordinate value;

    SN_TRY(read_text(&text, s, key));
    if (sn_coordinate_parse(&value, s->arena, "dtype", text, NULL) ||
        !strstr(" fp16 fp32 bf16 i8 ", sn_arena_printf(s->arena, " %s ", value.text)))
        return sn_json_fail(s->init->err, doc, sn_json_get(doc->root, key),
                            "must be float16, float32, bfloat16 or int8");
    s->parts[which].dtype = value.text;
    return SN_OK;
}

static sn_status read_config(sdxl *s)
{
    static const char *const keys[] = {"max_seq_len",
                                       "num_latents_channels",
                                       "dims",
                                       "clip_batch_sizes",
                                       "unet_batch_sizes",
                                       "vae_batch_sizes",
                                       "scheduler_batch_sizes",
                                       "base_model_name",
                                       "scheduler_id",
                                       "clip_dtype",
                                       "unet_dtype",
                                       "vae_dtype",
                                       "use_i8_punet",
                                       "clip_module_name",
                                       "unet_module_name",
                                       "vae_module_name",
                                       "scheduler_module_name",
                                       "unet_fn_name",
                                       "module_abi_version",
                                       NULL};
    const sn_json *doc = s->init->config;
    const char *scheduler = "EulerDiscrete";
    sn_error *err = s->init->err;
    bool quantised = false;
    const cJSON *dims;
    int64_t number;

    SN_TRY(sn_json_check_keys(doc, doc->root, keys, err));
    SN_TRY(sn_json_int(&number, doc, doc->root, "max_seq_len", err));
    SN_TRY(sn_json_int(&number, doc, doc->root, "num_latents_channels", err));
    SN_TRY(sn_json_array(&dims, doc, doc->root, "dims", err));
    SN_TRY(read_text(&scheduler, s, "scheduler_id"));
    if (sn_json_get(doc->root, "use_i8_punet"))
        SN_TRY(sn_json_bool(&quantised, doc, doc->root, "use_i8_punet", err));
    for (int i = 0; i < PARTS; i++) {
        s->parts[i].label = part_names[i];
        SN_TRY(read_dtype(s, i));
        SN_TRY(sn_json_array(&s->parts[i].batches, doc, doc->root,
                             sn_arena_printf(s->arena, "%s_batch_sizes", part_names[i]), err));
    }
    s->parts[SCHEDULER].label =
        sn_arena_printf(s->arena, "%sScheduler", sn_init_word(s->arena, scheduler));
    if (strcmp(s->parts[UNET].dtype, "i8") != 0)
        s->parts[SCHEDULER].dtype = s->parts[UNET].dtype;
    if (quantised || !strcmp(s->parts[UNET].dtype, "i8"))
        s->parts[UNET].label = "punet", s->parts[UNET].dtype = "i8";
    return SN_OK;
}

static sn_status choose_parts(sdxl *s)
{
    sn_words wanted = s->init->matrix.models;

    for (size_t i = 0; i < wanted.count; i++) {
        int which = 0;

        while (which < PARTS && strcmp(wanted.items[i], part_names[which]) != 0 &&
               strcmp(wanted.items[i], s->parts[which].label) != 0)
            which++;
        if (which == PARTS) {
            sn_error_set(s->init->err, SN_ERR_INVALID, "SDXL has no part \"%s\"", wanted.items[i]);
            sn_error_suggest(s->init->err, wanted.items[i], part_names);
            return SN_ERR_INVALID;
        }
        s->parts[which].chosen = true;
    }
    for (int i = 0; i < PARTS; i++)
        s->parts[i].chosen = (s->parts[i].chosen || !wanted.count) && s->parts[i].batches->child;
    return SN_OK;
}

static sn_status choose_targets(sdxl *s)
{
    const cJSON *item;
    cJSON *given;

    SN_TRY(sn_init_axis(&given, s->init, "arch"));
    sn_json_own(s->arena, s->archs = cJSON_CreateArray(), NULL);
    if (!given)
        cJSON_AddItemToArray(s->archs, cJSON_CreateString("gfx942"));
    s->backend = backends;
    cJSON_ArrayForEach (item, given) {
        const char *arch = cJSON_IsString(item) ? item->valuestring : "";
        const struct backend *backend = backends;

        arch += strncmp(arch, "amdgpu-", 7) ? 0 : 7;
        while (strncmp(arch, backend->start, strlen(backend->start)) != 0)
            backend++;
        if (!*backend->start && strncmp(arch, "cpu-", 4) != 0)
            return sn_fail(s->init->err, SN_ERR_INVALID,
                           "IREE's targets are like gfx942, sm_90 or cpu-host, not \"%s\"", arch);
        if (item != given->child && s->backend != backend)
            return sn_fail(s->init->err, SN_ERR_INVALID,
                           "one manifest takes one kind of target, as each has its own flags");
        s->backend = backend;
        cJSON_AddItemToArray(s->archs, cJSON_CreateString(*backend->start ? arch : arch + 4));
    }
    return SN_OK;
}

static void add_text(cJSON *list, const char *text)
{
    cJSON_AddItemToArray(list, cJSON_CreateString(text));
}

static cJSON *add_model(const sdxl *s, int which, const char *suffix, const char *file)
{
    cJSON *model = cJSON_AddObjectToObject(
        s->models, sn_arena_printf(s->arena, "%s%s", part_names[which], suffix));
    cJSON *groups = cJSON_AddArrayToObject(model, "group");

    add_text(groups, part_names[which]);
    if (which == UNET && strcmp(s->parts[UNET].label, "unet") != 0)
        add_text(groups, s->parts[UNET].label);
    cJSON_AddStringToObject(model, "file", file);
    return model;
}

/* A model with one artifact for each of the part's shapes. */
static cJSON *add_shaped(const sdxl *s, int which, const char *suffix, const char *ending)
{
    const cJSON *config = s->init->config->root;
    bool text = which == CLIP || which == UNET;
    cJSON *model = add_model(s, which, suffix,
                             sn_arena_printf(s->arena, "{name}_%s_bs{batch}%s%s_{dtype}%s",
                                             s->parts[which].label, text ? "_{seq}" : "",
                                             which == CLIP ? "" : "_{dims}", ending));
    cJSON *matrix = cJSON_AddObjectToObject(model, "matrix");

    cJSON_AddItemToObject(matrix, "batch", cJSON_Duplicate(s->parts[which].batches, true));
    if (text)
        cJSON_AddItemToArray(cJSON_AddArrayToObject(matrix, "seq"),
                             cJSON_Duplicate(sn_json_get(config, "max_seq_len"), true));
    if (which != CLIP)
        cJSON_AddItemToObject(matrix, "dims", cJSON_Duplicate(sn_json_get(config, "dims"), true));
    add_text(cJSON_AddArrayToObject(matrix, "dtype"), s->parts[which].dtype);
    return model;
}

/* The target comes from the matrix alone, so a flag that names one must agree, and is then left
 * out. */
static sn_status add_flag(cJSON *command, cJSON *inputs, const sdxl *s, const char *flag)
{
    const char *equals = strchr(flag, '=');

    for (size_t i = 0; i < SN_COUNT(backends); i++)
        if (equals && (!strncmp(flag, backends[i].option, strlen(backends[i].option)) ||
                       !strncmp(flag, HIP_TARGET, strlen(HIP_TARGET)))) {
            if (s->archs->child->next || strcmp(equals + 1, s->archs->child->valuestring) != 0)
                return sn_fail(
                    s->init->err, SN_ERR_INVALID,
                    "the flag file has %s, which is not the one target that --arch gives", flag);
            return SN_OK;
        }
    if (!strncmp(flag, "--iree-hal-target-backends=", 27) ||
        !strncmp(flag, "--iree-hal-target-device=", 25))
        return SN_OK;
    if (equals && strchr(equals, '.') && !access(equals + 1, R_OK))
        add_text(inputs, sn_template_quote(s->arena, equals + 1));
    add_text(command, sn_template_quote(s->arena, flag));
    return SN_OK;
}

static sn_status add_module(const sdxl *s, int which)
{
    cJSON *model =
        add_shaped(s, which, "", sn_arena_printf(s->arena, "_%s{arch}.vmfb", s->backend->prefix));
    cJSON *command = cJSON_AddArrayToObject(model, "command"),
          *inputs = cJSON_AddArrayToObject(model, "inputs"), *toolchain;
    sn_words flags = {0};

    cJSON_AddItemToObject((cJSON *)sn_json_get(model, "matrix"), "arch",
                          cJSON_Duplicate(s->archs, true));
    add_text(command, "iree-compile");
    add_text(command, sn_arena_printf(s->arena, "{artifact:%s_mlir}", part_names[which]));
    add_text(command, s->backend->device);
    add_text(command,
             sn_arena_printf(s->arena, "%s{arch}",
                             s->backend == backends && s->options->hip ? HIP_TARGET
                                                                       : s->backend->option));
    SN_TRY(sn_flags_for(&flags, s->arena, s->options->flags ? s->options->flags : "",
                        part_names[which], s->init->err));
    for (size_t i = 0; i < flags.count; i++)
        SN_TRY(add_flag(command, inputs, s, flags.items[i]));
    add_text(command, "-o");
    add_text(command, "{output}");
    if (!inputs->child)
        cJSON_DeleteItemFromObject(model, "inputs");
    if (s->options->compiler) {
        cJSON_AddStringToObject(toolchain = cJSON_AddObjectToObject(model, "toolchain"), "version",
                                s->options->compiler);
        cJSON_AddItemToObject(
            toolchain, "probe",
            cJSON_CreateStringArray((const char *[]){"iree-compile", "--version"}, 2));
    }
    cJSON_AddStringToObject(cJSON_AddObjectToObject(model, "prebuilt"), "url",
                            sn_arena_printf(s->arena, "%s/sdxl/{version}/vmfbs/{file}", s->bucket));
    return SN_OK;
}

static void add_weights(const sdxl *s, int which)
{
    const part *p = &s->parts[which];
    const char *file =
        sn_arena_printf(s->arena, s->init->splat ? "%s_splat_%s.irpa" : "{name}_%s_dataset_%s.irpa",
                        p->label, p->dtype);

    if (p->chosen)
        cJSON_AddStringToObject(add_model(s, which, "_weights", file), "url",
                                sn_arena_printf(s->arena, "%s/sdxl/weights/{file}", s->bucket));
}

sn_status sn_init_shortfin(cJSON **out, const sn_init *init, const sn_init_sdxl *options)
{
    sdxl s = {init, options, init->arena};
    char *bucket = sn_arena_strdup(s.arena, options->bucket ? options->bucket : BUCKET);
    const char *name = "SDXL";

    for (size_t end = strlen(bucket); end && bucket[end - 1] == '/'; end--)
        bucket[end - 1] = '\0';
    s.bucket = sn_template_quote(s.arena, bucket);
    SN_TRY(read_config(&s));
    SN_TRY(read_text(&name, &s, "base_model_name"));
    SN_TRY(choose_parts(&s));
    SN_TRY(choose_targets(&s));
    cJSON_AddStringToObject(*out = sn_json_new(s.arena), "name",
                            strcasecmp(name, "sdxl") ? name : "stable_diffusion_xl_base_1_0");
    cJSON_AddStringToObject(*out, "version", RELEASE);
    s.models = cJSON_AddObjectToObject(*out, "models");
    for (int i = 0; i < PARTS; i++)
        if (s.parts[i].chosen)
            SN_TRY(add_module(&s, i));
    add_weights(&s, CLIP);
    add_weights(&s, VAE);
    add_weights(&s, UNET);
    for (int i = 0; i < PARTS; i++)
        if (s.parts[i].chosen)
            cJSON_AddStringToObject(
                add_shaped(&s, i, "_mlir", ".mlir"), "url",
                sn_arena_printf(s.arena, "%s/sdxl/{version}/mlir/{file}", s.bucket));
    return SN_OK;
}
