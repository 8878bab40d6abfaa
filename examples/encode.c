/* Runs the encoder in an output folder on token ids: encode FOLDER ID... */
#include <sn.h>
#include <stdio.h>
#include <stdlib.h>

static sn_status encode(sn_context *context, sn_tensor *ids, sn_error *err)
{
    sn_call call = {.inputs = ids, .input_count = 1};
    const sn_tensor *shapes;
    sn_tensor hidden;
    sn_status status;
    size_t count;

    if ((status = sn_context_outputs(&shapes, &count, context, &call, err)))
        return status;
    hidden = shapes[0];
    hidden.dtype = SN_F32; /* an output on the host is converted */
    hidden.data = calloc((size_t)(hidden.shape[1] * hidden.shape[2]), sizeof(float));
    call.outputs = &hidden;
    call.output_count = 1;
    if (!(status = sn_context_run(context, &call, err)))
        printf("%s starts with %.3f\n", hidden.name, *(float *)hidden.data);
    free(hidden.data);
    return status;
}

int main(int argc, char **argv)
{
    int64_t *numbers = calloc((size_t)argc, sizeof *numbers);
    sn_tensor ids = {"input_ids", SN_I64, 2, {1, argc - 2}, numbers};
    sn_options options = {SN_OPTIONS_VERSION, .cpu_fallback = true};
    sn_context *context = NULL;
    sn_engine *engine = NULL;
    sn_error err;
    int failed;

    for (int i = 2; numbers && i < argc; i++)
        numbers[i - 2] = strtoll(argv[i], NULL, 10);
    failed = sn_engine_open(&engine, argv[1], "encoder", &options, &err) ||
             sn_context_create(&context, engine, &err) || encode(context, &ids, &err);
    if (failed)
        fprintf(stderr, "%s\n", err.message);
    sn_context_free(context);
    sn_engine_close(engine);
    free(numbers);
    return failed;
}
