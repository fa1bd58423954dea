#include "daemon/cache/trial.h"
#include "tests/unit/compiler/checks.h"

TEST(the_plans_take_turns_and_one_slow_run_decides_nothing)
{
    Trial trial = {0};
    for (int run = 0; run < TRIAL_RUNS; run++) {
        assert_false(trial_is_over(&trial));
        assert_true(trial_wants_specialised(&trial));
        trial_note(&trial, true, run == 0 ? 1000000 : 100 - run);
        assert_false(trial_wants_specialised(&trial));
        trial_note(&trial, false, 200 + run);
    }
    assert_true(trial_is_over(&trial));
    assert_int_equal(trial_median(&trial, true), 100 - TRIAL_RUNS / 2);
    assert_int_equal(trial_median(&trial, false), 200 + TRIAL_RUNS / 2);
}

TEST(runs_out_of_turn_do_not_count)
{
    Trial trial = {0};
    for (int run = 0; run < 10 * TRIAL_RUNS; run++)
        trial_note(&trial, false, 1);
    for (int run = 0; run < 10 * TRIAL_RUNS; run++)
        trial_note(&trial, run % 2 == 0, 7);
    assert_int_equal(trial_median(&trial, false), 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_plans_take_turns_and_one_slow_run_decides_nothing),
        cmocka_unit_test(runs_out_of_turn_do_not_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
