/*
 * stream FOLDER MODEL FILE at-once|meanwhile: the stream of suite_serving.py, from C. FILE holds
 * the inputs that stay, the output's room, and the prompts by number. Prints what stream() gives.
 */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "runtime/base/clock.h"
#include "runtime/base/dtype.h"
#include "runtime/base/safetensors.h"
#include "runtime/device/copy.h"
#include "runtime/engine/engine.h"

enum { STEPS = 2000, CHANGE = 20, FRAMES = 120, ROWS = 2 * FRAMES, EMPTY = -1 };
enum { OUTPUT, X, TAU, FRAME_SPANS, TEXT, TEXT_SPANS, TENSORS };

typedef struct stream {
    sn_context *context;
    sn_bank *bank;
    sn_tensor tensors[TENSORS];
    sn_tensor prompts[STEPS / CHANGE + 2]; /* the empty one first */
    int64_t ids[ROWS], spans[ROWS][2];
} stream;

static sn_status load(stream *s, sn_arena *arena, sn_engine *engine, const char *path,
                      sn_error *err)
{
    static const char *const names[] = {"velocity", "x", "tau", "frame_spans"};
    const sn_safetensors *file;
    sn_block block;

    SN_TRY(sn_safetensors_open(&file, arena, path, err));
    /* A prompt comes from memory, where the mapped file's pages would each fault once. */
    for (int i = 0; i < (int)SN_COUNT(s->prompts); i++) {
        const sn_tensor *stored =
            sn_map_get(&file->by_name, sn_arena_printf(arena, "%d", i + EMPTY));

        s->prompts[i] = *stored;
        s->prompts[i].data = sn_arena_alloc(arena, sn_tensor_bytes(stored), 1);
        SN_TRY(sn_copy(&s->prompts[i], stored, NULL, err));
    }
    SN_TRY(sn_device_enter(&engine->device, err));
    for (size_t i = 0; i < SN_COUNT(names); i++) {
        const sn_tensor *stored = sn_map_get(&file->by_name, names[i]);

        SN_TRY(sn_device_alloc(&block, &engine->device, sn_tensor_bytes(stored), names[i], err));
        s->tensors[i] = *stored;
        s->tensors[i].data = block.data, s->tensors[i].on_device = true;
        SN_TRY(sn_copy(&s->tensors[i], stored, NULL, err));
    }
    SN_TRY(SN_CU(err, StreamSynchronize, NULL));
    sn_device_leave(&engine->device);
    s->tensors[TEXT_SPANS] = (sn_tensor){"text_spans", SN_I64, 3, {2, FRAMES, 2}, s->spans};
    return SN_OK;
}

static sn_status announce(stream *s, int step, sn_error *err)
{
    return step % CHANGE
               ? SN_OK
               : sn_bank_set(s->bank, step / CHANGE, &s->prompts[step / CHANGE - EMPTY], err);
}

static sn_status take_step(double *seconds, stream *s, int step, bool meanwhile, sn_error *err)
{
    sn_call call = {NULL, s->tensors + X, TENSORS - X, s->tensors + OUTPUT, 1};
    double start;

    for (int i = 0; i < FRAMES; i++)
        s->ids[i] = MAX(0, step + 1 - FRAMES + i) / CHANGE, s->ids[FRAMES + i] = EMPTY;
    start = sn_clock();
    SN_TRY(meanwhile ? SN_OK : announce(s, step, err));
    SN_TRY(sn_bank_place(&s->tensors[TEXT], *s->spans, s->bank, s->ids, ROWS, err));
    SN_TRY(sn_context_enqueue(s->context, &call, err));
    SN_TRY(meanwhile ? announce(s, step + 1, err) : SN_OK);
    SN_TRY(sn_context_wait(s->context, err));
    *seconds = sn_clock() - start;
    return SN_OK;
}

static sn_status run(sn_arena *arena, char **argv, sn_error *err)
{
    sn_options options = {SN_OPTIONS_VERSION, .weights.splat = true};
    double *times = SN_NEW(arena, double, STEPS);
    stream *s = SN_NEW(arena, stream, 1);
    sn_report before, after;
    sn_engine *engine;

    SN_TRY(sn_engine_open(&engine, argv[1], argv[2], &options, err));
    SN_TRY(sn_context_create(&s->context, engine, err));
    SN_TRY(
        sn_bank_create(&s->bank, s->context, &(sn_bank_options){SN_OPTIONS_VERSION, "text"}, err));
    SN_TRY(load(s, arena, engine, argv[3], err));
    SN_TRY(sn_bank_set(s->bank, EMPTY, s->prompts, err));
    SN_TRY(announce(s, 0, err));
    SN_TRY(sn_context_prewarm(s->context, NULL, 0, err));
    SN_TRY(sn_context_freeze(s->context, err));
    sn_context_report(&before, s->context);
    for (int step = 0; step < STEPS; step++)
        SN_TRY(take_step(&times[step], s, step, !strcmp(argv[4], "meanwhile"), err));
    sn_context_report(&after, s->context);
    printf("{\"captures\": %d, \"allocations\": %d, \"replays\": %d, \"times\": [",
           (int)(after.captures - before.captures), (int)(after.allocations - before.allocations),
           (int)(after.replays - before.replays));
    for (int step = 0; step < STEPS; step++)
        printf("%g%s", times[step], step + 1 < STEPS ? ", " : "]}\n");
    return SN_OK;
}

int main(int argc, char **argv)
{
    static sn_arena arena;
    sn_error err;
    sn_status st = argc != 5 ? sn_fail(&err, SN_ERR_INVALID,
                                       "usage: stream FOLDER MODEL FILE at-once|meanwhile")
                             : run(&arena, argv, &err);

    if (st)
        fprintf(stderr, "%s\n", err.message);
    return st != SN_OK;
}
