/* `graph` models: a graph file and a config become a package. */
#include "builders/kinds/graph.h"

#include <string.h>

#include "builders/compiler/chip.h"
#include "builders/nvrtc.h"
#include "builders/prebuilt.h"
#include "builders/tuning.h"
#include "cache/source.h"
#include "cache/tree.h"
#include "cache/url.h"
#include "runtime/base/dtype.h"
#include "runtime/graph/serial.h"
#include "runtime/package/shards.h"

enum { LEAST_DRIVER = 12030 };

static sn_status download_config(const sn_json **out, sn_build *build, const char *url,
                                 const char *version, sn_error *err)
{
    sn_store *store = build->store;
    sn_buf text = {0};
    sn_object object;
    sn_status st;

    /* A dry run's store is read-only, but it cannot know a recipe without the config. */
    if (build->options.dry_run)
        SN_TRY(sn_store_open(&store, build->arena, build->options.cache, false, err));
    SN_TRY(sn_source_get(&object, store, build->net, &(sn_source){url, version, .size = -1}, err));
    if (!(st = sn_store_read(&text, store, &object.sha256, err)))
        st = sn_json_parse(out, build->arena, sn_url_redact(build->arena, url), sn_buf_text(&text),
                           text.size, err);
    sn_buf_free(&text);
    return st;
}

sn_status sn_build_config(const sn_json **out, sn_build *build, const char *location,
                          const char *version, sn_error *err)
{
    const char *key = sn_arena_printf(build->arena, "config %s", location);

    if ((*out = sn_build_recall(build, key)))
        return SN_OK;
    SN_TRY(sn_url_is_remote(location) ? download_config(out, build, location, version, err)
                                      : sn_json_load(out, build->arena, location, err));
    if (!cJSON_IsObject((*out)->root))
        return sn_json_fail(err, *out, (*out)->root, "a config must be an object");
    sn_build_learn(build, key, *out);
    return SN_OK;
}

/* With the build's mutex held. */
static sn_status load_files(sn_graph_request *request, const sn_task *task, sn_error *err)
{
    sn_build *build = task->build;
    const char *name = sn_template_get(task->arena, &task->scope, "graph");
    const char *key = sn_arena_printf(task->arena, "graph %s", name);
    const cJSON *config = sn_task_get(task, "config");

    if (!(request->file = sn_build_recall(build, key))) {
        SN_TRY(sn_task_blame(task, "graph",
                             sn_graph_file_load(&request->file, build->arena,
                                                sn_build_keep(build, name), build->manifest->folder,
                                                err),
                             err));
        sn_build_learn(build, key, request->file);
    }
    if (cJSON_IsObject(config))
        request->config_doc = build->manifest->doc, request->config = config;
    if (!cJSON_IsString(config))
        return SN_OK;
    name =
        sn_build_location(task->arena, build, sn_template_fill(task->arena, &task->scope, config));
    return sn_task_blame(task, "config",
                         sn_build_config(&request->config_doc, build, name, build->version, err),
                         err);
}

/* `dims` stands for two axes: a pair of numbers, or one range for both. */
static size_t read_dims(sn_axis *out, const sn_coordinate *dims)
{
    static const char *const sides[] = {"height", "width"};
    bool pair = cJSON_IsArray(dims->json);

    for (int i = 0; i < 2; i++) {
        out[i].name = sides[i];
        if (!sn_coordinate_bounds(&out[i].min, &out[i].max,
                                  pair ? &(sn_coordinate){.json = cJSON_GetArrayItem(dims->json, i)}
                                       : dims))
            return 0;
    }
    return 2;
}

static bool is_fp8(const sn_task *task)
{
    return !strcmp(sn_artifact_axis(task->item->artifact, "dtype")->text, "fp8");
}

static bool is_gguf(const sn_task *task)
{
    const char *weights = sn_template_get(task->arena, &task->scope, "weights");

    return weights && sn_shards_is_gguf(sn_url_redact(task->arena, weights));
}

