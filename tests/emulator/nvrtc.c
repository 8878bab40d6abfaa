/*
 * A stand-in for NVRTC, which a test names in SN_NVRTC. Its "cubin" is a shared object for this
 * host, made by compile.py, and the stand-in driver runs that. It compiles one program at a time.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "builders/process.h"
#include "runtime/base/file.h"

#define EXPORT __attribute__((visibility("default")))
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wunused-parameter"

static sn_error failure;
static sn_buf object;

static int save(const char *name, const char *text)
{
    return sn_file_write(name, &(sn_span){text, strlen(text)}, 1, &failure);
}

/* The worker's folder is its own, so the files can go there. */
EXPORT int nvrtcCreateProgram(void **out, const char *source, const char *name, int count,
                              const char *const *headers, const char *const *names)
{
    int result = save("program.cu", source);

    for (int i = 0; !result && i < count; i++)
        result = save(names[i], headers[i]);
    return result;
}

EXPORT int nvrtcCompileProgram(void *program, int count, const char *const *options)
{
    sn_process compiler = {
        {(const char *[]){"python3", SCRIPT, "program.cu", "program.so", NULL}, 4}};
    sn_arena arena = {0};
    int result = sn_process_run(&compiler, &arena, &failure) ||
                 sn_file_read(&object, "program.so", &failure);

    sn_arena_free(&arena);
    return result;
}

EXPORT int nvrtcVersion(int *major, int *minor)
{
    *major = 1, *minor = 0;
    return 0;
}

EXPORT const char *nvrtcGetErrorString(int result)
{
    return failure.message;
}

EXPORT int nvrtcGetProgramLogSize(void *program, size_t *out)
{
    *out = 0;
    return 0;
}

EXPORT int nvrtcGetProgramLog(void *program, char *out)
{
    return 0;
}

EXPORT int nvrtcGetCUBINSize(void *program, size_t *out)
{
    *out = object.size;
    return 0;
}

EXPORT int nvrtcGetCUBIN(void *program, char *out)
{
    memcpy(out, object.data, object.size);
    return 0;
}

EXPORT int nvrtcDestroyProgram(void **program)
{
    sn_buf_free(&object);
    return 0;
}
