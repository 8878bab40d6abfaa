/*
 * starved FOLDER cpu|cuda: uses libsn once for each allocation that it makes, with that one
 * failing. The call must say that memory ran out, work when it is made again, and leak nothing.
 * The folder's model takes x [rows, 64], gives y alike, and has the state "total".
 */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/json.h"

enum { ROWS = 4, WIDTH = 64 };

static atomic_long made, held;
static long doomed = -1, refusals;
static sn_error err;

/* The linker sends libsn's calls here. NOLINTBEGIN(bugprone-reserved-identifier) */
void *__real_realloc(void *old, size_t size), *__wrap_realloc(void *old, size_t size);
int __real_posix_memalign(void **out, size_t alignment, size_t size);
int __wrap_posix_memalign(void **out, size_t alignment, size_t size);
void __real_free(void *memory), __wrap_free(void *memory);

static bool is_granted(bool fresh)
{
    if (made++ == doomed) {
        errno = ENOMEM;
        return false;
    }
    held += fresh;
    return true;
}

void *__wrap_realloc(void *old, size_t size)
{
    return is_granted(!old) ? __real_realloc(old, size) : NULL;
}

int __wrap_posix_memalign(void **out, size_t alignment, size_t size)
{
    return is_granted(true) ? __real_posix_memalign(out, alignment, size) : ENOMEM;
}

void __wrap_free(void *memory)
{
    held -= memory != NULL;
    __real_free(memory);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void *allocate(size_t size)
{
    return __wrap_realloc(NULL, size);
}

static _Noreturn void give_up(const char *what, const char *why)
{
    fprintf(stderr, "with allocation %ld failing, %s: %s\n", doomed, what, why);
    exit(EXIT_FAILURE);
}

static bool ran_out(sn_status status, const char *call)
{
    if (status && (status != SN_ERR_MEMORY || !strstr(err.message, "out of memory")))
        give_up(call, err.message);
    refusals += status != SN_OK;
    return status;
}

#define CALL(call)                                                                                 \
    if (ran_out(call, #call) && (call))                                                            \
    give_up("then again " #call, err.message)

static void use_bank(sn_context *context, const sn_tensor *prompt)
{
    int64_t spans[2];
    sn_tensor tokens;
    sn_bank *bank;

    CALL(sn_bank_create(&bank, context, &(sn_bank_options){SN_OPTIONS_VERSION, "x"}, &err));
    CALL(sn_bank_set(bank, 7, prompt, &err));
    CALL(sn_bank_place(&tokens, spans, bank, (const int64_t[]){7}, 1, &err));
    if (spans[1] - spans[0] != prompt->shape[0])
        give_up("sn_bank_place", "the span is wrong");
    CALL(sn_bank_reset(bank, &err));
    sn_bank_free(bank);
}

static void use_context(float *result, sn_engine *engine, sn_weights *weights)
{
    static float ones[ROWS * WIDTH];
    sn_tensor x = {"x", SN_F32, 2, {ROWS, WIDTH}, ones},
              y = {"y", SN_F32, 2, {ROWS, WIDTH}, result};
    sn_call call = {NULL, &x, 1, &y, 1, .weights = weights};
    const sn_tensor *shapes;
    sn_context *context;
    sn_tensor state;
    size_t count;

    for (size_t i = 0; i < SN_COUNT(ones); i++)
        ones[i] = 1;
    CALL(sn_context_create(&context, engine, &err));
    CALL(sn_context_prewarm(context, NULL, 0, &err));
    CALL(sn_context_outputs(&shapes, &count, context, &call, &err));
    /* An exact call, then a padded one that comes again and is captured. */
    for (int i = 0; i < 3; i++, x.shape[0] = y.shape[0] = ROWS - 1)
        CALL(sn_context_run(context, &call, &err));
    CALL(sn_context_freeze(context, &err));
    CALL(sn_context_state(&state, context, "total", &err));
    CALL(sn_context_reset(context, &err));
    use_bank(context, &x);
    sn_context_free(context);
}

static void use_engine(float *result, const char *folder, int device)
{
    sn_options options = {SN_OPTIONS_VERSION, device, .filters = (const char *[]){"dtype=fp16"},
                          .filter_count = 1, .config = "{\"width\": 64}"};
    sn_weight_source source = {.aliases = &(sn_alias){"*", "other.*"}, .alias_count = 1};
    sn_weights *weights;
    sn_engine *engine;
    sn_memory memory;

    CALL(sn_engine_open(&engine, folder, NULL, &options, &err));
    if (!strstr(sn_engine_describe(engine), "\"total\""))
        give_up("sn_engine_describe", "it lacks the state");
    CALL(sn_engine_predict(&memory, engine, NULL, 0, &err));
    CALL(sn_weights_create(&weights, engine, &(sn_weight_source){.splat = true}, &err));
    CALL(sn_weights_replace(weights, &source, &err));
    use_context(result, engine, weights);
    sn_weights_free(weights);
    sn_engine_close(engine);
}

int main(int argc, char **argv)
{
    int device = strcmp(argv[argc - 1], "cpu") ? 0 : SN_DEVICE_CPU;
    float wanted[ROWS * WIDTH] = {0}, got[ROWS * WIDTH] = {0};
    long lasting;

    cJSON_InitHooks(&(cJSON_Hooks){allocate, __wrap_free});
    use_engine(wanted, argv[1], device);
    lasting = held;
    do {
        made = 0;
        doomed++;
        use_engine(got, argv[1], device);
        if (held != lasting)
            give_up("at the end", "memory has leaked");
        for (size_t i = 0; i < SN_COUNT(got); i++)
            if (got[i] != wanted[i])
                give_up("at the end", "the result differs");
    } while (made > doomed);
    printf("%ld allocations, %ld refusals\n", doomed, refusals);
    return 0;
}
