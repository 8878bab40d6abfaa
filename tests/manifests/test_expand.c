#include <string.h>

#include "manifests/expand.h"
#include "runtime/graph/op.h"
#include "runtime/graph/serial.h"
#include "tests/support/check.h"

#define SIZES                                                                                      \
    "\"vocab_size\": 50, \"hidden_size\": 64, \"intermediate_size\": 96, "                         \
    "\"num_hidden_layers\": 2, \"num_attention_heads\": 2"

static sn_arena arena;
static sn_error err;
static const sn_graph *graph;

/* `source` is a bundled graph's name, or the text of a graph. */
static sn_status expand(const char *source, const char *config, const char *output)
{
    static const sn_axis axes[] = {
        {"batch", 2, 2}, {"seq", 1, 512}, {"prefix", 8, 99}, {"tokens", 32, 32}};
    sn_graph_file *written = SN_NEW(&arena, sn_graph_file, 1);
    sn_graph_request request = {
        written, NULL, NULL, SN_F16, axes, 4, .outputs = {&output, output != NULL}};

    if (*source == '{')
        SN_TRY(sn_json_parse(&written->doc, &arena, "g.json", source, strlen(source), &err));
    else
        SN_TRY(sn_graph_file_load(&request.file, &arena, source, ".", &err));
    if (config)
        SN_TRY(sn_json_parse(&request.config_doc, &arena, "c.json", config, strlen(config), &err));
    return sn_graph_expand(&graph, &arena, &request, &err);
}

static const sn_value *named(const char *name)
{
    for (size_t i = 0; i < graph->value_count; i++)
        for (size_t j = 0; j < graph->values[i]->name_count; j++)
            if (!strcmp(graph->values[i]->names[j], name))
                return graph->values[i];
    return NULL;
}

static void weights_and_results_take_the_names_of_pytorch(void **state)
{
    (void)state;
    assert_ok(expand("bert", "{" SIZES "}", NULL), &err);
    assert_string_equal(named("bert.encoder.layer.1.output.LayerNorm.gamma")->name,
                        "encoder.layer.1.output.LayerNorm.weight");
    assert_ptr_equal(named("encoder.layer.1"), graph->functions->outputs->value);
    assert_string_equal(named("encoder.layer.0.intermediate")->producer->op->name, "gelu");
    assert_null(named("encoder.layer.2"));
    assert_true(graph->axes[1].pad);
}

static void a_tied_head_is_the_embedding_table(void **state)
{
    (void)state;
    assert_ok(expand("llama", "{" SIZES ", \"tie_word_embeddings\": true}", NULL), &err);
    assert_ptr_equal(named("lm_head")->producer->inputs[1], named("embed_tokens.weight"));
    assert_ok(expand("llama", "{" SIZES "}", NULL), &err);
    assert_ptr_not_equal(named("lm_head.weight"), named("embed_tokens.weight"));
    assert_ok(expand("llama", "{" SIZES "}", "last_hidden_state"), &err);
    assert_null(named("lm_head.weight"));
    assert_refused(expand("llama", "{" SIZES "}", "logit"), &err, "did you mean \"logits\"");
}

static void the_stored_form_gives_the_same_graph(void **state)
{
    const cJSON *first, *second;

    (void)state;
    assert_ok(expand("qwen3", "{" SIZES "}", NULL), &err);
    assert_ok(sn_graph_to_json(&first, &arena, graph, &err), &err);
    assert_ok(sn_graph_from_json(&graph, &arena, &(sn_json){"p", "", (cJSON *)first}, first, &err),
              &err);
    assert_ok(sn_graph_to_json(&second, &arena, graph, &err), &err);
    assert_true(cJSON_Compare(first, second, true));
}

static void one_layer_or_all_of_them(void **state)
{
    (void)state;
    assert_ok(expand("sensenova", NULL, NULL), &err);
    assert_int_equal(graph->functions->input_count, 4);
    assert_string_equal(named("language_model.model.layers.0.mlp_mot_gen.up_proj.weight")->name,
                        "mlp_mot_gen.up_proj.weight");
    assert_ok(expand("sensenova", "{\"whole_model\": true}", NULL), &err);
    assert_int_equal(graph->functions->input_count, 2 + 2 * 42);
    assert_non_null(named("language_model.model.layers.41.mlp_mot_gen.up_proj.weight"));
}

static void an_axis_takes_its_default_and_an_undeclared_one_is_left_out(void **state)
{
    (void)state;
    assert_ok(expand("flood", NULL, NULL), &err);
    assert_int_equal(graph->axis_count, 3);
    assert_string_equal(graph->axes[1].name, "frames");
    assert_int_equal(graph->axes[1].min, 120);
}

