#include "tests/fuzz/parsers.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "builders/kinds/graph.h"
#include "builders/lock.h"
#include "builders/plan.h"
#include "builders/tuning.h"
#include "cache/remote.h"
#include "manifests/expand.h"
#include "manifests/load.h"
#include "runtime/base/dtype.h"
#include "runtime/base/expr.h"
#include "runtime/base/npy.h"
#include "runtime/base/path.h"
#include "runtime/graph/serial.h"
#include "runtime/package/index.h"
#include "runtime/package/package.h"
#include "runtime/plan/schedule.h"
#include "runtime/weights/weight_file.h"

#define RECIPE "0000000000000000000000000000000000000000000000000000000000000000"
#define REQUIRE(truth) ((truth) ? (void)0 : broken(#truth))

enum { SMS = 132 };

typedef struct trial {
    sn_arena *arena;
    const char *path, *text; /* the input, in a file and up to its first NUL */
    sn_buf *said;
    sn_error *err;
} trial;

static char folder[] = "/tmp/sn-parsers-XXXXXX";

static _Noreturn void broken(const char *promise)
{
    fprintf(stderr, "this does not hold: %s\n", promise);
    abort();
}

static void remove_folder(void)
{
    sn_path_remove(folder);
}

/* Not sn_file_write, whose sync would take most of the time. */
static const char *save(sn_arena *arena, const char *file, sn_span input)
{
    static bool made;
    const char *path;
    int fd;

    REQUIRE(made || (made = mkdtemp(folder) && !atexit(remove_folder)));
    path = sn_path_join(arena, folder, file);
    REQUIRE(!sn_path_make_parents(path, NULL));
    REQUIRE((fd = sn_file_open(arena, path, O_WRONLY | O_CREAT)) >= 0);
    REQUIRE(!sn_file_write_all(fd, input.data, input.size, path, NULL));
    REQUIRE(!ftruncate(fd, (off_t)input.size));
    return path;
}

static void say_tensor(const trial *t, const sn_tensor *tensor)
{
    REQUIRE(sn_tensor_is_sound(tensor));
    sn_buf_printf(t->said, " %s:", sn_dtype_name(tensor->dtype));
    for (int i = 0; i < tensor->rank; i++)
        sn_buf_printf(t->said, "%lld,", (long long)tensor->shape[i]);
    sn_buf_printf(t->said, ":");
    for (size_t i = 0; i < sn_tensor_bytes(tensor); i++)
        sn_buf_printf(t->said, "%02x", ((const unsigned char *)tensor->data)[i]);
}

static sn_status manifest(const trial *t)
{
    const sn_manifest *read;

    SN_TRY(sn_manifest_load(&read, t->arena, t->path, sn_model_kinds, t->err));
    for (size_t i = 0; i < read->artifact_count; i++)
        REQUIRE(sn_path_is_safe(read->artifacts[i].file) && sn_is_word(read->artifacts[i].stem));
    sn_buf_printf(t->said, " %zu", read->artifact_count);
    return SN_OK;
}

/* A package's form of the graph reads back as the same graph. */
static void check_round_trip(const trial *t, const sn_graph *graph)
{
    const cJSON *first, *second;
    const sn_json *doc;
    const char *text;

    REQUIRE(!sn_graph_to_json(&first, t->arena, graph, t->err));
    text = sn_json_print(t->arena, first, false);
    REQUIRE(!sn_json_parse(&doc, t->arena, "again", text, strlen(text), t->err));
    if (sn_graph_from_json(&graph, t->arena, doc, doc->root, t->err))
        broken(t->err->message);
    REQUIRE(!sn_graph_to_json(&second, t->arena, graph, t->err));
    REQUIRE(!strcmp(text, sn_json_print(t->arena, second, false)));
}

/* An object under "about" is the config, so that one input varies both. */
static sn_status graph(const trial *t)
{
    static const sn_axis axes[] = {{"batch", 1, 2},  {"seq", 2, 16},  {"height", 8, 16},
                                   {"width", 8, 16}, {"rows", 1, 16}, {"prefix", 1, 8},
                                   {"tokens", 8, 8}};
    sn_graph_request request = {.dtype = SN_F16, .axes = axes, .axis_count = SN_COUNT(axes)};
    const sn_graph *expanded;

    SN_TRY(sn_graph_file_load(&request.file, t->arena, t->path, folder, t->err));
    if ((request.config = sn_json_get(request.file->doc->root, "about")) &&
        cJSON_IsObject(request.config))
        request.config_doc = request.file->doc;
    else
        request.config = NULL;
    SN_TRY(sn_graph_expand(&expanded, t->arena, &request, t->err));
    check_round_trip(t, expanded);
    return SN_OK;
}

