/*
 * From token ids to a PNG with SDXL: sdxl FOLDER HEIGHT WIDTH STEPS FILE ID...
 * The ids run from CLIP's start token to its end token. The program ends at its first failure, and
 * leaves its memory to the system.
 */
#include <err.h>
#include <math.h>
#include <png.h>
#include <sn.h>
#include <stdlib.h>
#include <string.h>

enum { TOKENS = 77, MOST_TENSORS = 256, FIRST_ID = 6 };

typedef struct part {
    sn_engine *engine;
    sn_context *context;
} part;

typedef struct tensors {
    sn_tensor items[MOST_TENSORS];
    size_t count;
} tensors;

static sn_error failure;

static void must(sn_status status)
{
    if (status)
        errx(1, "%s", failure.message);
}

static size_t count_of(const sn_tensor *tensor)
{
    size_t count = 1;

    for (int i = 0; i < tensor->rank; i++)
        count *= (size_t)tensor->shape[i];
    return count;
}

static sn_tensor zeros(sn_tensor tensor)
{
    tensor.dtype = SN_F32;
    if (!(tensor.data = calloc(count_of(&tensor), sizeof(float))))
        err(1, "%s", tensor.name);
    return tensor;
}

/* All the parts share CUDA's default stream, so each waits for the one before. */
static part open_part(const char *folder, const char *name)
{
    sn_options options = {SN_OPTIONS_VERSION, .cpu_fallback = true};
    part p;

    must(sn_engine_open(&p.engine, folder, name, &options, &failure));
    must(sn_context_create(&p.context, p.engine, &failure));
    must(sn_context_set_stream(p.context, NULL, &failure));
    return p;
}

/* An empty `out` gets room for every output: on the card with `keep`, and else on the host. */
static void call(tensors *out, bool keep, part p, const char *function, const sn_tensor *inputs,
                 size_t count)
{
    sn_call request = {function, inputs, count, out->items};
    const sn_tensor *shapes;

    if (!out->count) {
        must(sn_context_outputs(&shapes, &count, p.context, &request, &failure));
        for (; out->count < count && out->count + 2 < MOST_TENSORS; out->count++) {
            sn_tensor *made = &out->items[out->count];

            *made = keep ? shapes[out->count] : zeros(shapes[out->count]);
            made->name = strdup(made->name);
            if (keep)
                must(sn_engine_allocate(made, p.engine, &failure));
        }
    }
    request.output_count = out->count;
    must(sn_context_enqueue(p.context, &request, &failure));
}

static sn_tensor find(const tensors *among, const char *name)
{
    for (size_t i = 0; i < among->count; i++)
        if (!strcmp(among->items[i].name, name))
            return among->items[i];
    errx(1, "there is no %s", name);
}

/* The first encoder's ids are padded with the end token, and the second's with 0. */
static void encode(tensors *out, part encoder, char **ids, int count, bool second)
{
    int64_t padded[TOKENS];

    for (int i = 0; i < TOKENS; i++)
        padded[i] = i < count || !second ? strtoll(ids[i < count ? i : count - 1], NULL, 10) : 0;
    call(out, false, encoder, NULL, &(sn_tensor){"input_ids", SN_I64, 2, {1, TOKENS}, padded}, 1);
}

/* The batch's first row is the negative prompt, which SDXL takes as zeros. */
static void prepare(tensors *prompt, part unet, const tensors *encoded, float height, float width)
{
    sn_tensor a = find(&encoded[0], "penultimate_hidden_state"), b = find(&encoded[1], a.name);
    sn_tensor pooled = find(&encoded[1], "text_embeds");
    size_t first = (size_t)a.shape[2], second = (size_t)b.shape[2];
    float sizes[2][6] = {{height, width, 0, 0, height, width},
                         {height, width, 0, 0, height, width}};
    sn_tensor inputs[] = {
        zeros(
            (sn_tensor){"encoder_hidden_states", SN_F32, 3, {2, TOKENS, a.shape[2] + b.shape[2]}}),
        zeros((sn_tensor){"text_embeds", SN_F32, 2, {2, pooled.shape[1]}}),
        {"time_ids", SN_F32, 2, {2, 6}, sizes}};

    for (size_t i = 0; i < TOKENS; i++) {
        float *row = (float *)inputs[0].data + (TOKENS + i) * (first + second);

        memcpy(row, (float *)a.data + i * first, first * sizeof *row);
        memcpy(row + first, (float *)b.data + i * second, second * sizeof *row);
    }
    memcpy((float *)inputs[1].data + pooled.shape[1], pooled.data,
           count_of(&pooled) * sizeof(float));
    call(prompt, true, unet, "prompt", inputs, 3);
    must(sn_context_wait(unet.context, &failure));
    free(inputs[0].data), free(inputs[1].data);
}

