#include "builders/kernels.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "builders/builder.h"
#include "builders/nvrtc.h"
#include "cache/tree.h"
#include "runtime/base/crew.h"
#include "runtime/base/path.h"

typedef struct batch {
    sn_cubin *out;
    sn_build *build;
    const sn_kernel *kernels;
    const char *target;
    sn_key common;
    bool wait; /* for a kernel that another is compiling */
} batch;

/* NVRTC gives no patch version, so its library's size stands in. */
const char *sn_kernels_compiler(sn_build *build)
{
    const char *name = sn_build_recall(build, "nvrtc");
    const sn_nvrtc_info *info;
    struct stat file;

    if (name || sn_nvrtc_load(&info, NULL) || stat(info->path, &file))
        return name;
    pthread_mutex_lock(&build->mutex);
    name = sn_arena_printf(build->arena, "NVRTC %d.%d of %lld bytes", info->major, info->minor,
                           (long long)file.st_size);
    sn_build_learn(build, "nvrtc", name);
    pthread_mutex_unlock(&build->mutex);
    return name;
}

sn_words sn_kernels_worker(sn_arena *arena, const char *target, const char *source,
                           const char *cubin, bool toolkit)
{
    const char *const words[] = {"/proc/self/exe",
                                 "nvrtc-worker",
                                 "--",
                                 target,
                                 source,
                                 cubin,
                                 toolkit ? "toolkit" : "bare"};
    sn_words args = {0};

    for (size_t i = 0; i < SN_COUNT(words); i++)
        sn_words_add(&args, arena, words[i]);
    return args;
}

sn_status sn_kernels_spawn(sn_build *build, sn_process *worker, sn_arena *arena, sn_error *err)
{
    const sn_nvrtc_info *info;
    sn_status st;

    SN_TRY(sn_nvrtc_load(&info, err));
    if ((st = sn_build_spawn(build, worker, arena, err)))
        sn_error_set(err, st, "NVRTC%s",
                     sn_arena_strdup(arena, err->message + strcspn(err->message, " ")));
    return st;
}

/* The largest number that comes just before these words in ptxas's report. */
static double figure(const char *log, const char *words)
{
    double most = 0;

    for (const char *at = log; (at = strstr(at, words)); at++) {
        const char *start = at;
        double number;

        while (start > log && start[-1] != ' ')
            start--;
        most = (number = strtod(start, NULL)) > most ? number : most;
    }
    return most;
}

static sn_status compile(sn_record *record, const batch *b, const sn_kernel *kernel,
                         sn_arena *arena, sn_error *err)
{
    sn_store *store = b->build->store;
    cJSON *fields = sn_json_new(arena);
    sn_process worker = {
        sn_kernels_worker(arena, b->target, "kernel.cu", "kernel.cubin", kernel->foreign)};
    const char *source;
    sn_status st;

    SN_TRY(sn_store_draft(&source, arena, store, kernel->source, strlen(kernel->source), err));
    SN_TRY(sn_store_scratch(&worker.folder, arena, store, err));
    SN_TRY(sn_rename(source, sn_path_join(arena, worker.folder, "kernel.cu"), err));
    if (!(st = sn_kernels_spawn(b->build, &worker, arena, err)))
        st = sn_tree_take(&record->object, store,
                          sn_path_join(arena, worker.folder, "kernel.cubin"), err);
    sn_path_remove(worker.folder);
    SN_TRY(st);
    cJSON_AddNumberToObject(fields, "registers", figure(worker.output, " registers"));
    cJSON_AddNumberToObject(fields, "spilled", figure(worker.output, " bytes spill stores"));
    cJSON_AddNumberToObject(fields, "seconds", figure(worker.output, " s in NVRTC"));
    *record = (sn_record){record->recipe, kernel->label, "",
                          record->object, "compiled",    sn_kernels_compiler(b->build),
                          fields};
    return sn_record_write(store, record, err);
}

static sn_status read_cubin(sn_cubin *out, sn_build *build, const sn_record *record, sn_error *err)
{
    sn_buf bytes = {0};
    sn_status st = sn_store_read(&bytes, build->store, &record->object.sha256, err);

    pthread_mutex_lock(&build->mutex);
    sn_arena_own(build->arena, bytes.data, free, NULL);
    pthread_mutex_unlock(&build->mutex);
    out->bytes = st ? (sn_span){0} : (sn_span){bytes.data, bytes.size};
    out->registers = (int)cJSON_GetNumberValue(sn_json_get(record->fields, "registers"));
    out->spilled = (int)cJSON_GetNumberValue(sn_json_get(record->fields, "spilled"));
    out->seconds = cJSON_GetNumberValue(sn_json_get(record->fields, "seconds"));
    return st;
}

static void obtain(sn_cubin *out, const batch *b, const sn_kernel *kernel, const sn_digest *key,
                   sn_arena *arena)
{
    sn_build *build = b->build;
    sn_record record;
    sn_error err;

    if (!sn_record_read(&record, arena, build->store, key, NULL) &&
        !read_cubin(out, build, &record, NULL)) {
        sn_record_touch(arena, build->store, key);
        return;
    }
    record.recipe = *key;
    out->fresh = true;
    if (compile(&record, b, kernel, arena, &err) || read_cubin(out, build, &record, &err))
        out->failure = sn_build_keep(
            build, sn_arena_printf(arena, "the kernel %s: %s", kernel->label, err.message));
}

static sn_status take_turn(void *user, size_t index, sn_arena *scratch, sn_error *err)
{
    const batch *b = user;
    const sn_kernel *kernel = &b->kernels[index];
    sn_cubin *out = &b->out[index], *known;
    sn_key key = b->common;
    sn_digest digest;

    (void)err;
    if (out->bytes.data || out->failure)
        return SN_OK;
    sn_key_add(&key, kernel->foreign ? "foreign" : "source", kernel->source);
    digest = sn_key_finish(&key);
    if (!sn_build_recall(b->build, digest.hex) &&
        !sn_store_lock(b->build->store, scratch, &digest, b->wait))
        return SN_OK;
    if ((known = sn_build_recall(b->build, digest.hex))) {
        *out = *known;
        return SN_OK;
    }
    obtain(out, b, kernel, &digest, scratch);
    pthread_mutex_lock(&b->build->mutex);
    *(known = SN_NEW(b->build->arena, sn_cubin, 1)) = *out;
    sn_build_learn(b->build, digest.hex, known);
    pthread_mutex_unlock(&b->build->mutex);
    return SN_OK;
}

sn_status sn_kernels_compile(sn_cubin *out, sn_build *build, const sn_kernel *kernels, size_t count,
                             const char *target, sn_error *err)
{
    batch b = {memset(out, 0, count * sizeof *out), build, kernels, target};
    const sn_nvrtc_info *info;

    SN_TRY(sn_nvrtc_load(&info, err));
    sn_key_start(&b.common, NULL);
    sn_key_add(&b.common, "compiler", sn_kernels_compiler(build));
    sn_key_add(&b.common, "target", target);
    for (const sn_embedded *header = sn_bundled_kernels; header->name; header++)
        sn_key_add(&b.common, header->name, header->text);
    /* First those that nobody has in hand, so that no slot idles behind another's work. */
    for (int pass = 0; pass < 2; pass++, b.wait = true)
        SN_TRY(sn_crew_run(count, (size_t)build->options.jobs, take_turn, &b, err));
    for (size_t i = 0; i < count; i++)
        if (out[i].failure)
            return sn_fail(err, SN_ERR_FAILED, "%s", out[i].failure);
    return SN_OK;
}
