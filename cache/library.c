#include "cache/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static sn_status load(sn_library *library, sn_error *err)
{
    void *handle = dlopen(library->file, RTLD_LAZY), *symbol = handle;

    for (size_t i = 0; symbol && library->names[i]; i++) {
        symbol = dlsym(handle, library->names[i]);
        memcpy((void **)library->table + i, &symbol, sizeof symbol);
    }
    if (!symbol)
        return sn_fail(err, SN_ERR_UNSUPPORTED, "%s; install %s", dlerror(), library->package);
    library->handle = handle;
    if (library->start)
        library->start();
    return SN_OK;
}

sn_status sn_library_load(sn_library *library, sn_error *err)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    sn_status st;

    pthread_mutex_lock(&mutex);
    st = library->handle ? SN_OK : load(library, err);
    pthread_mutex_unlock(&mutex);
    return st;
}
