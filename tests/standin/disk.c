/*
 * A misbehaving file system, which a test puts in LD_PRELOAD. STANDIN_DISK says how:
 *
 *   ENOENT, ESTALE, EBUSY  every other rename of each thread fails so
 *   repeated               each rename happens, and then fails as a repeated request would
 *   sticky                 nothing can be removed
 *   lockless               there are no locks
 *   kill:N, interrupt:N    SIGKILL or SIGINT comes just before the Nth rename, link or sync
 *   full:N                 from that one on, there is no space
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

static const char *mode(const char *name)
{
    const char *given = getenv("STANDIN_DISK");

    return given && !strncmp(given, name, strlen(name)) ? given + strlen(name) : NULL;
}

static int fail(int code)
{
    errno = code;
    return -1;
}

static bool has_come(const char *name, long step)
{
    return mode(name) && step >= strtol(mode(name), NULL, 10);
}

/* False if there is no space for it. */
static bool take_step(void)
{
    static atomic_long steps;
    long step = ++steps;

    if (has_come("kill:", step))
        kill(getpid(), SIGKILL);
    if (has_come("interrupt:", step) && !has_come("interrupt:", step - 1)) {
        kill(getpid(), SIGINT);
        usleep(50000); /* for the thread that takes signals to come first, if it can */
    }
    return !has_come("full:", step);
}

EXPORT int rename(const char *from, const char *to)
{
    static _Thread_local unsigned count;
    int code = mode("ENOENT") ? ENOENT : mode("ESTALE") ? ESTALE : mode("EBUSY") ? EBUSY : 0;

    if (!take_step())
        return fail(ENOSPC);
    if (code && count++ % 2 == 0)
        return fail(code);
    if (renameat(AT_FDCWD, from, AT_FDCWD, to))
        return -1;
    return mode("repeated") ? fail(ENOENT) : 0;
}

EXPORT int link(const char *from, const char *to)
{
    return take_step() ? linkat(AT_FDCWD, from, AT_FDCWD, to, 0) : fail(ENOSPC);
}

EXPORT int fsync(int fd)
{
    return take_step() ? (int)syscall(SYS_fsync, fd) : fail(ENOSPC);
}

EXPORT int unlink(const char *path)
{
    return mode("sticky") ? fail(EBUSY) : unlinkat(AT_FDCWD, path, 0);
}

EXPORT int rmdir(const char *path)
{
    return mode("sticky") ? fail(EBUSY) : unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
}

EXPORT int flock(int fd, int operation)
{
    return mode("lockless") ? fail(ENOLCK) : (int)syscall(SYS_flock, fd, operation);
}

EXPORT int fcntl(int fd, int command, ...)
{
    va_list args;
    void *argument;

    va_start(args, command);
    argument = va_arg(args, void *);
    va_end(args);
    if (mode("lockless") &&
        (command == F_SETLK || command == F_OFD_SETLK || command == F_OFD_SETLKW))
        return fail(ENOLCK);
    return (int)syscall(SYS_fcntl, fd, command, argument);
}

EXPORT int fcntl64(int fd, int command, ...) __attribute__((alias("fcntl")));
