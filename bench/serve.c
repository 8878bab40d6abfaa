/*
 * serve FOLDER MODEL CALLS [WEIGHTS]: opens a model of one fixed shape and runs it on zeros from
 * the host. Prints the clock at the first result, and with CALLS the host's median cost of a call
 * whose tensors are on the card.
 */
#include <stdio.h>
#include <stdlib.h>

#include "runtime/base/clock.h"
#include "runtime/base/dtype.h"
#include "runtime/device/copy.h"
#include "runtime/engine/engine.h"
#include "runtime/engine/trial.h"

enum { BURST = 8 /* calls between waits, so that the launch queue never fills */ };

static sn_status make_tensors(const sn_tensor **out, size_t *count, sn_arena *arena,
                              sn_engine *engine, const sn_ports *ports, bool on_card, sn_error *err)
{
    sn_tensor *tensors = SN_NEW(arena, sn_tensor, ports->count);
    sn_point any = sn_ladder_request(&engine->catalogue);
    sn_block block;
    sn_pick pick;

    SN_TRY(sn_ladder_pick(&pick, &engine->catalogue, &any, 0, err));
    *out = tensors;
    *count = 0;
    for (const sn_port *port = ports->items; port < ports->items + ports->count; port++) {
        sn_tensor *tensor = &tensors[*count];

        if (port->optional)
            continue;
        ++*count;
        SN_TRY(sn_port_tensor(tensor, port, &pick.run, err));
        if ((tensor->on_device = on_card))
            SN_TRY(
                sn_device_alloc(&block, &engine->device, sn_tensor_bytes(tensor), port->name, err));
        tensor->data = on_card ? block.data : sn_arena_alloc(arena, sn_tensor_bytes(tensor), 1);
        SN_TRY(sn_fill(tensor, 0, NULL, err));
    }
    return on_card ? SN_CU(err, StreamSynchronize, NULL) : SN_OK;
}

static sn_status make_call(sn_call *call, sn_arena *arena, sn_engine *engine, bool on_card,
                           sn_error *err)
{
    *call = (sn_call){0};
    SN_TRY(make_tensors(&call->inputs, &call->input_count, arena, engine,
                        &engine->plan->routines->inputs, on_card, err));
    return make_tensors(&call->outputs, &call->output_count, arena, engine,
                        &engine->plan->routines->outputs, on_card, err);
}

static sn_status time_calls(double *out, sn_arena *arena, sn_engine *engine, sn_context *context,
                            size_t count, sn_error *err)
{
    double *times = SN_NEW(arena, double, count);
    sn_call call;

    SN_TRY(sn_device_enter(&engine->device, err));
    SN_TRY(make_call(&call, arena, engine, true, err));
    sn_device_leave(&engine->device);
    for (size_t i = 0; i < count; i++) {
        double start = sn_clock();

        SN_TRY(sn_context_enqueue(context, &call, err));
        times[i] = sn_clock() - start;
        if (i % BURST == 0)
            SN_TRY(sn_context_wait(context, err));
    }
    *out = sn_median(times, count);
    return SN_OK;
}

static sn_status serve(sn_arena *arena, int argc, char **argv, sn_error *err)
{
    sn_options options = {SN_OPTIONS_VERSION,
                          .weights = {(const char *const *)argv + 4, (size_t)argc - 4}};
    size_t calls = strtoul(argv[3], NULL, 10);
    double first, each = 0;
    sn_context *context;
    sn_engine *engine;
    sn_report report;
    sn_call call;

    SN_TRY(sn_engine_open(&engine, argv[1], argv[2], &options, err));
    SN_TRY(sn_context_create(&context, engine, err));
    SN_TRY(make_call(&call, arena, engine, false, err));
    SN_TRY(sn_context_run(context, &call, err));
    first = sn_clock();
    if (calls)
        SN_TRY(time_calls(&each, arena, engine, context, calls, err));
    sn_context_report(&report, context);
    printf("{\"first\": %.6f, \"call\": %g, \"open\": %g, \"driver\": %g, \"weights\": %g, "
           "\"kernels\": %g}\n",
           first, each, report.seconds.open, report.seconds.driver, report.seconds.weights,
           report.seconds.kernels);
    return SN_OK;
}

int main(int argc, char **argv)
{
    static sn_arena arena;
    sn_error err;
    sn_status st = argc < 4
                       ? sn_fail(&err, SN_ERR_INVALID, "usage: serve FOLDER MODEL CALLS [WEIGHTS]")
                       : serve(&arena, argc, argv, &err);

    if (st)
        fprintf(stderr, "%s\n", err.message);
    return st != SN_OK;
}
