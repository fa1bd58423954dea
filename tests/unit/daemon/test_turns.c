#include "daemon/compile/turns.h"
#include "tests/unit/common/scratch.h"

static Client *new_client(double weight)
{
    Client *client = NEW(scratch_arena(), Client);
    client->tenant.share.weight = weight;
    return client;
}

static Turn *join(Turns *turns, CompileClaim claim, int count)
{
    Turn *all = NEW_ARRAY(scratch_arena(), Turn, count);
    for (int i = 0; i < count; i++) {
        all[i].claim = claim;
        turns_join(turns, &all[i]);
    }
    return all;
}

static CompileClaim normal(const Client *client)
{
    return (CompileClaim){.client = client, .priority = PRIORITY_NORMAL};
}

static int start_all(Turns *turns)
{
    int started = 0;
    while (turns_next(turns, 0))
        started++;
    return started;
}

/* Serves one at a time, each for as long as its client's compiles take. */
static int count_turns_of(Turns *turns, const Client *client, int64_t own_time, int rounds, int64_t *now)
{
    int count = 0;
    for (int i = 0; i < rounds; i++) {
        Turn *turn = turns_next(turns, *now);
        count += turn->claim.client == client;
        *now += turn->claim.client == client ? own_time : 100;
        turns_leave(turns, turn, *now);
    }
    return count;
}

static void floods_leave_slots_for_newcomers(void **state)
{
    (void)state;
    Turns turns = {0};
    join(&turns, normal(new_client(1)), 20);
    assert_int_equal(start_all(&turns), OPEN_COMPILE_SLOTS);
    for (int i = OPEN_COMPILE_SLOTS; i <= COMPILE_SLOTS; i++) {
        join(&turns, normal(new_client(1)), 20);
        assert_int_equal(start_all(&turns), i < COMPILE_SLOTS);
    }
    turns_free(&turns);
}

static void time_is_divided_by_weight(void **state)
{
    (void)state;
    Turns turns = {0};
    int64_t now = 0;
    const Client *heavy = new_client(3);
    join(&turns, normal(heavy), 200);
    join(&turns, normal(new_client(1)), 200);
    assert_in_range(count_turns_of(&turns, heavy, 100, 100, &now), 74, 76);
    assert_in_range(count_turns_of(&turns, heavy, 900, 100, &now), 24, 26);
    turns_free(&turns);
}

static void an_idle_client_hoards_nothing(void **state)
{
    (void)state;
    Turns turns = {0};
    int64_t now = 0;
    const Client *late = new_client(1);
    join(&turns, normal(new_client(1)), 200);
    count_turns_of(&turns, late, 100, 100, &now);
    join(&turns, normal(late), 200);
    assert_in_range(count_turns_of(&turns, late, 100, 20, &now), 10, 11);
    turns_free(&turns);
}

static void priorities_go_in_order_and_the_background_last_and_alone(void **state)
{
    (void)state;
    Turns turns = {0};
    const Client *client = new_client(1);
    Turn *background = join(&turns, (CompileClaim){client, PRIORITY_HIGH, true}, 2);
    Turn *low = join(&turns, (CompileClaim){new_client(1), PRIORITY_LOW, false}, 1);
    Turn *high = join(&turns, (CompileClaim){client, PRIORITY_HIGH, false}, 1);
    assert_ptr_equal(turns_next(&turns, 0), high);
    turns_leave(&turns, high, 0);
    assert_ptr_equal(turns_next(&turns, 0), low);
    assert_ptr_equal(turns_next(&turns, 0), &background[0]);
    assert_null(turns_next(&turns, 0));
    turns_leave(&turns, &background[0], 0);
    assert_ptr_equal(turns_next(&turns, 0), &background[1]);
    turns_free(&turns);
}

static void a_lowered_priority_reaches_waiting_and_later_turns(void **state)
{
    (void)state;
    Turns turns = {0};
    Client *demoted = new_client(1);
    Turn *waiting = join(&turns, (CompileClaim){demoted, PRIORITY_HIGH, false}, 1);
    Turn *other = join(&turns, normal(new_client(1)), 1);
    demoted->priority = PRIORITY_LOW;
    turns_confine(&turns);
    Turn *later = join(&turns, (CompileClaim){demoted, PRIORITY_HIGH, false}, 1);
    assert_ptr_equal(turns_next(&turns, 0), other);
    assert_ptr_equal(turns_next(&turns, 0), waiting);
    assert_ptr_equal(turns_next(&turns, 0), later);
    turns_free(&turns);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(floods_leave_slots_for_newcomers),
        SCRATCH_TEST(time_is_divided_by_weight),
        SCRATCH_TEST(an_idle_client_hoards_nothing),
        SCRATCH_TEST(priorities_go_in_order_and_the_background_last_and_alone),
        SCRATCH_TEST(a_lowered_priority_reaches_waiting_and_later_turns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
