#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/compare.h"
#include "cli/model.h"
#include "cli/progress.h"
#include "runtime/base/compare.h"
#include "runtime/base/dtype.h"
#include "runtime/base/npy.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/observe.h"

typedef struct running {
    sn_cli *cli;
    sn_model_choice choice;
    sn_tensor *inputs;
    size_t input_count;
    sn_comparison expect, check;
} running;

/* One run's outputs, with every float as f32. */
typedef struct outcome {
    sn_engine *engine;
    sn_context *context;
    sn_tensor *outputs;
    size_t count;
} outcome;

static sn_status read_input(running *r, const char *text, sn_error *err)
{
    sn_arena *arena = r->cli->arena;
    const char *equals = strchr(text, '='), *dot = strrchr(text, '.');
    const sn_safetensors *file;
    sn_tensor *input;

    if (dot && !strcmp(dot, ".safetensors") && !equals) {
        SN_TRY(sn_safetensors_open(&file, arena, text, err));
        for (size_t i = 0; i < file->count; i++)
            *SN_PUSH(arena, r->inputs, r->input_count) = file->tensors[i];
        return SN_OK;
    }
    if (!equals || equals == text)
        return sn_fail_usage(r->cli, err,
                             "--input takes NAME=FILE.npy or FILE.safetensors, not \"%s\"", text);
    input = SN_PUSH(arena, r->inputs, r->input_count);
    SN_TRY(sn_npy_load(input, arena, equals + 1, err));
    input->name = sn_arena_printf(arena, "%.*s", (int)(equals - text), text);
    return SN_OK;
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat x, y;

    return b && !stat(a, &x) && !stat(b, &y) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static sn_status check_output(sn_cli *cli, const char *path, sn_words inputs, sn_error *err)
{
    bool is_read = is_same_file(path, sn_cli_value(cli, "expect")) ||
                   is_same_file(path, sn_cli_value(cli, "weights"));

    if (!fnmatch("*.np[yz]", path, 0))
        return sn_fail_usage(cli, err, "--output writes safetensors, so it cannot be %s", path);
    for (size_t i = 0; i < inputs.count; i++)
        is_read |= is_same_file(path, inputs.items[i]);
    return is_read
               ? sn_fail_usage(cli, err, "--output would overwrite %s, which this run reads", path)
               : SN_OK;
}

static sn_status read_options(running *r, sn_error *err)
{
    sn_cli *cli = r->cli;
    const char *tolerance = sn_cli_value(cli, "tolerance"), *expected = sn_cli_value(cli, "expect");
    sn_words inputs = sn_cli_values(cli, "input");
    char *end = NULL;
    double most = tolerance ? strtod(tolerance, &end) : -1;

    if (tolerance && (*end || !(most >= 0)))
        return sn_fail_usage(
            cli, err, "--tolerance takes a relative error, such as 1e-3, not \"%s\"", tolerance);
    if (sn_cli_value(cli, "output"))
        SN_TRY(check_output(cli, sn_cli_value(cli, "output"), inputs, err));
    r->check = (sn_comparison){cli, "the CPU reference", most};
    r->expect = (sn_comparison){cli, expected, most};
    for (size_t i = 0; i < inputs.count; i++)
        SN_TRY(read_input(r, inputs.items[i], err));
    if (expected)
        SN_TRY(sn_safetensors_open(&r->expect.expected, cli->arena, expected, err));
    return sn_model_choose(&r->choice, cli, err);
}

static bool has_port(const sn_ports *ports, const char *name)
{
    for (size_t i = 0; i < ports->count; i++)
        if (!strcmp(ports->items[i].name, name))
            return true;
    return false;
}

/* The expected file may hold the inputs too. Yields whether it has anything else but outputs. */
static bool take_expected_inputs(running *r, const sn_routine *routine)
{
    const sn_safetensors *file = r->expect.expected;
    bool inner = false;

    for (size_t i = 0; file && i < file->count; i++) {
        const sn_tensor *tensor = &file->tensors[i];
        size_t given = 0;

        if (!has_port(&routine->inputs, tensor->name)) {
            inner |= !has_port(&routine->outputs, tensor->name);
            continue;
        }
        while (given < r->input_count && strcmp(r->inputs[given].name, tensor->name) != 0)
            given++;
        if (given == r->input_count)
            *SN_PUSH(r->cli->arena, r->inputs, r->input_count) = *tensor;
        *sn_map_slot(&r->expect.seen, r->cli->arena, tensor->name) = r;
    }
    return inner;
}

static sn_status call(outcome *o, running *r, sn_error *err)
{
    sn_call request = {sn_cli_value(r->cli, "function"), r->inputs, r->input_count,
                       .axes = r->choice.axes, .axis_count = r->choice.axis_count};
    const sn_tensor *shapes;

    SN_TRY(sn_model_context(&o->context, r->cli, o->engine, err));
    if (r->expect.expected)
        sn_context_observe(o->context, sn_compare_inner, &r->expect);
    SN_TRY(sn_context_outputs(&shapes, &o->count, o->context, &request, err));
    request.outputs = o->outputs =
        SN_NEW(r->cli->arena, sn_tensor, request.output_count = o->count);
    for (size_t i = 0; i < o->count; i++) {
        o->outputs[i] = shapes[i];
        o->outputs[i].dtype = sn_dtype_is_float(shapes[i].dtype) ? SN_F32 : shapes[i].dtype;
        o->outputs[i].data = sn_arena_alloc(r->cli->arena, sn_tensor_bytes(&o->outputs[i]), 1);
    }
    return sn_context_run(o->context, &request, err);
}

static void print_outputs(const outcome *o, const sn_cli *cli)
{
    cJSON *root = cJSON_CreateObject(), *outputs;
    sn_report report;

    sn_context_report(&report, o->context);
    cJSON_AddStringToObject(root, "package", report.package);
    cJSON_AddStringToObject(
        root, "device",
        sn_engine_device(o->engine) < 0
            ? "cpu"
            : sn_arena_printf(cli->arena, "cuda:%d", sn_engine_device(o->engine)));
    cJSON_AddStringToObject(root, "fit",
                            report.exact    ? "exact"
                            : report.padded ? "padded"
                                            : "ranged");
    outputs = cJSON_AddObjectToObject(root, "outputs");
    for (size_t i = 0; i < o->count; i++) {
        sn_error shape = {0};

        sn_error_append_shape(&shape, &o->outputs[i]);
        cJSON_AddRawToObject(outputs, o->outputs[i].name, shape.message);
        if (!cli->json)
            printf("%s %s\n", o->outputs[i].name, shape.message);
    }
    if (cli->json)
        sn_cli_print_json(root);
    else
        cJSON_Delete(root);
}

/* Kernels fuse inner results away, so on a card those come from a second run, on the CPU. */
static sn_status compare(running *r, const outcome *o, bool inner, sn_error *err)
{
    bool on_card = sn_engine_device(o->engine) != SN_DEVICE_CPU,
         check = sn_cli_flag(r->cli, "check");
    double rounding = on_card ? sn_axes_tolerance(o->engine->catalogue.offers->entry->axes)
                              : sn_dtype_tolerance(SN_F32);
    outcome reference = {0};

    if (check && !on_card)
        sn_progress_note("sn-build: nothing was checked, as this run was the CPU reference itself");
    if (on_card && (check || inner)) {
        r->choice.options.device = SN_DEVICE_CPU;
        SN_TRY(sn_model_open(&reference.engine, r->cli, &r->choice, err));
        SN_TRY(call(&reference, r, err));
    }
    for (size_t i = 0; check && i < reference.count && i < o->count; i++)
        SN_TRY(sn_compare(&r->check, &o->outputs[i], &reference.outputs[i], rounding, err));
    if (check && on_card)
        SN_TRY(sn_comparison_finish(&r->check, err));
    for (size_t i = 0; r->expect.expected && i < o->count; i++)
        SN_TRY(sn_compare_named(&r->expect, o->outputs[i].name, &o->outputs[i], rounding, err));
    return r->expect.expected ? sn_comparison_finish(&r->expect, err) : SN_OK;
}

static sn_status run(sn_cli *cli, sn_error *err)
{
    const char *path = sn_cli_value(cli, "output");
    const sn_routine *routine;
    running r = {cli};
    size_t function;
    outcome o;
    bool inner;

    SN_TRY(read_options(&r, err));
    r.choice.options.cpu_fallback = !sn_cli_flag(cli, "device");
    SN_TRY(sn_model_open(&o.engine, cli, &r.choice, err));
    if (r.choice.options.cpu_fallback && sn_engine_device(o.engine) == SN_DEVICE_CPU)
        sn_progress_note(
            "sn-build: this host has no NVIDIA card, so the CPU reference runs the model");
    SN_TRY(sn_engine_function(&function, o.engine, sn_cli_value(cli, "function"), err));
    routine = &o.engine->plan->routines[function];
    inner = take_expected_inputs(&r, routine);
    SN_TRY(call(&o, &r, err));
    if (path)
        SN_TRY(sn_safetensors_write(path, o.outputs, o.count, NULL, err));
    print_outputs(&o, cli);
    return compare(&r, &o, inner, err);
}

const sn_verb sn_verb_run = {
    "run",
    "[MODEL]",
    0,
    1,
    "run a built model, on a card or else on the CPU reference",
    "MODEL may also be the path of a package. Floats are written as f32.",
    (const sn_option[]){
        {"input", "NAME=FILE.npy", "an input; a .safetensors file alone gives all of its tensors"},
        {"output", "FILE", "write the outputs as safetensors"},
        SN_DEVICE_OPTION,
        SN_FUNCTION_OPTION,
        {"weights", "PATH", "a checkpoint to use in place of the index's"},
        {"check", NULL, "compare with the CPU reference"},
        {"expect", "FILE", "compare with these safetensors, by the names of outputs and modules"},
        {"tolerance", "ERROR", "the relative L2 error that those allow"},
        {0}},
    run,
};
