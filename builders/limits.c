#include "builders/limits.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "runtime/base/file.h"

/* Twice what NVRTC takes for the largest of the bundled kernels. */
enum { BYTES_A_JOB = 600 << 20 };
/* A job holds up to eight, and process.c spares none once a quarter are in use. */
enum { FILES_A_JOB = 32 };

/* A file's first two numbers. Each is infinite if it is absent, "max" or -1. */
static void read_pair(double *numbers, sn_arena *arena, const char *folder, const char *name)
{
    sn_buf text = {0};
    char *at;

    sn_file_read(&text, sn_arena_printf(arena, "%s/%s", folder, name), NULL);
    at = (char *)sn_buf_text(&text);
    for (int i = 0; i < 2; i++)
        if ((numbers[i] = strtod(at, &at)) <= 0)
            numbers[i] = INFINITY;
    sn_buf_free(&text);
}

static void apply_group(sn_host_limits *limits, sn_arena *arena, const char *folder)
{
    static const char *const caps[] = {"memory.max", "memory.high", "memory.limit_in_bytes"};
    double pair[2], period[2];

    read_pair(pair, arena, folder, "cpu.max");
    limits->cpus = fmin(limits->cpus, pair[0] / pair[1]);
    read_pair(pair, arena, folder, "cpu.cfs_quota_us");
    read_pair(period, arena, folder, "cpu.cfs_period_us");
    limits->cpus = fmin(limits->cpus, pair[0] / period[0]);
    for (size_t i = 0; i < SN_COUNT(caps); i++) {
        read_pair(pair, arena, folder, caps[i]);
        limits->memory = (int64_t)fmin((double)limits->memory, pair[0]);
    }
}

sn_host_limits sn_limits_read(const char *root)
{
    cpu_set_t allowed;
    sn_host_limits limits = {sched_getaffinity(0, sizeof allowed, &allowed)
                                 ? (double)sysconf(_SC_NPROCESSORS_ONLN)
                                 : CPU_COUNT(&allowed),
                             sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)};
    sn_arena arena = {0};
    sn_buf groups = {0};
    char *rest;

    sn_file_read(&groups, sn_arena_printf(&arena, "%s/proc/self/cgroup", root), NULL);
    rest = groups.data;
    /* A line is ID:CONTROLLERS:PATH. Version 2 names no controller, and every parent's cap holds.
     */
    for (char *path; (path = strsep(&rest, "\n")) && strsep(&path, ":") && path;) {
        const char *controllers = strsep(&path, ":");

        if (!path ||
            (*controllers && !strstr(controllers, "cpu") && !strstr(controllers, "memory")))
            continue;
        for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
            *end = '\0';
            apply_group(&limits, &arena,
                        sn_arena_printf(&arena, "%s/sys/fs/cgroup/%s%s", root, controllers, path));
        }
    }
    sn_buf_free(&groups);
    sn_arena_free(&arena);
    return limits;
}

int sn_limits_jobs(sn_host_limits limits)
{
    return (int)fmax(1, fmin(ceil(limits.cpus), floor((double)limits.memory / BYTES_A_JOB)));
}

void sn_limits_allow(int jobs)
{
    struct rlimit files;

    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = MAX(files.rlim_cur, MIN(files.rlim_max, (rlim_t)jobs * FILES_A_JOB));
    setrlimit(RLIMIT_NOFILE, &files);
}
