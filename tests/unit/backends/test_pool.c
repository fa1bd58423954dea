#include <sched.h>
#include <stdlib.h>

#include "backends/cpu/pool.h"
#include "backends/cpu/topology.h"
#include "tests/unit/backends/plans.h"

enum { MOST_TASKS = 300, MOST_THREADS = 19, LARGE = 1 << 20 };

static const atomic_bool never;

static ThreadPool *make_pool(int threads, bool exclusive)
{
    DeviceInfo device;
    ThreadPool *pool;
    assert_ok(discover_first(&(DeviceSpec){.backend = "cpu"}, &device));
    device.target.threads = threads;
    device.exclusive = exclusive;
    assert_ok(pool_create(&device, &pool));
    return pool;
}

static void run(ThreadPool *pool, KernelFunction *function, void *buffer, int64_t tasks, int64_t bytes)
{
    static char scratch[MOST_THREADS];
    KernelFault fault;
    PoolLaunch launch = {
        .buffers = &buffer,
        .tasks = tasks,
        .bytes = bytes,
        .scratch = scratch,
        .scratch_stride = 1,
        .stop = &never,
    };
    assert_int_equal(pool_run(pool, function, &launch, &fault), LAUNCH_DONE);
}

#define KERNEL(name)                                                                                   \
    static int name(void *const *buffers, __attribute__((unused)) const int64_t *sizes, int64_t first, \
                    int64_t last, __attribute__((unused)) void *scratch,                               \
                    __attribute__((unused)) KernelWatch *watch)

KERNEL(count_each)
{
    for (int64_t i = first; i < last; i++)
        ((int *)buffers[0])[i]++;
    return 0;
}

KERNEL(count_all)
{
    atomic_fetch_add((_Atomic int64_t *)buffers[0], last - first);
    return 0;
}

/* Ends only if all its tasks are under way at once. */
KERNEL(meet)
{
    _Atomic int64_t *arrived = buffers[0];
    for (*arrived += last - first; *arrived < MOST_THREADS;)
        sched_yield();
    return 0;
}

static void check_series(ThreadPool *pool)
{
    for (int launch = 0; launch < 2000; launch++) {
        int counts[MOST_TASKS + 1] = {0}, tasks = launch * 7 % MOST_TASKS;
        run(pool, count_each, counts, tasks, launch % 3 ? LARGE : 0);
        for (int i = 0; i <= MOST_TASKS; i++)
            if (counts[i] != (i < tasks))
                fail_msg("task %d of %d ran %d times", i, tasks, counts[i]);
        if (launch % 17 == 0)
            pool_rest(pool);
    }
    pool_destroy(pool);
}

TEST(every_task_runs_once)
{
    check_series(make_pool(1, true));
    check_series(make_pool(2, true));
    check_series(make_pool(3, false));
    check_series(make_pool(MOST_THREADS, false));
}

TEST(tasks_may_outnumber_32_bits)
{
    ThreadPool *pool = make_pool(3, false);
    _Atomic int64_t total = 0;
    int64_t tasks = (INT64_C(1) << 40) + 12345;
    run(pool, count_all, (void *)&total, tasks, LARGE);
    assert_int_equal(total, tasks);
    pool_destroy(pool);
}

TEST(threads_come_back_from_their_rest)
{
    for (int exclusive = 0; exclusive < 2; exclusive++) {
        ThreadPool *pool = make_pool(MOST_THREADS, exclusive);
        for (int i = 0; i < 3; i++) {
            _Atomic int64_t arrived = 0;
            run(pool, meet, (void *)&arrived, MOST_THREADS, LARGE);
            assert_int_equal(arrived, MOST_THREADS);
            pool_rest(pool);
        }
        pool_destroy(pool);
    }
}

TEST(the_caller_is_pinned_only_while_the_pool_lasts)
{
    cpu_set_t before, during, after;
    sched_getaffinity(0, sizeof before, &before);
    ThreadPool *pool = make_pool(1, true);
    sched_getaffinity(0, sizeof during, &during);
    pool_destroy(pool);
    sched_getaffinity(0, sizeof after, &after);
    assert_int_equal(CPU_COUNT(&during), 1);
    assert_true(CPU_EQUAL(&before, &after));
}

TEST(cores_that_share_caches_become_neighbours)
{
    /* As Linux numbers them: the packages alternate, and the second hardware threads come last. */
    setenv("HWLOC_SYNTHETIC", "package:2 core:2 pu:2(indexes=0,4,2,6,1,5,3,7)", true);
    int32_t cores[] = {0, 1, 2, 4, 5, 6, 7, 99}, expected[] = {0, 4, 2, 6, 1, 5, 7, 99};
    topology_sort_cores(cores, COUNT_OF(cores));
    unsetenv("HWLOC_SYNTHETIC");
    assert_memory_equal(cores, expected, sizeof cores);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_task_runs_once),
        cmocka_unit_test(tasks_may_outnumber_32_bits),
        cmocka_unit_test(threads_come_back_from_their_rest),
        cmocka_unit_test(the_caller_is_pinned_only_while_the_pool_lasts),
        cmocka_unit_test(cores_that_share_caches_become_neighbours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
