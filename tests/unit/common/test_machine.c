#include "common/machine.h"
#include "tests/unit/common/scratch.h"

static MachineLimits limits_in(const char *groups)
{
    scratch_write("proc/meminfo", "MemTotal:    8000 kB\nMemFree:  1 kB\nMemAvailable:   6000 kB\n");
    scratch_write("proc/self/cgroup", groups);
    return machine_limits_under(scratch_path("."));
}

TEST(without_limits_the_whole_machine_counts)
{
    scratch_write("sys/fs/cgroup/a/cpu.max", "max 100000\n");
    scratch_write("sys/fs/cgroup/a/memory.max", "max\n");
    MachineLimits limits = limits_in("0::/a\n");
    assert_true(limits.core_quota == 0);
    assert_int_equal(limits.memory, 8000 * 1024);
    assert_int_equal(limits.memory_available, 6000 * 1024);
}

TEST(the_tightest_ancestor_decides)
{
    scratch_write("sys/fs/cgroup/a/b/cpu.max", "400000 100000\n");
    scratch_write("sys/fs/cgroup/a/cpu.max", "150000 100000\n");
    scratch_write("sys/fs/cgroup/a/memory.max", "9000\n");
    scratch_write("sys/fs/cgroup/a/b/memory.max", "5000\n");
    scratch_write("sys/fs/cgroup/a/b/memory.current", "4000\n");
    scratch_write("sys/fs/cgroup/a/b/memory.stat", "anon 1\ninactive_file 300\nactive_file 20\n");
    MachineLimits limits = limits_in("0::/a/b\n");
    assert_true(limits.core_quota == 1.5);
    assert_int_equal(limits.memory, 5000);
    assert_int_equal(limits.memory_available, 1320);
}

TEST(an_older_container_sees_only_the_topmost_folder)
{
    scratch_write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
    scratch_write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    scratch_write("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n");
    MachineLimits limits = limits_in("4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n1:name=systemd:/\n");
    assert_true(limits.core_quota == 2);
    assert_int_equal(limits.memory, 7000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(without_limits_the_whole_machine_counts),
        SCRATCH_TEST(the_tightest_ancestor_decides),
        SCRATCH_TEST(an_older_container_sees_only_the_topmost_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
