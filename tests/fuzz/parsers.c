#include "tests/fuzz/parsers.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "builders/builder.h"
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

static sn_status record(const trial *t)
{
    sn_remotes remotes = {.net = sn_net_new(t->arena, &(sn_net_options){.offline = true})};
    sn_record read;

    SN_TRY(sn_remotes_add(&remotes, t->arena, folder, "/", t->err));
    SN_TRY(sn_remotes_find(&read, t->arena, &remotes, &(sn_digest){RECIPE}, t->err));
    REQUIRE(read.object.size >= 0 && strspn(read.object.sha256.hex, "0123456789abcdef") == 64);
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
};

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
