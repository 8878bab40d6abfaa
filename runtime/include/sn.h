/*
 * libsn: runs the packages that sn-build makes, with nothing on the host but the NVIDIA driver.
 *
 * An engine is one model on one device, and threads may share it. Each thread calls it through a
 * context of its own. Nothing here prints, exits or writes a file. A function that can fail returns
 * a status and fills `err`, which may be NULL. Those that free accept NULL. Arguments are not kept
 * unless a comment says so.
 */
#ifndef SN_H
#define SN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SN_API __attribute__((visibility("default")))

typedef enum sn_status {
    SN_OK = 0,
    SN_ERR_INVALID,     /* a bad argument, input or document */
    SN_ERR_NOT_FOUND,   /* a file, model, weight or package that is not there */
    SN_ERR_UNSUPPORTED, /* well formed, but asks for something that is not implemented */
    SN_ERR_CORRUPT,     /* stored bytes differ from their size or checksum */
    SN_ERR_IO,
    SN_ERR_MEMORY,
    SN_ERR_NO_DEVICE, /* no driver, or no such card */
    SN_ERR_DEVICE,    /* the driver reported an error */
    SN_ERR_FAILED,    /* a compiler or a command ran and failed */
} sn_status;

/* Filled by a call that fails. The message names the thing and, where there is one, the remedy. */
typedef struct sn_error {
    sn_status status;
    char message[4096];
} sn_error;

typedef enum sn_dtype {
    SN_F32,
    SN_F16,
    SN_BF16,
    SN_F64,
    SN_I64,
    SN_I32,
    SN_I16,
    SN_I8,
    SN_U64,
    SN_U32,
    SN_U16,
    SN_U8,
    SN_BOOL,
} sn_dtype;

#define SN_MAX_RANK 8

/* A dense row-major array. It does not own its name or its data. */
typedef struct sn_tensor {
    const char *name;
    sn_dtype dtype;
    int rank;
    int64_t shape[SN_MAX_RANK];
    void *data;
    int on_device;          /* nonzero when `data` is an address on the card */
    const int64_t *strides; /* optional, in elements: given, they are checked to be dense */
} sn_tensor;

/* The value of one axis: {"seq", 128}. */
typedef struct sn_binding {
    const char *name;
    int64_t value;
} sn_binding;

typedef struct sn_engine sn_engine;
typedef struct sn_weights sn_weights;
typedef struct sn_context sn_context;
typedef struct sn_bank sn_bank;

/* The library's release, such as "0.1.0". */
SN_API const char *sn_version(void);

/*
 * Engines
 */

/* What packages call a weight, and what the checkpoint does. One `*` in each stands for any text.
 */
typedef struct sn_alias {
    const char *package, *checkpoint;
} sn_alias;

/* Where weights come from. With no files, tensors or `splat`, from the files that the index lists.
 */
typedef struct sn_weight_source {
    /* Safetensors or GGUF files, shard indexes (*.index.json), or folders that hold them. */
    const char *const *files;
    size_t file_count;
    /*
     * Looked at before the files. One on the card is used where it lies, so it must have the
     * package's dtype, be aligned to 16 bytes and outlive its use. One on the host is copied.
     */
    const sn_tensor *tensors;
    size_t tensor_count;
    const sn_alias *aliases; /* those that match are tried in order, then the name itself */
    size_t alias_count;
    const char *prefix; /* goes before every name, after the aliases: "model.layers.3." */
    bool splat;         /* stand-ins, seeded by name, instead of any of the above */
} sn_weight_source;

#define SN_OPTIONS_VERSION 1
#define SN_DEVICE_CPU (-1)

/* Start from `sn_options options = {SN_OPTIONS_VERSION};`, which gives the defaults. */
typedef struct sn_options {
    int version;
    int device;        /* a card's ordinal, or SN_DEVICE_CPU for the slow reference */
    bool cpu_fallback; /* take the CPU reference when there is no driver or no card */
    /*
     * "AXIS=VALUE" texts that narrow the packages, such as "dtype=bf16" or "arch=sm_90". Where
     * packages still differ in dtype or another word, the first in the index decides.
     */
    const char *const *filters;
    size_t filter_count;
    const char *config; /* the text of the caller's config.json; packages must agree with it */
    sn_weight_source weights;
    bool no_weights; /* bind none yet: every call brings a set from sn_weights_create */
    size_t budget;   /* bytes of the card for all weights, states and arenas; 0 for no limit */
    bool no_graphs;  /* always use plain launches */
} sn_options;