/* A GGUF file is quantised as a rule, so that is its default. */
static bool is_quantized(const sn_task *task)
{
    const cJSON *said = sn_task_get(task, "quantized");

    return said ? cJSON_IsTrue(said) : is_gguf(task);
}

static sn_status read_axes(sn_graph_request *request, const sn_task *task, sn_error *err)
{
    const sn_artifact *artifact = task->item->artifact;
    const sn_coordinate *dtype = sn_artifact_axis(artifact, "dtype"),
                        *arch = sn_artifact_axis(artifact, "arch");
    sn_axis *axes = SN_NEW(task->arena, sn_axis, artifact->axis_count + 1);
    const sn_chip *chip;

    if (!dtype || !arch)
        return sn_fail(err, SN_ERR_INVALID, "a graph needs \"%s\" in its matrix",
                       dtype ? "arch" : "dtype");
    request->dtype = strcmp(dtype->text, "fp16") ? SN_BF16 : SN_F16; /* fp8 is among bf16 */
    for (size_t i = 0; i < artifact->axis_count; i++) {
        sn_axis *axis = &axes[request->axis_count];

        axis->name = artifact->axes[i]->axis;
        request->axis_count += strcmp(axis->name, "dims") != 0
                                   ? sn_coordinate_bounds(&axis->min, &axis->max, artifact->axes[i])
                                   : read_dims(axis, artifact->axes[i]);
    }
    request->axes = axes;
    SN_TRY(sn_chip_find(&chip, arch->text, err));
    if (is_fp8(task) && !chip->fp8)
        return sn_fail(err, SN_ERR_INVALID,
                       "%s has no fp8, which starts with sm_89; \"exclude\" leaves the pair out",
                       arch->text);
    return SN_OK;
}

sn_status sn_graph_task_request(sn_graph_request *out, const sn_task *task, sn_error *err)
{
    sn_status st;

    *out = (sn_graph_request){
        .gguf = is_gguf(task),
        .functions = sn_template_list(task->arena, &task->scope, sn_task_get(task, "functions")),
        .outputs = sn_template_list(task->arena, &task->scope, sn_task_get(task, "outputs"))};
    SN_TRY(sn_task_blame(task, "matrix", read_axes(out, task, err), err));
    pthread_mutex_lock(&task->build->mutex);
    st = load_files(out, task, err);
    pthread_mutex_unlock(&task->build->mutex);
    return st;
}

sn_compile_request sn_graph_task_target(const sn_task *task)
{
    const char *target = sn_artifact_axis(task->item->artifact, "arch")->text;

    return (sn_compile_request){NULL,
                                target,
                                sn_json_get(sn_task_get(task, "tiles"), target),
                                .cublaslt = cJSON_IsTrue(sn_task_get(task, "cublaslt")),
                                .fp8 = is_fp8(task),
                                .fp8_attention = is_fp8(task) &&
                                                 cJSON_IsTrue(sn_task_get(task, "fp8_attention")),
                                .quantized = is_quantized(task),
                                .scales = sn_task_get(task, "scales")};
}

static void key_text(sn_key *key, const char *label, const char *text, size_t size)
{
    sn_key_add(key, label, sn_digest_of(text, size).hex);
}

static void key_members(sn_key *key, const sn_task *task, const char *kind, const cJSON *object)
{
    const cJSON *member;

    cJSON_ArrayForEach (member, object)
        sn_key_add(key, sn_arena_printf(task->arena, "%s %s", kind, member->string),
                   sn_json_print(task->arena, member, false));
}

/* Pins may outlast their target's place in the matrix, so this is no error. */
static void note_idle_pins(const sn_task *task, const char *target)
{
    const sn_model *model = task->item->artifact->model;
    const char *key = sn_arena_printf(task->arena, "pins %s %s", model->name, target);

    if (sn_build_recall(task->build, key))
        return;
    sn_build_learn(task->build, key, model);
    for (size_t i = 0; i < model->artifact_count; i++)
        if (!strcmp(sn_artifact_axis(&model->artifacts[i], "arch")->text, target))
            return;
    sn_build_note(task->build, "%s pins tiles for %s, which its matrix lacks", model->name, target);
}

