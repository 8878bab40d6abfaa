#include "builders/nvrtc.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "builders/compiler/compiler.h"
#include "builders/process.h"
#include "cache/library.h"
#include "cache/net.h"
#include "runtime/base/path.h"

#define USUAL_HOME "/usr/local/cuda"

/* The calls are declared here so that the tool builds on a host with no toolkit. */
typedef struct nvrtc_program *program;
static struct {
    int (*version)(int *major, int *minor);
    const char *(*error_string)(int result);
    int (*create)(program *out, const char *source, const char *name, int header_count,
                  const char *const *headers, const char *const *names);
    int (*compile)(program, int option_count, const char *const *options);
    int (*log_size)(program, size_t *out);
    int (*log)(program, char *out);
    int (*cubin_size)(program, size_t *out);
    int (*cubin)(program, char *out);
    int (*destroy)(program *);
} nvrtc;

static const char *const symbols[] = {
    "nvrtcVersion",           "nvrtcGetErrorString",
    "nvrtcCreateProgram",     "nvrtcCompileProgram",
    "nvrtcGetProgramLogSize", "nvrtcGetProgramLog",
    "nvrtcGetCUBINSize",      "nvrtcGetCUBIN",
    "nvrtcDestroyProgram",    NULL,
};

static sn_arena lasting;
static sn_nvrtc_info loaded;
static sn_error failure;

static sn_words candidates(void)
{
    static const char *const files[] = {"libnvrtc.so.13", "libnvrtc.so.12"};
    const char *homes[] = {sn_env("CUDA_HOME", "CUDA_PATH"), SN_CUDA_HOME, USUAL_HOME};
    sn_words paths = {0};

    if (sn_env("SN_NVRTC")) {
        sn_words_add(&paths, &lasting, sn_env("SN_NVRTC"));
        return paths;
    }
    for (size_t i = 0; i < SN_COUNT(files); i++) {
        sn_words_add(&paths, &lasting, files[i]);
        for (size_t j = 0; j < 2 * SN_COUNT(homes); j++)
            if (homes[j / 2])
                sn_words_add(&paths, &lasting,
                             sn_arena_printf(&lasting, "%s/lib%s/%s", homes[j / 2],
                                             j % 2 ? "" : "64", files[i]));
    }
    return paths;
}

/* Beside the library as a toolkit and NVIDIA's PyPI packages lay it out, or else Debian's place. */
static const char *find_headers(const char *folder)
{
    static const char *const places[] = {"../include", "../../cuda_runtime/include",
                                         "/usr/include"};

    for (size_t i = 0; i < SN_COUNT(places); i++) {
        const char *include = sn_path_join(&lasting, folder, places[i]);

        if (!access(sn_path_join(&lasting, include, "cuda_fp16.h"), R_OK))
            return include;
    }
    return NULL;
}

static void load(void)
{
    static sn_library library = {.package = "NVRTC", .names = symbols, .table = &nvrtc};
    sn_words paths = candidates();
    const struct link_map *map;
    const char *folder;

    for (size_t i = 0; i < paths.count && !library.handle; i++) {
        library.file = paths.items[i];
        sn_library_load(&library, NULL);
    }
    if (!library.handle || dlinfo(library.handle, RTLD_DI_LINKMAP, &map)) {
        sn_error_set(&failure, SN_ERR_UNSUPPORTED,
                     "compiling needs NVRTC, and %s cannot be loaded; install the CUDA toolkit or "
                     "NVIDIA's nvidia-cuda-nvrtc package, or set SN_NVRTC to the library's path",
                     paths.items[0]);
        return;
    }
    loaded.path = map->l_name;
    folder = sn_path_folder(&lasting, loaded.path);
    loaded.include = find_headers(folder);
    nvrtc.version(&loaded.major, &loaded.minor);
    /* NVRTC opens this by its bare name, which fails for a folder off the loader's path. */
    dlopen(sn_arena_printf(&lasting, "%s/libnvrtc-builtins.so.%d.%d", folder, loaded.major,
                           loaded.minor),
           RTLD_LAZY);
}

sn_status sn_nvrtc_load(const sn_nvrtc_info **out, sn_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    *out = &loaded;
    return failure.status ? sn_fail(err, SN_ERR_UNSUPPORTED, "%s", failure.message) : SN_OK;
}

static sn_words options_of(sn_arena *arena, const sn_nvrtc_job *job)
{
    sn_words options = {0};

    sn_words_add(&options, arena, sn_arena_printf(arena, "--gpu-architecture=%s", job->target));
    sn_words_add(&options, arena, "--ptxas-options=-v");
    /* NVRTC's own cache would start the driver, and a hit in it has no report from ptxas. */
    if (loaded.major * 100 + loaded.minor >= 1209)
        sn_words_add(&options, arena, "--no-cache");
    /* NVRTC takes the bundled kernels' generic lambdas for host code otherwise. */
    if (!job->toolkit)
        sn_words_add(&options, arena, "--device-as-default-execution-space");
    for (size_t i = 0; i < job->options.count; i++)
        sn_words_add(&options, arena, job->options.items[i]);
    if (job->toolkit && loaded.include) {
        sn_words_add(&options, arena, sn_arena_printf(arena, "-I%s", loaded.include));
        sn_words_add(&options, arena, sn_arena_printf(arena, "-I%s/cccl", loaded.include));
    }
    return options;
}

static sn_span take(sn_arena *arena, program made, int (*measure)(program, size_t *),
                    int (*copy)(program, char *))
{
    size_t size = 0;
    char *bytes;

    measure(made, &size);
    bytes = SN_NEW(arena, char, size + 1);
    if (size)
        copy(made, bytes);
    return (sn_span){bytes, size};
}

sn_status sn_nvrtc_compile(sn_nvrtc_result *out, sn_arena *arena, const sn_nvrtc_job *job,
                           sn_error *err)
{
    sn_words names = {0}, headers = {0}, options;
    const sn_nvrtc_info *info;
    program made;
    int result;

    *out = (sn_nvrtc_result){.log = ""};
    SN_TRY(sn_nvrtc_load(&info, err));
    for (const sn_embedded *header = sn_bundled_kernels; header->name; header++) {
        sn_words_add(&names, arena, header->name);
        sn_words_add(&headers, arena, header->text);
    }
    if ((result = nvrtc.create(&made, job->source, job->name, (int)names.count, headers.items,
                               names.items)))
        return sn_fail(err, SN_ERR_FAILED, "NVRTC: %s", nvrtc.error_string(result));
    options = options_of(arena, job);
    result = nvrtc.compile(made, (int)options.count, options.items);
    out->log = take(arena, made, nvrtc.log_size, nvrtc.log).data;
    if (!result)
        out->cubin = take(arena, made, nvrtc.cubin_size, nvrtc.cubin);
    nvrtc.destroy(&made);
    if (result)
        return sn_fail(err, SN_ERR_FAILED, "%s", *out->log ? out->log : nvrtc.error_string(result));
    return out->cubin.size ? SN_OK : sn_fail(err, SN_ERR_FAILED, "NVRTC gave no cubin");
}

const char *sn_nvcc_find(sn_arena *arena)
{
    const char *path = sn_env("PATH"), *home = sn_env("CUDA_HOME", "CUDA_PATH");

    return sn_process_find(arena, "nvcc",
                           sn_arena_printf(arena, "%s:%s/bin:" USUAL_HOME "/bin", path ? path : "",
                                           home ? home : SN_CUDA_HOME));
}
