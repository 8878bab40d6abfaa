#include "builders/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/base/buf.h"
#include "runtime/base/clock.h"
#include "runtime/base/path.h"

enum { EACH_END = 1800, TICK_MS = 100, GRACE_TICKS = 40 };

typedef struct child {
    pid_t pid;
    int status;
    bool silenced;
    int tether[2];
    struct child *next;
} child;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static child *children;

const char *sn_process_find(sn_arena *arena, const char *name, const char *search)
{
    char *rest = sn_arena_strdup(arena, search ? search : "/usr/local/bin:/usr/bin:/bin");
    struct stat info;

    if (strchr(name, '/'))
        return name;
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        const char *path = sn_path_join(arena, folder, name);

        if (*folder == '/' && !stat(path, &info) && S_ISREG(info.st_mode) && !access(path, X_OK))
            return path;
    }
    return NULL;
}

const char *sn_process_self(sn_arena *arena)
{
    char *path = SN_NEW(arena, char, PATH_MAX);

    return realpath("/proc/self/exe", path) ? path : "/proc/self/exe";
}

/*
 * When this process dies, even by SIGKILL, the kernel closes both ends of this pipe. Whichever goes
 * first makes the other signal its owner, the child's whole group; PR_SET_PDEATHSIG would reach
 * only the child.
 */
static bool tie(child *c)
{
    if (pipe2(c->tether, O_CLOEXEC))
        return false;
    for (int i = 0; i < 2; i++) {
        fcntl(c->tether[i], F_SETOWN, -c->pid);
        fcntl(c->tether[i], F_SETSIG, SIGTERM);
        fcntl(c->tether[i], F_SETFL, O_ASYNC);
    }
    return true;
}

/* What a finished program left running, such as a compiler's server, may stay. */
static void untie(const child *c)
{
    for (int i = 0; i < 2; i++)
        fcntl(c->tether[i], F_SETFL, 0);
    close(c->tether[0]);
    close(c->tether[1]);
}

static sn_status spawn(child *c, const sn_process *process, sn_arena *arena, int output,
                       sn_error *err)
{
    const char *search = process->env.count ? NULL : getenv("PATH"), *name = process->args.items[0],
               *path;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;

    for (size_t i = 0; i < process->env.count; i++)
        if (!strncmp(process->env.items[i], "PATH=", 5))
            search = process->env.items[i] + 5;
    if (!(path = sn_process_find(arena, name, search)))
        return sn_fail(err, SN_ERR_FAILED, "there is no program called %s on the PATH", name);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    if (process->folder)
        posix_spawn_file_actions_addchdir_np(&actions, process->folder);
    pthread_mutex_lock(&mutex);
    errno = posix_spawn(&c->pid, path, &actions, &attributes, (char **)process->args.items,
                        process->env.count ? (char **)process->env.items : environ);
    if (errno)
        sn_error_set_errno(err, "cannot run %s", name), c->pid = 0;
    else
        c->next = children, children = c;
    pthread_mutex_unlock(&mutex);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return c->pid ? SN_OK : SN_ERR_FAILED;
}

static void forget(const child *c)
{
    child **link = &children;

    pthread_mutex_lock(&mutex);
    while (*link != c)
        link = &(*link)->next;
    *link = c->next;
    pthread_mutex_unlock(&mutex);
}

static void keep_ends(sn_buf *said, const char *bytes, size_t size)
{
    static const char gap[] = "\n[...]\n";

    sn_buf_add(said, bytes, size);
    if (said->size > 2 * EACH_END + sizeof gap) {
        memmove(mempcpy(said->data + EACH_END, gap, sizeof gap - 1),
                said->data + said->size - EACH_END, EACH_END + 1);
        said->size = 2 * EACH_END + sizeof gap - 1;
    }
}