/* Mistakes in the manifest are found before anything is built. Only pins and scales need the whole
 * compiler.
 */
static sn_status check_entry(const sn_task *task, const sn_graph_request *request, sn_error *err)
{
    sn_compile_request compiling = sn_graph_task_target(task);
    const cJSON *target;
    const sn_chip *chip;
    sn_program program;

    SN_TRY(sn_task_blame(task, NULL, sn_graph_check_request(task->arena, request, err), err));
    cJSON_ArrayForEach (target, sn_task_get(task, "tiles")) {
        SN_TRY(sn_task_blame(task, "tiles", sn_chip_find(&chip, target->string, err), err));
        note_idle_pins(task, target->string);
    }
    if (!compiling.pins && !compiling.scales)
        return SN_OK;
    SN_TRY(sn_graph_expand(&compiling.graph, task->arena, request, err));
    return sn_task_blame(task, compiling.scales ? compiling.pins ? NULL : "scales" : "tiles",
                         sn_compile(&program, task->arena, &compiling, err), err);
}

static sn_status key_graph(sn_key *key, const sn_task *task, sn_error *err)
{
    cJSON *read = sn_json_new(task->arena);
    sn_graph_request request;
    const cJSON *tuned;
    const char *text;

    SN_TRY(sn_graph_task_request(&request, task, err));
    if (!key->fields)
        SN_TRY(check_entry(task, &request, err));
    SN_TRY(sn_tuning_find(&tuned, task, err));
    text = request.file->doc->text;
    sn_key_add(key, "package format", sn_arena_printf(task->arena, "%d", SN_PACKAGE_FORMAT));
    sn_key_add(key, "sn-build's own compiler", sn_bundled_kernels_digest);
    key_text(key,
             sn_arena_printf(task->arena, "the graph %s",
                             sn_template_get(task->arena, &task->scope, "graph")),
             text, strlen(text));
    for (const sn_embedded *source = request.file->sources;
         source < request.file->sources + request.file->source_count; source++)
        key_text(key, sn_arena_printf(task->arena, "the file %s", source->name), source->text,
                 source->size);
    sn_graph_config_terms(read, task->arena, &request);
    key_members(key, task, "the config's", read);
    key_members(key, task, "the pin of", sn_graph_task_target(task).pins);
    key_members(key, task, "the tuning of", tuned);
    key_members(key, task, "the scale of", sn_task_get(task, "scales"));
    sn_key_add(key, "gguf", request.gguf ? "true" : "false");
    sn_key_add(key, "quantized", is_quantized(task) ? "true" : "false");
    sn_task_key(key, task, "functions");
    sn_task_key(key, task, "outputs");
    sn_task_key(key, task, "cublaslt");
    sn_task_key(key, task, "fp8_attention");
    return SN_OK;
}

static const char *identify(const sn_task *task)
{
    return sn_kernels_compiler(task->build);
}

sn_status sn_graph_task_link(sn_package_contents *out, sn_cubin **report, const sn_task *task,
                             const sn_program *program, sn_error *err)
{
    sn_cubin *cubins = SN_NEW(task->arena, sn_cubin, program->kernel_count);
    sn_span *spans = SN_NEW(task->arena, sn_span, program->kernel_count);

    if (report)
        *report = cubins;
    SN_TRY(sn_kernels_compile(cubins, task->build, program->kernels, program->kernel_count,
                              sn_graph_task_target(task).target, err));
    for (size_t i = 0; i < program->kernel_count; i++)
        spans[i] = cubins[i].bytes;
    out->plan = program->plan;
    out->cubins = spans;
    out->cubin_count = program->kernel_count;
    return SN_OK;
}

