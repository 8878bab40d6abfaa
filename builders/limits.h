/* What this process may use: the machine's CPUs and memory, less what its cgroups keep from it. */
#pragma once

#include <stdint.h>

typedef struct sn_host_limits {
    double cpus;
    int64_t memory;
} sn_host_limits;

/* `root` goes before /proc and /sys; it is "" but in tests. */
sn_host_limits sn_limits_read(const char *root);
/* How many compilers fit at once. */
int sn_limits_jobs(sn_host_limits limits);
/* Raises the limit on open files to what so many jobs need, as far as the hard limit lets it. */
void sn_limits_allow(int jobs);