static void configs_are_refused_by_name(void **state)
{
    static const char *const cases[][3] = {
        {"llama", "\"rope_scaling\": {\"rope_type\": \"llama3\"}",
         "c.json:1: rope_scaling.rope_type: the graph llama does not implement \"llama3\""},
        {"llama", "\"rope_scaling\": {\"type\": \"linear\"}", "rope_scaling.type"},
        {"qwen3", "\"rope_parameters\": {\"rope_type\": \"yarn\"}", "\"yarn\""},
        {"llama", "\"sliding_window\": 64", "sliding_window"},
        {"qwen3", "\"use_sliding_window\": true", "use_sliding_window"},
        {"qwen3", "\"layer_types\": [\"full_attention\", \"sliding_attention\"]", "layer_types[1]"},
        {"qwen3", "\"hidden_act\": \"gelu\"", "hidden_act"},
        {"qwen3", "\"quantization_config\": {\"bits\": 4}", "quantization_config"},
        {"qwen3", "\"model_type\": \"llama\"", "model_type"},
        {"qwen3", "\"num_key_value_heads\": 3", "num_key_value_heads == 0"},
        {"qwen3", "\"head_dim\": \"64\"", "head_dim: must be a whole number"},
        {"bert", "\"hidden_act\": \"mish\"", "\"mish\", only \"gelu\""},
        {"bert", "\"position_embedding_type\": \"relative_key\"", "position_embedding_type"},
        {"bert", "\"is_decoder\": true", "is_decoder"},
        {"bert", "\"max_position_embeddings\": 128", "seq is 512"},
    };

    (void)state;
    for (size_t i = 0; i < SN_COUNT(cases); i++)
        assert_refused(
            expand(cases[i][0], sn_arena_printf(&arena, "{" SIZES ", %s}", cases[i][1]), NULL),
            &err, cases[i][2]);
    assert_refused(expand("bert", "{}", NULL), &err, "lacks \"vocab_size\"");
    assert_refused(expand("bert", NULL, NULL), &err, "needs a \"config\"");
    assert_refused(expand("brt", NULL, NULL), &err, "did you mean \"bert\"");
    assert_ok(expand("llama", "{" SIZES ", \"rope_scaling\": null, \"head_dim\": null}", NULL),
              &err);
}

static void faults_in_a_graph_name_their_line_and_key(void **state)
{
    static const char *const cases[][2] = {
        {"{\"op\": \"rellu\"}", "g.json:2: nodes[0].op: there is no op \"rellu\"; did you mean"},
        {"{\"op\": \"relu\", \"in\": [\"z\"], \"out\": \"y\"}", "nodes[0].in[0]: no input"},
        {"{\"op\": \"relu\", \"in\": [\"x\"]}", "needs 1 name as \"out\""},
        {"{\"op\": \"rms_norm\", \"in\": [\"x\"], \"epsi\": 1}", "did you mean \"eps\""},
        {"{\"op\": \"reshape\", \"in\": [\"x\"], \"shape\": [\"sq*8\"]}", "did you mean \"seq\""},
        {"{\"op\": \"reshape\", \"in\": [\"x\"], \"shape\": [\"seq*9\"]}", "input 1 is x, fp16"},
        {"{\"op\": \"add\", \"in\": [\"x\", {\"w\": [\"seq\", 8]}]}", "cannot depend on an axis"},
        {"{\"op\": \"add\", \"in\": [\"x\", {\"w\": [8], \"b\": [8]}]}", "one name with its shape"},
        {"{\"nodes\": [], \"repeat\": \"seq\"}", "names no axis"},
        {"{\"nodes\": [], \"repeat\": 1e12}", "steps"},
        {"{\"nodes\": [], \"module\": \"a.{i\"}", "no }"},
        {"{\"call\": \"loop\"}", "call itself"},
        {"{\"call\": \"loop\", \"in\": [\"x\"]}", "takes 0 inputs, not 1"},
        {"{\"call\": \"loop\", \"with\": {\"n\": 1}}", "with.n: unknown key"},
        {"3", "must be an object"},
    };
    static const char *const frame =
        "{\"axes\": {\"seq\": {}}, \"inputs\": {\"x\": {\"shape\": [\"seq\", 8]}},\n"
        "\"nodes\": [%s], \"outputs\": {\"y\": \"y\"},\n"
        "\"blocks\": {\"loop\": {\"nodes\": [{\"call\": \"loop\"}], \"outputs\": []}}}";

    (void)state;
    for (size_t i = 0; i < SN_COUNT(cases); i++)
        assert_refused(expand(sn_arena_printf(&arena, frame, cases[i][0]), NULL, NULL), &err,
                       cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_and_results_take_the_names_of_pytorch),
        cmocka_unit_test(a_tied_head_is_the_embedding_table),
        cmocka_unit_test(the_stored_form_gives_the_same_graph),
        cmocka_unit_test(one_layer_or_all_of_them),
        cmocka_unit_test(an_axis_takes_its_default_and_an_undeclared_one_is_left_out),
        cmocka_unit_test(configs_are_refused_by_name),
        cmocka_unit_test(faults_in_a_graph_name_their_line_and_key),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);

    sn_arena_free(&arena);
    return failed;
}
