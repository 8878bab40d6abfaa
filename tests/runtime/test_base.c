#include "tests/support/check.h"

#include <string.h>

#include "runtime/base/expr.h"
#include "runtime/base/json.h"
#include "runtime/base/map.h"
#include "runtime/base/target.h"

static const sn_binding axes[] = {{"batch", 3}, {"seq", 100}};

static void expressions_follow_c(void **state)
{
    static const sn_binding cases[] = {
        {"1+2*3", 7},
        {"(1+2)*3", 9},
        {"10-3-2", 5},
        {"batch * seq / 7 % 5 ", 2},
        {"cdiv(seq,64)", 2},
        {"min(batch, max(1,2))", 2},
        {"-batch+1", -2},
        {"seq>64&&seq<=100", 1},
        {"seq<100||batch!=3", 0},
        {"1+1==2", 1},
    };
    sn_error err;
    int64_t value;

    (void)state;
    for (size_t i = 0; i < SN_COUNT(cases); i++) {
        assert_ok(sn_expr_eval(&value, cases[i].name, axes, 2, &err), &err);
        assert_int_equal(value, cases[i].value);
    }
}

static void bad_expressions_name_the_cause(void **state)
{
    static const char *const cases[][2] = {
        {"se+1", "unknown name \"se\""},
        {"1/0", "divides"},
        {"(1", "bracket"},
        {"1 2", "not an operator"},
        {"", "lacks a number"},
        {"99999999999*99999999999", "overflows"},
    };
    sn_error err;
    int64_t value;

    (void)state;
    for (size_t i = 0; i < SN_COUNT(cases); i++)
        assert_refused(sn_expr_eval(&value, cases[i][0], axes, 2, &err), &err, cases[i][1]);
}

static void json_errors_give_line_and_key(void **state)
{
    static const char *const cases[][2] = {
        {"{\"a\": [1, \"x:\\\"\",\n{\"b\": 1,\n\"b\": 2}]}",
         "f.json:3: a[2].b: this key is given twice"},
        {"{\n\"a\": 1,\n}", "f.json:3:"},
        {"{\"a\": 1} x", "not valid JSON"},
        {"{\"a\": \"\\u0000\"}", "not valid JSON"},
        {"", "ends too early"},
        {"{\"a\": 1,\n}\n", ":2: not valid JSON at `}`"},
    };
    static const char good[] = "\xEF\xBB\xBF{\"name\": 1.5,\r\n\"modles\": {}}";
    sn_arena arena = {0};
    const sn_json *doc;
    sn_error err;
    int64_t value;

    (void)state;
    for (size_t i = 0; i < SN_COUNT(cases); i++)
        assert_refused(
            sn_json_parse(&doc, &arena, "f.json", cases[i][0], strlen(cases[i][0]), &err), &err,
            cases[i][1]);
    assert_ok(sn_json_parse(&doc, &arena, "f.json", good, strlen(good), &err), &err);
    assert_refused(
        sn_json_check_keys(doc, doc->root, (const char *[]){"name", "models", NULL}, &err), &err,
        "f.json:2: modles: unknown key; did you mean \"models\"?");
    assert_refused(sn_json_int(&value, doc, doc->root, "name", &err), &err,
                   "f.json:1: name: must be a whole number");
    sn_arena_free(&arena);
}

static void arrays_and_maps_keep_their_items_as_they_grow(void **state)
{
    sn_arena arena = {0};
    sn_map map = {0};
    char **names = NULL;
    size_t count = 0;

    (void)state;
    for (int i = 0; i < 5000; i++) {
        char *name = sn_arena_printf(&arena, "name%d", i);

        *SN_PUSH(&arena, names, count) = name;
        *sn_map_slot(&map, &arena, name) = name;
    }
    for (size_t i = 0; i < count; i++)
        assert_ptr_equal(sn_map_get(&map, sn_arena_printf(&arena, "name%zu", i)), names[i]);
    assert_null(sn_map_get(&map, "name5000"));
    sn_arena_free(&arena);
}

static int fit(const char *name, int capability)
{
    sn_target target;

    assert_true(sn_target_parse(&target, name));
    return sn_target_fit(target, capability);
}

static void targets_fit_their_own_major_only(void **state)
{
    sn_target target;

    (void)state;
    assert_true(fit("sm_86", 89) > fit("sm_80", 89) && fit("sm_80", 89) > 0);
    assert_true(fit("sm_90a", 90) > fit("sm_90", 90));
    assert_int_equal(fit("sm_86", 80) + fit("sm_80", 90) + fit("sm_120a", 121), 0);
    assert_false(sn_target_parse(&target, "gfx942") || sn_target_parse(&target, "sm_90ab"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_follow_c),
        cmocka_unit_test(bad_expressions_name_the_cause),
        cmocka_unit_test(json_errors_give_line_and_key),
        cmocka_unit_test(arrays_and_maps_keep_their_items_as_they_grow),
        cmocka_unit_test(targets_fit_their_own_major_only),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