/*
 * Opens `model` in an output folder, or with NULL the folder's only model; `path` may also be one
 * .snp file. `options` may be NULL. Files are mapped now, so a later build changes nothing here.
 */
SN_API sn_status sn_engine_open(sn_engine **out, const char *path, const char *model,
                                const sn_options *options, sn_error *err);
/* Free its contexts and weight sets first. */
SN_API void sn_engine_close(sn_engine *engine);

/* The card's ordinal, or SN_DEVICE_CPU. */
SN_API int sn_engine_device(const sn_engine *engine);
/* JSON with the "packages", "functions", "weights" and "state". It lasts as long as the engine. */
SN_API const char *sn_engine_describe(const sn_engine *engine);

/* Bytes of the card. Weights count once for a set, the rest once for a context. */
typedef struct sn_memory {
    size_t weights, state, arena;
} sn_memory;

/*
 * The most that calls with these axes will allocate, without allocating it. With no axes, the most
 * for any package of fixed shape.
 */
SN_API sn_status sn_engine_predict(sn_memory *out, sn_engine *engine, const sn_binding *axes,
                                   size_t axis_count, sn_error *err);

/*
 * Gives a tensor, whose dtype and shape are set, room where the engine runs, so that results can go
 * from call to call with no copy and no CUDA of the caller's. On the CPU floats become f32.
 */
SN_API sn_status sn_engine_allocate(sn_tensor *tensor, sn_engine *engine, sn_error *err);
/* Waits for the card's work, and frees that room. It must come before the engine is closed. */
SN_API void sn_engine_release(sn_tensor *tensor, sn_engine *engine);

/*
 * Weights
 */

/* Another set for the same packages, as when one compiled block serves many layers. */
SN_API sn_status sn_weights_create(sn_weights **out, sn_engine *engine,
                                   const sn_weight_source *source, sn_error *err);
/* The set that the engine was opened with, which it owns; NULL under `no_weights`. */
SN_API sn_weights *sn_engine_weights(sn_engine *engine);
/*
 * Other threads may be running, and every CUDA graph is kept. The card holds both sets for a
 * moment, and on failure the old one stays.
 */
SN_API sn_status sn_weights_replace(sn_weights *weights, const sn_weight_source *source,
                                    sn_error *err);
SN_API void sn_weights_free(sn_weights *weights);

/*
 * Contexts and calls
 */

/* Owns a stream, an arena, the model's state and CUDA graphs. For one thread at a time. */
SN_API sn_status sn_context_create(sn_context **out, sn_engine *engine, sn_error *err);
SN_API void sn_context_free(sn_context *context);

/*
 * Later work goes to `stream`, a CUstream or cudaStream_t of the card's primary context, after the
 * work so far. The stream must last until it is replaced. NULL is CUDA's default stream.
 */
SN_API sn_status sn_context_set_stream(sn_context *context, void *stream, sn_error *err);

typedef struct sn_call {
    const char *function; /* NULL for the first */
    /*
     * By name, each on the host or the card. Those on the host may have any dtype that converts.
     * Those on the card are used where they lie, unless they need padding or aligning.
     */
    const sn_tensor *inputs;
    size_t input_count;
    const sn_tensor *outputs; /* the ones wanted, shaped as sn_context_outputs says */
    size_t output_count;
    const sn_binding *axes; /* only for axes that no input shows */
    size_t axis_count;
    sn_weights *weights; /* NULL for the engine's */
} sn_call;

/*
 * The name, dtype and shape of each output that `call` gives, with no data. They last until the
 * context's next call. The call's own outputs are not read.
 */
SN_API sn_status sn_context_outputs(const sn_tensor **out, size_t *count, sn_context *context,
                                    const sn_call *call, sn_error *err);

/* Runs the call and waits for it. After a refusal the context is as it was. */
SN_API sn_status sn_context_run(sn_context *context, const sn_call *call, sn_error *err);
/*
 * The same without waiting, unless an output is on the host. The tensors must stay as they are
 * until the work is done. A bad value that a kernel finds fails the next wait or call.
 */
