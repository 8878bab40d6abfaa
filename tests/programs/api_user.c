/*
 * The C interface, against the stand-in driver with two cards. The argument is an output folder
 * whose model has x [rows, 64] in buckets of 4 and 16, for both cards, with stand-in weights.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/device/device.h"
#include "tests/support/check.h"

enum { ROWS = 4, WIDTH = 64, BYTES = ROWS * WIDTH * 2, THREADS = 4, CALLS = 200 };

static const char *folder;
static sn_engine *engine;
static sn_context *context;
static sn_error err;
static uint16_t host[ROWS * WIDTH];

static sn_tensor rows_at(void *data, bool on_device)
{
    return (sn_tensor){"x", SN_F16, 2, {ROWS, WIDTH}, data, on_device};
}

static sn_status run(sn_tensor x)
{
    return sn_context_run(context, &(sn_call){.inputs = &x, .input_count = 1}, &err);
}

static sn_report report(void)
{
    sn_report now;

    sn_context_report(&now, context);
    return now;
}

static int open_model(void **state)
{
    (void)state;
    return sn_engine_open(&engine, folder, NULL,
                          &(sn_options){SN_OPTIONS_VERSION, .weights.splat = true}, &err) ||
           sn_context_create(&context, engine, &err);
}

static int close_model(void **state)
{
    (void)state;
    unsetenv("STANDIN_FAIL");
    sn_context_free(context);
    sn_engine_close(engine);
    return 0;
}

static void a_bad_input_is_refused_before_any_launch(void **state)
{
    sn_device cards[2] = {SN_DEVICE_INIT, SN_DEVICE_INIT};
    sn_tensor x = rows_at(host, false);
    sn_block blocks[2];

    (void)state;
    for (int i = 0; i < 2; i++) {
        assert_ok(sn_device_open(&cards[i], i, &err), &err);
        assert_ok(sn_device_enter(&cards[i], &err), &err);
        assert_ok(sn_device_alloc(&blocks[i], &cards[i], BYTES + 2, "x", &err), &err);
        sn_device_leave(&cards[i]);
    }
    x.strides = (const int64_t[]){1, ROWS};
    assert_refused(run(x), &err, "x is not contiguous");
    assert_refused(run(rows_at(NULL, false)), &err, "x has no data");
    assert_refused(run(rows_at(host, true)), &err, "is not a card's memory");
    assert_refused(run(rows_at(blocks[0].data, false)), &err, "is not marked on_device");
    assert_refused(run(rows_at(blocks[1].data, true)), &err, "x is on card 1");
    assert_refused(run(rows_at(blocks[0].data + 16, true)), &err, "its allocation ends");
    assert_refused(run((sn_tensor){"x", SN_BF16, 2, {ROWS, WIDTH}, blocks[0].data, true}), &err,
                   "must be fp16");
    assert_refused(run((sn_tensor){"x", SN_F16, 2, {ROWS, 8}, host}), &err, "[rows, 64]");
    assert_refused(run((sn_tensor){"z", SN_F16, 2, {ROWS, WIDTH}, host}), &err, "no input \"z\"");
    assert_int_equal(report().refused, 9);
    assert_int_equal(report().plain_first, 0);
    assert_ok(run(rows_at(blocks[0].data + 2, true)), &err);
    for (int i = 0; i < 2; i++)
        sn_device_free(&cards[i], &blocks[i]);
}

static void a_shape_is_captured_when_it_comes_again(void **state)
{
    (void)state;
    for (int i = 0; i < 3; i++)
        assert_ok(run(rows_at(host, false)), &err);
    assert_int_equal(report().plain_first, 1);
    assert_int_equal(report().replays, 2);
    assert_int_equal(report().captures, 1);
}

static void prewarming_takes_the_predicted_memory_and_no_call_takes_more(void **state)
{
    uint64_t allocations;
    sn_memory predicted;

    (void)state;
    assert_ok(sn_engine_predict(&predicted, engine, NULL, 0, &err), &err);
    assert_ok(sn_context_prewarm(context, NULL, 0, &err), &err);
    assert_ok(sn_context_freeze(context, &err), &err);
    allocations = report().allocations;
    assert_ok(run((sn_tensor){"x", SN_F16, 2, {3, WIDTH}, host}), &err);
    assert_int_equal(report().allocations, allocations);
    assert_int_equal(report().memory.arena, predicted.arena);
    assert_int_equal(report().memory.weights, predicted.weights);
    assert_int_equal(report().graphs, 2);
    assert_int_equal(report().replays, 1);
    assert_non_null(strstr(report().reason, "rows=3, so it was padded"));
    assert_refused(sn_context_prewarm(context, NULL, 0, &err), &err, "frozen");
}

static void a_failed_capture_falls_back_to_plain_launches(void **state)
{
    (void)state;
    setenv("STANDIN_FAIL", "cuGraphInstantiateWithFlags", 1);
    for (int i = 0; i < 3; i++)
        assert_ok(run(rows_at(host, false)), &err);
    assert_int_equal(report().plain_failed, 2);
    assert_non_null(strstr(report().reason, "cuGraphInstantiateWithFlags failed"));
}

static void an_error_of_the_driver_is_returned(void **state)
{
    (void)state;
    setenv("STANDIN_FAIL", "cuStreamSynchronize", 1);
    assert_int_equal(run(rows_at(host, false)), SN_ERR_DEVICE);
    assert_non_null(strstr(err.message, "the stand-in refuses"));
}

static void a_budget_is_held_to(void **state)
{
    sn_options options = {SN_OPTIONS_VERSION, .weights.splat = true, .budget = 1000};
    sn_engine *refused;

    (void)state;
    assert_refused(sn_engine_open(&refused, folder, NULL, &options, &err), &err,
                   "the budget is 1000");
    assert_refused(sn_engine_open(&refused, folder, NULL, NULL, &err), &err, "stand-ins");
    assert_null(refused);
}

static void *serve(void *failures)
{
    sn_tensor x = rows_at(host, false);
    sn_context *own;

    *(int *)failures = sn_context_create(&own, engine, NULL) != SN_OK;
    for (int i = 0; own && i < CALLS; i++)
        *(int *)failures +=
            sn_context_run(own, &(sn_call){.inputs = &x, .input_count = 1}, NULL) != SN_OK;
    sn_context_free(own);
    return NULL;
}

static void threads_share_an_engine_whose_weights_change(void **state)
{
    pthread_t threads[THREADS];
    int failures[THREADS];

    (void)state;
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, serve, &failures[i]), 0);
    for (int i = 0; i < THREADS; i++)
        assert_ok(
            sn_weights_replace(sn_engine_weights(engine), &(sn_weight_source){.splat = true}, &err),
            &err);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(failures[i], 0);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_model, close_model)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(a_bad_input_is_refused_before_any_launch),
        TEST(a_shape_is_captured_when_it_comes_again),
        TEST(prewarming_takes_the_predicted_memory_and_no_call_takes_more),
        TEST(a_failed_capture_falls_back_to_plain_launches),
        TEST(an_error_of_the_driver_is_returned),
        TEST(a_budget_is_held_to),
        TEST(threads_share_an_engine_whose_weights_change),
    };

    folder = argv[argc - 1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