static sn_status expression(const trial *t)
{
    static const sn_binding names[] = {{"batch", 3}, {"seq", 128}};
    int64_t value;

    SN_TRY(sn_expr_eval(&value, t->text, names, SN_COUNT(names), t->err));
    sn_buf_printf(t->said, " %lld", (long long)value);
    return SN_OK;
}

static sn_status package(const trial *t)
{
    const sn_package *read;
    const sn_json *part;
    sn_span cubin;

    SN_TRY(sn_package_open(&read, t->arena, t->path, t->err));
    SN_TRY(sn_package_json(&part, t->arena, read, "plan", t->err));
    SN_TRY(sn_package_json(&part, t->arena, read, "graph", t->err));
    return sn_package_cubin(&cubin, read, 0, t->err);
}

/* A checksum would stop nearly every change to a package's parts, so they are taken bare. */
static sn_status packed_graph(const trial *t)
{
    const sn_graph *read;
    const sn_json *doc;

    SN_TRY(sn_json_load(&doc, t->arena, t->path, t->err));
    SN_TRY(sn_graph_from_json(&read, t->arena, doc, doc->root, t->err));
    check_round_trip(t, read);
    return SN_OK;
}

static sn_status plan(const trial *t)
{
    const sn_plan *read;
    sn_schedule schedule;
    const sn_json *doc;
    sn_point point;

    SN_TRY(sn_json_load(&doc, t->arena, t->path, t->err));
    SN_TRY(sn_plan_read(&read, t->arena, doc, t->err));
    for (point.count = 0; point.count < read->axes.count; point.count++)
        point.axes[point.count] =
            (sn_binding){read->axes.items[point.count].name, read->axes.items[point.count].max};
    for (size_t i = 0; i < read->routine_count; i++)
        SN_TRY(
            sn_schedule_make(&schedule, t->arena, read, &read->routines[i], &point, SMS, t->err));
    return SN_OK;
}

static sn_status index_file(const trial *t)
{
    sn_index read;

    SN_TRY(sn_index_load(&read, t->arena, folder, t->err));
    for (size_t i = 0; i < read.count; i++)
        REQUIRE(sn_path_is_safe(read.entries[i].file.path));
    return SN_OK;
}

static sn_status safetensors(const trial *t)
{
    const sn_safetensors *read;

    SN_TRY(sn_safetensors_open(&read, t->arena, t->path, t->err));
    for (size_t i = 0; i < read->count; i++)
        say_tensor(t, &read->tensors[i]);
    return SN_OK;
}

/* GGUF, or safetensors with encodings. Decoding each weight shows whether it lies in the file. */
static sn_status weights(const trial *t)
{
    const sn_weights_file *read;
    float run[SN_RUN];

    SN_TRY(sn_weights_file_open(&read, t->arena, t->path, t->err));
    for (const sn_stored *weight = read->weights; weight < read->weights + read->count; weight++)
        for (size_t i = 0; weight->encoding && i < sn_tensor_count(&weight->tensor); i += SN_RUN)
            SN_TRY(sn_stored_read(run, weight, i, SN_RUN, t->err));
    return SN_OK;
}

static sn_status npy(const trial *t)
{
    sn_tensor read;

    SN_TRY(sn_npy_load(&read, t->arena, t->path, t->err));
    say_tensor(t, &read);
    return SN_OK;
}

static bool is_sound(const sn_object *object)
{
    return object->size >= 0 && strspn(object->sha256.hex, "0123456789abcdef") == 64;
}

static sn_status record(const trial *t)
{
    sn_remotes remotes = {.net = sn_net_new(t->arena, &(sn_net_options){.offline = true})};
    sn_record read;

    SN_TRY(sn_remotes_add(&remotes, t->arena, folder, "/", t->err));
    SN_TRY(sn_remotes_find(&read, t->arena, &remotes, &(sn_digest){RECIPE}, t->err));
    REQUIRE(is_sound(&read.object));
    return SN_OK;
}