SN_API sn_status sn_context_enqueue(sn_context *context, const sn_call *call, sn_error *err);
SN_API sn_status sn_context_wait(sn_context *context, sn_error *err);

/*
 * Loads the kernels, grows the arena and captures every function's CUDA graph for these axes, or
 * with none for every package of fixed shape. Nothing runs. Without it, a shape is captured when it
 * comes a second time.
 */
SN_API sn_status sn_context_prewarm(sn_context *context, const sn_binding *axes, size_t axis_count,
                                    sn_error *err);
/* Loads every remaining kernel. From then on nothing is captured: new shapes are plain launches. */
SN_API sn_status sn_context_freeze(sn_context *context, sn_error *err);

/* Where a state lies, for as long as the context lasts. */
SN_API sn_status sn_context_state(sn_tensor *out, sn_context *context, const char *name,
                                  sn_error *err);
/* Sets every state to zeros. */
SN_API sn_status sn_context_reset(sn_context *context, sn_error *err);

typedef struct sn_report {
    const char *mode;    /* "graphs", "frozen", "launches" or "cpu" */
    const char *package; /* the stem of the last call's; "" before any */
    const char *reason;  /* for the last step down the ladder or off a graph; "" before any */
    uint64_t calls;
    uint64_t exact, padded, ranged, refused; /* calls, by their step on the ladder */
    uint64_t replays;                        /* calls that ran as a CUDA graph */
    /* Calls that ran as plain launches, by reason. */
    uint64_t plain_first, plain_frozen, plain_failed, plain_asked;
    uint64_t captures, graphs; /* made so far, and held now */
    uint64_t allocations;      /* on the card, by this context */
    sn_memory memory;          /* held now; `weights` counts all of the engine's sets */
    /* Seconds. The driver starts while files are read, so `open` is less than the sum. */
    struct {
        double open, driver, files, weights, kernels, capture;
    } seconds;
} sn_report;

/* Its strings last until the context's next call. */
SN_API void sn_context_report(sn_report *out, const sn_context *context);

/*
 * Prompt banks: the tokens of a stream's prompts, packed in one buffer on the context's device. As
 * prompts come and go only values and spans change, so the same CUDA graphs go on serving.
 */

typedef struct sn_bank_options {
    int version;       /* SN_OPTIONS_VERSION */
    const char *input; /* takes the tokens; shaped [TOKENS, WIDTH], perhaps after extents of 1 */
    const int64_t *capacities; /* rising; with none, 32, 64 and so on to 1024 */
    size_t capacity_count;
} sn_bank_options;

/* It shares the context's thread and stream, and must be freed before it. */
SN_API sn_status sn_bank_create(sn_bank **out, sn_context *context, const sn_bank_options *options,
                                sn_error *err);
SN_API void sn_bank_free(sn_bank *bank);

/* Gives prompt `id` these tokens, [COUNT, WIDTH] on the host. Equal prompts share one span. */
SN_API sn_status sn_bank_set(sn_bank *bank, int64_t id, const sn_tensor *tokens, sn_error *err);

/*
 * Lays out one step, in which row N attends to prompt `ids[N]`. Sets `tokens` to the input, at the
 * least capacity that holds them, and `spans[2N]` and `spans[2N + 1]` to the row's first token and
 * the one past its last. A prompt that was in the last step and is not in this one is forgotten.
 */
SN_API sn_status sn_bank_place(sn_tensor *tokens, int64_t *spans, sn_bank *bank, const int64_t *ids,
                               size_t count, sn_error *err);
/* Ends the stream: forgets every prompt, and keeps the buffer for the next stream. */
SN_API sn_status sn_bank_reset(sn_bank *bank, sn_error *err);

typedef struct sn_bank_report {
    uint64_t prompts, active_tokens, peak_tokens, capacity;
    uint64_t uploads, compactions, drops;
    uint64_t overflows; /* steps that fell back to a larger buffer, as no capacity held them */
} sn_bank_report;

SN_API void sn_bank_status(sn_bank_report *out, const sn_bank *bank);

#ifdef __cplusplus
}
#endif

#endif