static void take_output(const sn_process *process, sn_buf *said, sn_buf *pending, const char *bytes,
                        size_t size)
{
    for (size_t length; size; bytes += length, size -= length) {
        const char *end = process->line ? memchr(bytes, '\n', size) : NULL;

        length = end ? (size_t)(end - bytes) + 1 : size;
        sn_buf_add(pending, bytes, length);
        if (process->line && !end)
            return;
        if (!process->line || !process->line(process->user, pending->data))
            keep_ends(said, pending->data, pending->size);
        sn_buf_free(pending);
    }
}

/* It is done when it exits, even if something that it started still holds the pipe. */
static void attend(child *c, sn_process *process, sn_arena *arena, int output)
{
    struct pollfd watched = {output, POLLIN};
    sn_buf said = {0}, pending = {0};
    double heard = sn_clock();
    bool ended = false;
    char chunk[4096];

    for (ssize_t got = 1; got > 0;) {
        if (poll(&watched, 1, ended ? 0 : TICK_MS) > 0) {
            if ((got = read(output, chunk, sizeof chunk)) > 0)
                take_output(process, &said, &pending, chunk, (size_t)got);
            heard = sn_clock();
        } else if (ended) {
            break;
        } else if (!(ended = waitpid(c->pid, &c->status, WNOHANG) > 0) && process->patience > 0 &&
                   sn_clock() > heard + process->patience) {
            c->silenced = !kill(-c->pid, SIGKILL);
        }
    }
    if (!ended)
        TEMP_FAILURE_RETRY(waitpid(c->pid, &c->status, 0));
    keep_ends(&said, sn_buf_text(&pending), pending.size);
    while (said.size && said.data[said.size - 1] == '\n')
        said.data[--said.size] = '\0';
    process->output = sn_arena_strdup(arena, sn_buf_text(&said));
    sn_buf_free(&said);
    sn_buf_free(&pending);
}

static sn_status judge(const child *c, const sn_process *process, sn_error *err)
{
    const char *name = sn_path_name(process->args.items[0]);
    int signal = WIFSIGNALED(c->status) ? WTERMSIG(c->status) : 0;

    if (c->silenced)
        sn_error_set(err, SN_ERR_FAILED, "%s hung for %g s, and was stopped", name,
                     process->patience);
    else if (signal)
        sn_error_set(err, SN_ERR_FAILED, "%s was killed by signal %d (%s)%s", name, signal,
                     strsignal(signal), signal == SIGKILL ? "; if memory ran out, lower -j" : "");
    else if (WEXITSTATUS(c->status))
        sn_error_set(err, SN_ERR_FAILED, "%s exited with %d", name, WEXITSTATUS(c->status));
    else
        return SN_OK;
    if (*process->output)
        sn_error_append(err, ":\n%s", process->output);
    return SN_ERR_FAILED;
}

sn_status sn_process_run(sn_process *process, sn_arena *arena, sn_error *err)
{
    child c = {0};
    sn_status st;
    int ends[2];

    process->output = "";
    if (pipe2(ends, O_CLOEXEC))
        return sn_fail_errno(err, "cannot run %s", process->args.items[0]);
    st = spawn(&c, process, arena, ends[1], err);
    close(ends[1]);
    if (!st) {
        /* Where descriptors may run short, the build's own work comes first. */
        bool tied = ends[0] < sysconf(_SC_OPEN_MAX) / 4 && tie(&c);

        attend(&c, process, arena, ends[0]);
        if (tied)
            untie(&c);
        forget(&c);
    }
    close(ends[0]);
    /* NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): forget took `c` off the list */
    return st ? st : judge(&c, process, err);
}

void sn_process_stop_all(void)
{
    int ticks = 0;

    pthread_mutex_lock(&mutex);
    for (const child *c = children; c; c = c->next)
        kill(-c->pid, SIGTERM);
    for (const child *c = children; c; c = c->next) {
        while (!kill(-c->pid, 0) && ticks++ < GRACE_TICKS)
            usleep(TICK_MS * 500);
        kill(-c->pid, SIGKILL);
    }
}
