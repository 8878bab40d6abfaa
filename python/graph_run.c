/* For the exporter: a graph file on the CPU reference, with no compiler and no package. */
#include "python/graph_run.h"

#include "manifests/expand.h"
#include "runtime/base/safetensors.h"
#include "runtime/graph/reference.h"

/* The Python package has none. */
const sn_embedded sn_bundled_graphs[] = {{0}};

static sn_status find_weight(sn_tensor *out, void *user, const sn_value *weight, sn_arena *scratch,
                             sn_error *err)
{
    (void)scratch;
    for (const sn_safetensors *const *file = user; *file; file++) {
        const sn_tensor *found = sn_map_get(&(*file)->by_name, weight->name);

        if (found) {
            *out = *found;
            return SN_OK;
        }
    }
    return sn_fail(err, SN_ERR_NOT_FOUND, "the weight %s is missing", weight->name);
}

sn_status sn_graph_run(const sn_graph_trial *trial, sn_arena *arena, sn_error *err)
{
    sn_graph_request request = {
        .dtype = SN_F32, .axes = trial->axes, .axis_count = trial->axis_count};
    sn_reference_call call = {
        .axes = trial->sizes, .axis_count = trial->axis_count, .weight = find_weight};
    const sn_safetensors **files, *inputs;
    sn_tensor *results;
    size_t count;

    SN_TRY(SN_ALLOCATE(files, arena, trial->weight_count + 1, err));
    for (size_t i = 0; i < trial->weight_count; i++)
        SN_TRY(sn_safetensors_open(&files[i], arena, trial->weights[i], err));
    SN_TRY(sn_safetensors_open(&inputs, arena, trial->inputs, err));
    SN_TRY(sn_graph_file_load(&request.file, arena, trial->graph, ".", err));
    SN_TRY(sn_graph_expand(&call.graph, arena, &request, err));
    call.inputs = inputs->tensors, call.input_count = inputs->count, call.user = files;
    SN_TRY(sn_reference_run(&results, &count, arena, &call, err));
    return sn_safetensors_write(trial->results, results, count, NULL, err);
}
