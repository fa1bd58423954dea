#include "common/clock.h"
#include "daemon/functions/batch_history.h"
#include "tests/unit/common/scratch.h"

enum { LONE_TIME = 1000, FASTER = 800, SLOWER = 1100 };

static RequestKind *timed_kind(int64_t lone_rows)
{
    RequestKind *kind = batch_history_kind(NEW(scratch_arena(), BatchHistory), 1);
    request_kind_note_lone_run(kind, lone_rows * LONE_TIME, lone_rows);
    return kind;
}

static void run_batches(RequestKind *kind, int count, int64_t rows, int64_t row_time)
{
    for (int i = 0; i < count; i++)
        request_kind_note_batch(kind, rows * row_time, rows, 0);
}

static void slow_batches_are_halved_for_a_while(void **state)
{
    (void)state;
    RequestKind *kind = timed_kind(1);
    for (int rows = 8; rows > 1; rows /= 2) {
        run_batches(kind, SLOW_BATCHES_TO_SHRINK, rows, SLOWER);
        assert_int_equal(request_kind_most_rows(kind, 0), rows / 2);
    }
    assert_int_equal(request_kind_most_rows(kind, 61 * SECOND), INT64_MAX);
}

static void one_fast_batch_excuses_the_slow_ones(void **state)
{
    (void)state;
    RequestKind *kind = timed_kind(1);
    for (int round = 0; round < 3; round++) {
        run_batches(kind, SLOW_BATCHES_TO_SHRINK - 1, 8, SLOWER);
        run_batches(kind, 1, 8, FASTER);
    }
    assert_int_equal(request_kind_most_rows(kind, 0), INT64_MAX);
}

static void a_larger_request_or_an_old_one_is_no_standard(void **state)
{
    (void)state;
    RequestKind *larger = timed_kind(64), *old = timed_kind(1);
    for (int i = 0; i < 20; i++)
        request_kind_note_lone_run(old, 2 * (int64_t)LONE_TIME, 1);
    run_batches(larger, SLOW_BATCHES_TO_SHRINK, 8, SLOWER);
    run_batches(old, SLOW_BATCHES_TO_SHRINK, 8, SLOWER);
    assert_int_equal(request_kind_most_rows(larger, 0), INT64_MAX);
    assert_int_equal(request_kind_most_rows(old, 0), INT64_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(slow_batches_are_halved_for_a_while),
        SCRATCH_TEST(one_fast_batch_excuses_the_slow_ones),
        SCRATCH_TEST(a_larger_request_or_an_old_one_is_no_standard),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
