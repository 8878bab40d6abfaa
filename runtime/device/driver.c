#include "runtime/device/driver.h"

#include <dlfcn.h>
#include <pthread.h>

sn_driver sn_cu;
static sn_error failure;

static const struct {
    const char *symbol;
    void *slot;
} calls[] = {
#define ROW(name, suffix, parameters) {"cu" #name #suffix, &sn_cu.name},
    SN_CU_CALLS(ROW)
#undef ROW
};

void sn_driver_explain(sn_error *err, sn_status status, int result, const char *call)
{
    const char *name = NULL, *text = NULL;

    sn_cu.GetErrorName(result, &name);
    sn_cu.GetErrorString(result, &text);
    sn_error_set(err, status, "%s failed: %s (%s, %d)", call, text ? text : "unknown error",
                 name ? name : "no name", result);
}

static void start(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    int result;

    if (!library) {
        sn_error_set(&failure, SN_ERR_NO_DEVICE, "there is no NVIDIA driver (%s)", dlerror());
        return;
    }
    for (size_t i = 0; i < SN_COUNT(calls); i++)
        if (!(*(void **)calls[i].slot = dlsym(library, calls[i].symbol))) {
            sn_error_set(&failure, SN_ERR_UNSUPPORTED,
                         "the NVIDIA driver has no %s; upgrade to one for CUDA 12.3 or later",
                         calls[i].symbol);
            return;
        }
    if ((result = sn_cu.Init(0)))
        sn_driver_explain(&failure, SN_ERR_NO_DEVICE, result, "cuInit");
}

sn_status sn_driver_start(sn_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, start);
    if (failure.status && err)
        *err = failure;
    return failure.status;
}
