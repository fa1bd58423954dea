#include "scheduler/scheduler.h"
#include "tests/unit/compiler/checks.h"

static int submit(Scheduler *scheduler, Job *job, DeviceSet allowed)
{
    *job = (Job){.allowed = allowed};
    assert_ok(scheduler_submit(scheduler, job, 0));
    return job->device;
}

static void assert_runs_next(Scheduler *scheduler, Job *job)
{
    assert_ptr_equal(scheduler_next(scheduler, job->device, 10), job);
    assert_null(scheduler_next(scheduler, job->device, 10));
    scheduler_remove(scheduler, job, 13);
}

TEST(jobs_run_one_at_a_time_in_order)
{
    Scheduler scheduler;
    Job jobs[3];
    scheduler_init(&scheduler, 1, 8);
    for (int i = 0; i < 3; i++)
        submit(&scheduler, &jobs[i], ALL_DEVICES);
    for (int i = 0; i < 3; i++)
        assert_runs_next(&scheduler, &jobs[i]);
    assert_null(scheduler_next(&scheduler, 0, 20));
    assert_int_equal(scheduler.devices[0].busy_time, 9);
}

TEST(a_job_goes_to_the_least_loaded_device_that_it_may_use)
{
    Scheduler scheduler;
    Job jobs[5];
    scheduler_init(&scheduler, 3, 8);
    assert_int_equal(submit(&scheduler, &jobs[0], ALL_DEVICES), 0);
    scheduler_next(&scheduler, 0, 0);
    assert_int_equal(submit(&scheduler, &jobs[1], ALL_DEVICES), 1);
    assert_int_equal(submit(&scheduler, &jobs[2], ONE_DEVICE(1)), 1);
    assert_int_equal(submit(&scheduler, &jobs[3], ONE_DEVICE(0) | ONE_DEVICE(1)), 0);
    scheduler_set_up(&scheduler, 2, false);
    assert_int_equal(submit(&scheduler, &jobs[4], ALL_DEVICES), 0);
}

TEST(refusals_tell_full_from_down)
{
    Scheduler scheduler;
    Job first, second = {.allowed = ALL_DEVICES};
    scheduler_init(&scheduler, 1, 1);
    submit(&scheduler, &first, ALL_DEVICES);
    assert_fails(scheduler_submit(&scheduler, &second, 0), STATUS_RESOURCE_EXHAUSTED, "waiting");
    scheduler_set_up(&scheduler, 0, false);
    assert_fails(scheduler_submit(&scheduler, &second, 0), STATUS_UNAVAILABLE, "no device");
    assert_int_equal(second.state, JOB_IDLE);
    assert_runs_next(&scheduler, &first);
}

TEST(a_cancelled_job_leaves_from_anywhere)
{
    for (int cancelled = 0; cancelled < 3; cancelled++) {
        Scheduler scheduler;
        Job jobs[4];
        scheduler_init(&scheduler, 1, 3);
        for (int i = 0; i < 3; i++)
            submit(&scheduler, &jobs[i], ALL_DEVICES);
        scheduler_remove(&scheduler, &jobs[cancelled], 0);
        scheduler_remove(&scheduler, &jobs[cancelled], 0);
        submit(&scheduler, &jobs[3], ALL_DEVICES);
        for (int i = 0; i < 4; i++)
            if (i != cancelled)
                assert_runs_next(&scheduler, &jobs[i]);
    }
}

TEST(a_retried_job_goes_first)
{
    Scheduler scheduler;
    Job first, second;
    scheduler_init(&scheduler, 1, 1);
    submit(&scheduler, &first, ALL_DEVICES);
    scheduler_next(&scheduler, 0, 0);
    submit(&scheduler, &second, ALL_DEVICES);
    scheduler_retry(&scheduler, &first, 1);
    assert_runs_next(&scheduler, &first);
    assert_runs_next(&scheduler, &second);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_run_one_at_a_time_in_order),
        cmocka_unit_test(a_job_goes_to_the_least_loaded_device_that_it_may_use),
        cmocka_unit_test(refusals_tell_full_from_down),
        cmocka_unit_test(a_cancelled_job_leaves_from_anywhere),
        cmocka_unit_test(a_retried_job_goes_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