/* A dry, offline build of the manifest that tests/formats/1 has, without its folder model. */
static sn_build *open_build(const trial *t)
{
    static const char manifest[] =
        "{\"name\": \"old\", \"version\": \"1\", \"models\": {"
        "\"file\": {\"command\": [\"sh\", \"-c\", \"echo file >$0\", \"{output}\"]},"
        "\"dense\": {\"graph\": \"dense.json\", \"weights\": \"dense.safetensors\", \"matrix\": {"
        "\"rows\": \"1-4\", \"dtype\": \"fp16\", \"arch\": \"sm_90a\"}}}}";
    static const char dense[] =
        "{\"format\": 1, \"axes\": {\"rows\": {\"pad\": true}}, \"outputs\": {\"y\": \"y\"},"
        "\"inputs\": {\"x\": {\"shape\": [\"rows\", 64]}},"
        "\"nodes\": [{\"op\": \"linear\", \"in\": [\"x\", {\"weight\": [8, 64]}], \"out\": "
        "\"y\"}]}";
    sn_build_options options = {
        save(t->arena, "sn-build.json", (sn_span){manifest, sizeof manifest - 1}),
        sn_path_join(t->arena, folder, "out"),
        sn_path_join(t->arena, folder, "store"),
        .jobs = 1,
        .dry_run = true,
        .offline = true};
    sn_build *build;

    save(t->arena, "dense.json", (sn_span){dense, sizeof dense - 1});
    REQUIRE(!sn_build_open(&build, t->arena, &options, t->err));
    return build;
}

static void check_pins(const sn_build *build)
{
    for (const sn_item *item = build->items; item < build->items + build->item_count; item++) {
        REQUIRE(!sn_manifest_file_fault(item->artifact->file));
        REQUIRE(!item->pin || is_sound(item->pin));
        for (size_t i = 0; item->weights && i < item->weights->file_count; i++)
            REQUIRE(sn_path_is_safe(item->weights->files[i].name) &&
                    is_sound(&item->weights->files[i].object));
    }
}

/* It is read in two ways: as pins for a manifest, and as a whole build. */
static sn_status lock(const trial *t)
{
    sn_build *pinned = open_build(t), *alone = open_build(t);
    sn_status st;

    REQUIRE(!sn_build_select(pinned, t->err));
    if (!(st = sn_build_plan(pinned, t->err)))
        check_pins(pinned);
    SN_TRY(sn_lock_plan(alone, t->err));
    check_pins(alone);
    sn_buf_printf(t->said, " %zu", alone->item_count);
    return st;
}

/* A file that loads never stops a compile, whatever tiles it names, and loads again once saved. */
static sn_status tuning(const trial *t)
{
    sn_build *build = open_build(t), *again = open_build(t);
    sn_compile_request compiling;
    sn_graph_request request;
    sn_program program;
    sn_task task;

    REQUIRE(!sn_build_select(build, t->err));
    SN_TRY(sn_build_plan(build, t->err));
    task = sn_task_make(build, &build->items[1], t->arena);
    compiling = sn_graph_task_target(&task);
    REQUIRE(!sn_graph_task_request(&request, &task, t->err));
    REQUIRE(!sn_graph_expand(&compiling.graph, t->arena, &request, t->err));
    REQUIRE(!sn_tuning_find(&compiling.tuned, &task, t->err));
    REQUIRE(!sn_compile(&program, t->arena, &compiling, t->err));
    sn_tuning_note_gaps(&task, &program);
    sn_buf_printf(t->said, " %d", program.sites[0]->tuned);
    REQUIRE(!sn_tuning_save(&task, sn_json_new(t->arena), "A card", t->err));
    REQUIRE(!sn_build_select(again, t->err) && !sn_build_plan(again, t->err));
    return SN_OK;
}

static const struct parser {
    const char *name, *file;
    sn_status (*parse)(const trial *t);
} parsers[] = {
    {"manifest", "sn-build.json", manifest},
    {"graph", "graph.json", graph},
    {"expression", "expression", expression},
    {"package", "package.snp", package},
    {"packed_graph", "graph", packed_graph},
    {"plan", "plan", plan},
    {"index", SN_INDEX_FILE, index_file},
    {"safetensors", "model.safetensors", safetensors},
    {"weights", "model.gguf", weights},
    {"npy", "array.npy", npy},
    {"record", "records/00/" RECIPE ".json", record},
    {"lock", "sn-build.lock", lock},
    {"tuning", "sn-build.tune", tuning},
};

void parse_with(sn_buf *said, const char *name, sn_span input)
{
    const struct parser *parser = parsers;
    sn_arena arena = {0};
    sn_error err = {0};
    sn_buf read = {0};
    trial t = {&arena, .said = &read, .err = &err};

    for (; strcmp(parser->name, name) != 0; parser++)
        REQUIRE(parser + 1 < parsers + SN_COUNT(parsers));
    t.path = save(&arena, parser->file, input);
    t.text = sn_arena_printf(&arena, "%.*s", (int)input.size,
                             input.size ? (const char *)input.data : "");
    if (parser->parse(&t)) {
        REQUIRE(*err.message && err.status != SN_ERR_MEMORY);
        sn_buf_printf(said, "refused %.*s\n", (int)strcspn(err.message, "\n"), err.message);
    } else {
        sn_buf_printf(said, "ok%s\n", sn_buf_text(&read));
    }
    sn_buf_free(&read);
    sn_arena_free(&arena);
}
