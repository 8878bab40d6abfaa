#include <stdlib.h>
#include <string.h>

#include "builders/limits.h"
#include "runtime/base/file.h"
#include "runtime/base/path.h"
#include "tests/support/check.h"

/* `files` are pairs of a path and its text, ended by NULL. */
static sn_host_limits limits_with(const char *const *files)
{
    char root[] = "/tmp/sn-limits-XXXXXX";
    sn_arena arena = {0};
    sn_host_limits limits;
    sn_error err;

    assert_non_null(mkdtemp(root));
    for (; *files; files += 2) {
        const char *path = sn_path_join(&arena, root, files[0]);

        assert_ok(sn_path_make_parents(path, &err), &err);
        assert_ok(sn_file_write(path, &(sn_span){files[1], strlen(files[1])}, 1, &err), &err);
    }
    limits = sn_limits_read(root);
    sn_path_remove(root);
    sn_arena_free(&arena);
    return limits;
}

static void the_tightest_cap_of_any_parent_holds(void **state)
{
    sn_host_limits limits = limits_with((const char *[]){
        "proc/self/cgroup", "0::/pod/job\n", "sys/fs/cgroup/pod/cpu.max", "50000 100000\n",
        "sys/fs/cgroup/pod/job/cpu.max", "max 100000\n", "sys/fs/cgroup/pod/job/memory.max",
        "max\n", "sys/fs/cgroup/memory.max", "1000000\n", NULL});

    (void)state;
    assert_true(limits.cpus == 0.5);
    assert_int_equal(limits.memory, 1000000);
}

static void the_first_version_of_cgroups_is_read(void **state)
{
    sn_host_limits limits = limits_with(
        (const char *[]){"proc/self/cgroup", "4:memory:/a\n3:cpu,cpuacct:/a\n",
                         "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "25000\n",
                         "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n",
                         "sys/fs/cgroup/memory/a/memory.limit_in_bytes", "5000\n", NULL});

    (void)state;
    assert_true(limits.cpus == 0.25);
    assert_int_equal(limits.memory, 5000);
}

static void jobs_fit_both_the_cpus_and_the_memory(void **state)
{
    (void)state;
    assert_int_equal(sn_limits_jobs((sn_host_limits){64, INT64_C(2) << 30}), 3);
    assert_int_equal(sn_limits_jobs((sn_host_limits){2, INT64_C(64) << 30}), 2);
    assert_int_equal(sn_limits_jobs((sn_host_limits){0.1, 1000}), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_cap_of_any_parent_holds),
        cmocka_unit_test(the_first_version_of_cgroups_is_read),
        cmocka_unit_test(jobs_fit_both_the_cpus_and_the_memory),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