sn_status sn_graph_task_identity(sn_identity *out, const sn_task *task,
                                 const sn_graph_request *request, sn_error *err)
{
    cJSON *axes = sn_artifact_axes_json(task->item->artifact);
    const sn_nvrtc_info *nvrtc;

    sn_json_own(task->arena, axes, NULL);
    SN_TRY(sn_nvrtc_load(&nvrtc, err));
    /* A cubin loads on any driver of its compiler's major version. */
    *out = (sn_identity){task->item->artifact->stem,
                         sn_graph_task_target(task).target,
                         task->build->version,
                         task->item->recipe.hex,
                         nvrtc->major * 1000 > LEAST_DRIVER ? nvrtc->major * 1000 : LEAST_DRIVER,
                         axes,
                         sn_graph_config_terms(sn_json_new(task->arena), task->arena, request)};
    return SN_OK;
}

static sn_status make(sn_object *out, const sn_task *task, sn_error *err)
{
    sn_compile_request compiling = sn_graph_task_target(task);
    sn_package_contents contents;
    sn_graph_request request;
    sn_program program;
    const char *path;

    SN_TRY(sn_graph_task_request(&request, task, err));
    SN_TRY(sn_graph_expand(&compiling.graph, task->arena, &request, err));
    SN_TRY(sn_tuning_find(&compiling.tuned, task, err));
    SN_TRY(sn_compile(&program, task->arena, &compiling, err));
    sn_tuning_note_gaps(task, &program);
    SN_TRY(sn_graph_task_link(&contents, NULL, task, &program, err));
    SN_TRY(sn_graph_to_json(&contents.graph, task->arena, compiling.graph, err));
    SN_TRY(sn_graph_task_identity(&contents.identity, task, &request, err));
    SN_TRY(sn_store_scratch(&path, task->arena, task->build->store, err));
    SN_TRY(sn_package_write(path, &contents, err));
    return sn_tree_take(out, task->build->store, path, err);
}

static sn_status check_scale(const sn_json *doc, const cJSON *node, sn_error *err)
{
    int64_t scale;

    SN_TRY(sn_json_int(&scale, doc, node, NULL, err));
    return scale > 0 && !(scale & (scale - 1))
               ? SN_OK
               : sn_json_fail(err, doc, node, "must be a power of two");
}

static sn_status check_scales(const sn_json *doc, const cJSON *node, sn_error *err)
{
    SN_TRY(sn_json_object(&node, doc, node, NULL, err));
    return sn_check_each(check_scale, doc, node, err);
}

static sn_status check_config(const sn_json *doc, const cJSON *node, sn_error *err)
{
    if (cJSON_IsObject(node) || (cJSON_IsString(node) && *node->valuestring))
        return SN_OK;
    return sn_json_fail(err, doc, node, "must be a path, a URL or the config itself, an object");
}

static sn_status check_pins(const sn_json *doc, const cJSON *node, sn_error *err)
{
    SN_TRY(sn_json_object(&node, doc, node, NULL, err));
    for (const cJSON *pin = node->child; pin; pin = pin->next)
        SN_TRY(cJSON_IsObject(pin) ? sn_check_each(sn_check_text, doc, pin, err)
                                   : sn_check_text(doc, pin, err));
    return SN_OK;
}

static sn_status check_tiles(const sn_json *doc, const cJSON *node, sn_error *err)
{
    SN_TRY(sn_json_object(&node, doc, node, NULL, err));
    return sn_check_each(check_pins, doc, node, err);
}

static const sn_field fields[] = {
    {"graph", sn_check_text, SN_FILLED},
    {"config", check_config, SN_FILLED_IF_TEXT},
    {"weights", sn_check_text, SN_FILLED},
    {"functions", sn_check_texts},
    {"outputs", sn_check_texts},
    {"fp8_attention", sn_check_flag},
    {"quantized", sn_check_flag},
    {"scales", check_scales},
    {"tiles", check_tiles},
    {"cublaslt", sn_check_flag},
    {0},
};

const sn_builder sn_builder_graph = {
    {"graph", fields, "snp", .targets = true, .packages = true}, key_graph, make, identify};
