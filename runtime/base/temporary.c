#include "runtime/base/temporary.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sn_temporary *all;

/* Not mkstemp, whose files are private whatever the umask says. */
sn_status sn_temporary_open(sn_temporary *out, const char *path, sn_error *err)
{
    unsigned long long nonce;
    sn_status st = SN_OK;

    if (getentropy(&nonce, sizeof nonce))
        return sn_fail_errno(err, "cannot write %s", path);
    if (snprintf(out->path, sizeof out->path, "%s.%016llx.tmp", path, nonce) >= PATH_MAX)
        return sn_fail(err, SN_ERR_IO, "the path is too long: %s", path);
    pthread_mutex_lock(&mutex);
    if ((out->fd = open(out->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) < 0)
        st = sn_fail_errno(err, "cannot write %s", path);
    else
        out->next = all, all = out;
    pthread_mutex_unlock(&mutex);
    return st;
}

void sn_temporary_drop(sn_temporary *temporary)
{
    sn_temporary **link = &all;

    close(temporary->fd);
    unlink(temporary->path);
    pthread_mutex_lock(&mutex);
    while (*link != temporary)
        link = &(*link)->next;
    *link = temporary->next;
    pthread_mutex_unlock(&mutex);
}

void sn_temporary_abandon_all(void)
{
    pthread_mutex_lock(&mutex);
    for (const sn_temporary *each = all; each; each = each->next)
        unlink(each->path);
}
