/* The policy, a decision at a time. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "scheduler/scheduler.h"

enum { JOBS = 8, TURN = 1000 };

typedef struct {
    Scheduler scheduler;
    Share shares[2];
    Job jobs[JOBS];
    int64_t now;
} World;

static int set_up(void **state)
{
    World *world = *state = calloc(1, sizeof *world);
    if (world)
        world->shares[0].weight = world->shares[1].weight = 1;
    return !world;
}

static int tear_down(void **state)
{
    free(*state);
    return 0;
}

static Job *submit(World *world, int number, int client, Priority priority, DeviceSet allowed)
{
    Job *job = &world->jobs[number];
    *job = (Job){.share = &world->shares[client], .priority = priority, .allowed = allowed, .cost = TURN};
    scheduler_submit(&world->scheduler, job);
    return job;
}

static Job *next(World *world, int device)
{
    return scheduler_next(&world->scheduler, device, world->now);
}

/* Runs the device's next job for a turn, and queues it again. Gives its client. */
static int cycle(World *world, int device)
{
    Job *job = next(world, device);
    scheduler_remove(&world->scheduler, job, world->now += TURN);
    scheduler_submit(&world->scheduler, job);
    return (int)(job->share - world->shares);
}

static void one_client_is_served_in_order(void **state)
{
    World *world = *state;
    for (int i = 0; i < 4; i++)
        submit(world, i, 0, PRIORITY_NORMAL, ONE_DEVICE(0));
    scheduler_remove(&world->scheduler, &world->jobs[1], 0);
    scheduler_retry(&world->scheduler, &world->jobs[3], ONE_DEVICE(0), 0);
    static const int order[] = {3, 0, 2};
    for (int i = 0; i < 3; i++) {
        assert_ptr_equal(next(world, 0), &world->jobs[order[i]]);
        assert_null(next(world, 0));
        scheduler_remove(&world->scheduler, &world->jobs[order[i]], 0);
    }
    assert_null(next(world, 0));
    assert_int_equal(world->scheduler.devices[0].classes[PRIORITY_NORMAL].backlog, 0);
}

static void a_job_goes_to_the_first_device_that_wants_it(void **state)
{
    World *world = *state;
    Job *bound = submit(world, 0, 0, PRIORITY_NORMAL, ONE_DEVICE(0));
    Job *either = submit(world, 1, 0, PRIORITY_NORMAL, ONE_DEVICE(0) | ONE_DEVICE(63));
    assert_null(next(world, 1));
    assert_ptr_equal(next(world, 63), either);
    assert_ptr_equal(next(world, 0), bound);
    assert_int_equal(world->scheduler.devices[0].queued, 0);
}

static void idling_earns_no_credit_and_solitude_no_debt(void **state)
{
    World *world = *state;
    submit(world, 0, 0, PRIORITY_NORMAL, ONE_DEVICE(0));
    for (int i = 0; i < 1000; i++)
        cycle(world, 0);
    submit(world, 1, 1, PRIORITY_NORMAL, ONE_DEVICE(0));
    int newcomer = 0;
    for (int i = 0; i < 20; i++)
        newcomer += cycle(world, 0);
    assert_in_range(newcomer, 10, 11);
}

static void a_card_of_ones_own_costs_nothing_elsewhere(void **state)
{
    World *world = *state;
    submit(world, 0, 0, PRIORITY_NORMAL, ONE_DEVICE(1));
    for (int i = 0; i < 1000; i++)
        cycle(world, 1);
    submit(world, 1, 0, PRIORITY_NORMAL, ONE_DEVICE(0));
    submit(world, 2, 1, PRIORITY_NORMAL, ONE_DEVICE(0));
    assert_int_equal(cycle(world, 0) + cycle(world, 0), 1);
}

static void a_paused_job_resumes_before_its_class(void **state)
{
    World *world = *state;
    DeviceSet both = ONE_DEVICE(0) | ONE_DEVICE(1);
    Job *slow = submit(world, 0, 0, PRIORITY_LOW, both);
    assert_ptr_equal(next(world, 0), slow);
    submit(world, 1, 1, PRIORITY_LOW, ONE_DEVICE(0));
    assert_false(scheduler_should_yield(&world->scheduler, 0));
    Job *urgent = submit(world, 2, 1, PRIORITY_HIGH, ONE_DEVICE(0));
    assert_true(scheduler_should_yield(&world->scheduler, 0));
    scheduler_pause(&world->scheduler, 0, world->now += 300);
    assert_null(next(world, 1));
    assert_ptr_equal(next(world, 0), urgent);
    scheduler_remove(&world->scheduler, urgent, world->now += 50);
    assert_ptr_equal(next(world, 0), slow);
    scheduler_remove(&world->scheduler, slow, world->now += 700);
    assert_int_equal(world->shares[0].used[0], 1000);
    assert_int_equal(world->shares[1].used[0], 50);
}

static void placement_minds_queues_costs_and_priorities(void **state)
{
    World *world = *state;
    DeviceSet both = ONE_DEVICE(0) | ONE_DEVICE(1);
    const int64_t costs[] = {TURN, 3 * (int64_t)TURN};
    submit(world, 0, 0, PRIORITY_NORMAL, ONE_DEVICE(0));
    assert_int_equal(scheduler_place(&world->scheduler, both, PRIORITY_NORMAL, costs, 0), 0);
    submit(world, 1, 0, PRIORITY_NORMAL, ONE_DEVICE(0));
    submit(world, 2, 0, PRIORITY_NORMAL, ONE_DEVICE(0));
    assert_int_equal(scheduler_place(&world->scheduler, both, PRIORITY_NORMAL, costs, 0), 1);
    assert_int_equal(scheduler_place(&world->scheduler, both, PRIORITY_HIGH, costs, 0), 0);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(one_client_is_served_in_order),
        TEST(a_job_goes_to_the_first_device_that_wants_it),
        TEST(idling_earns_no_credit_and_solitude_no_debt),
        TEST(a_card_of_ones_own_costs_nothing_elsewhere),
        TEST(a_paused_job_resumes_before_its_class),
        TEST(placement_minds_queues_costs_and_priorities),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