/* Gives the latents, on the card. Nothing comes back to the host between steps. */
static sn_tensor denoise(part unet, part scheduler, tensors *prompt, sn_tensor noise, int steps)
{
    static tensors state, predicted;
    sn_tensor count = {"steps", SN_I32, 1, {1}, &steps},
              guidance = {"guidance", SN_F32, 1, {1}, &(float){5}};

    for (size_t i = 0; i < count_of(&noise); i++)
        ((float *)noise.data)[i] =
            (float)(sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48()));
    call(&state, true, scheduler, "start", (sn_tensor[]){noise, count}, 2);
    prompt->items[prompt->count++] = find(&state, "sample");
    prompt->items[prompt->count++] = find(&state, "timestep");
    for (int i = 0; i < steps; i++) {
        call(&predicted, true, unet, "step", prompt->items, prompt->count);
        call(&state, true, scheduler, "step",
             (sn_tensor[]){find(&state, "latents"), find(&state, "step"), *predicted.items, count,
                           guidance},
             5);
    }
    must(sn_context_wait(unet.context, &failure));
    free(noise.data);
    return find(&state, "latents");
}

static void write_png(const char *path, const sn_tensor *image)
{
    png_image png = {.version = PNG_IMAGE_VERSION,
                     (png_uint_32)image->shape[3],
                     (png_uint_32)image->shape[2],
                     PNG_FORMAT_RGB};
    size_t area = (size_t)png.width * png.height;
    const float *planes = image->data;
    unsigned char *pixels = malloc(3 * area);

    for (size_t i = 0; pixels && i < 3 * area; i++)
        pixels[i] =
            (unsigned char)lrintf(127.5f * (1 + fminf(1, fmaxf(-1, planes[i % 3 * area + i / 3]))));
    if (!png_image_write_to_file(&png, path, 0, pixels, 0, NULL))
        errx(1, "%s: %s", path, png.message);
    free(pixels);
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"text_encoder", "text_encoder_2", "unet", "scheduler",
                                        "vae"};
    static tensors encoded[2], prompt, picture;
    static part parts[5];
    long height, width, steps;
    sn_tensor latents;

    if (argc <= FIRST_ID || argc > FIRST_ID + TOKENS)
        errx(2, "usage: sdxl FOLDER HEIGHT WIDTH STEPS FILE ID..., with at most %d ids", TOKENS);
    height = strtol(argv[2], NULL, 10), width = strtol(argv[3], NULL, 10);
    steps = strtol(argv[4], NULL, 10);
    if (height < 8 || width < 8 || height % 8 || width % 8 || steps < 1)
        errx(2, "the height and width must be multiples of 8, and the steps above 0");
    for (int i = 0; i < 5; i++)
        parts[i] = open_part(argv[1], names[i]);
    for (int i = 0; i < 2; i++)
        encode(&encoded[i], parts[i], argv + FIRST_ID, argc - FIRST_ID, i);
    prepare(&prompt, parts[2], encoded, (float)height, (float)width);
    latents =
        denoise(parts[2], parts[3], &prompt,
                zeros((sn_tensor){"noise", SN_F32, 4, {1, 4, height / 8, width / 8}}), (int)steps);
    call(&picture, false, parts[4], NULL, &latents, 1);
    write_png(argv[5], picture.items);
    return 0;
}
