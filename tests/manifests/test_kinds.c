#include "builders/builder.h"
#include "runtime/base/path.h"
#include "tests/support/check.h"

static void the_schema_has_each_kind_and_just_its_keys(void **state)
{
    const char *root = __FILE__;
    sn_arena arena = {0};
    const sn_json *schema;
    sn_error err;

    (void)state;
    for (int i = 0; i < 3; i++)
        root = sn_path_folder(&arena, root);
    assert_ok(
        sn_json_load(&schema, &arena, sn_path_join(&arena, root, "schemas/manifest.json"), &err),
        &err);
    for (const sn_model_kind *const *kind = sn_model_kinds; *kind; kind++) {
        const cJSON *keys = sn_json_get(
            sn_json_get(sn_json_get(schema->root, "$defs"), (*kind)->name), "properties");
        int count = 0;

        for (const sn_field *field = (*kind)->fields; field->key; field++, count++)
            if (!sn_json_get(keys, field->key))
                fail_msg("the schema lacks \"%s\" for a %s model", field->key, (*kind)->name);
        assert_int_equal(cJSON_GetArraySize(keys), count);
    }
    sn_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_schema_has_each_kind_and_just_its_keys)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
