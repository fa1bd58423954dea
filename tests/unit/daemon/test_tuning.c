#include <math.h>

#include "daemon/tuning/answer.h"
#include "daemon/tuning/duel.h"
#include "daemon/tuning/search.h"
#include "tests/unit/compiler/checks.h"

enum { TIME = 1000000, REST = 9 * TIME, DUELS = 2000 };

/* How much longer than it should a lap takes. */
typedef double Noise(int lap, uint64_t *state);

static double uniform(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (double)(*state >> 11) / 0x1p53;
}

static double quiet(int lap, uint64_t *state)
{
    (void)lap;
    return 1 + 0.02 * uniform(state);
}

static double stormy(int lap, uint64_t *state)
{
    (void)lap;
    return uniform(state) < 0.3 ? 1 + 2 * uniform(state) : 1 + 0.1 * uniform(state);
}

static double warming_up(int lap, uint64_t *state)
{
    return pow(0.9, lap) * quiet(lap, state);
}

static double hard_on_the_holder(int lap, uint64_t *state)
{
    return (lap % 2 == 0 && lap != 6 ? 2 : 1) * quiet(lap, state);
}

static DuelState fight(double ratio, double ratio_of_rest, Noise *noise, uint64_t *state, Duel *duel)
{
    DuelState verdict = DUEL_OPEN;
    while (verdict == DUEL_OPEN) {
        assert_true(duel->count < MOST_LAPS);
        bool is_challenger = duel_whose_turn(duel) == CHALLENGER;
        double delay = noise(duel->count, state);
        double changed = TIME * (is_challenger ? ratio : 1) * delay,
               rest = REST * (is_challenger ? ratio_of_rest : 1) * delay;
        verdict = duel_note(duel, (Lap){(int64_t)changed, (int64_t)(changed + rest)});
    }
    return verdict;
}

static int count_wins(double ratio, double ratio_of_rest, Noise *noise)
{
    uint64_t state = 1;
    int wins = 0;
    for (int i = 0; i < DUELS; i++)
        wins += fight(ratio, ratio_of_rest, noise, &state, &(Duel){0}) == DUEL_WON;
    return wins;
}

TEST(no_noise_lets_a_slower_challenger_win)
{
    Noise *const noises[] = {quiet, stormy, warming_up, hard_on_the_holder};
    for (int i = 0; i < COUNT_OF(noises); i++) {
        assert_int_equal(count_wins(1.03, 1, noises[i]), 0);
        assert_int_equal(count_wins(1.3, 1, noises[i]), 0);
    }
    assert_int_equal(count_wins(1, 1, quiet), 0);
}

TEST(a_faster_challenger_wins)
{
    assert_true(count_wins(0.95, 1, quiet) > 0.99 * DUELS);
    assert_true(count_wins(0.8, 1, warming_up) > 0.99 * DUELS);
    assert_true(count_wins(0.5, 1, stormy) > DUELS / 2);
}

TEST(a_kernel_may_not_win_at_its_neighbours_expense)
{
    assert_int_equal(count_wins(0.8, 1.1, quiet), 0);
}

TEST(a_poor_challenger_is_dropped_soon)
{
    Duel hopeless = {0}, slower = {0};
    assert_int_equal(fight(2, 1, quiet, &(uint64_t){1}, &hopeless), DUEL_HELD);
    assert_int_equal(fight(1.1, 1, quiet, &(uint64_t){1}, &slower), DUEL_HELD);
    assert_int_equal(hopeless.count, 3);
    assert_int_equal(slower.count, 5);
}

static void add_topic(Arena *arena, Topics *survey, const char *name)
{
    Topic *topic = NEW(arena, Topic);
    topic->subject.shape = name;
    LIST_PUSH(arena, topic->stages, name);
    LIST_PUSH(arena, topic->launches, survey->count);
    const char *const values[] = {"far", "usual", "near"};
    const double costs[] = {3, 1, 2};
    for (int i = 0; i < 2; i++) {
        Decision *decision = NEW(arena, Decision);
        *decision = (Decision){.name = i ? "blocks" : "tile", .taken = "usual"};
        for (int offer = i; offer < COUNT_OF(values); offer++)
            LIST_PUSH(arena, decision->offers, (Alternative){values[offer], costs[offer]});
        LIST_PUSH(arena, topic->decisions, decision);
    }
    LIST_PUSH(arena, *survey, topic);
}

TEST(the_costliest_come_first_and_nothing_is_tried_twice)
{
    Arena arena = {0};
    Topics survey = {0};
    add_topic(&arena, &survey, "small");
    add_topic(&arena, &survey, "idle");
    add_topic(&arena, &survey, "large");
    Search search = {.arena = &arena};
    Text moves = {.arena = &arena};
    for (Move move; search_next(&search, survey, (const int64_t[]){40, 0, 100}, &move);)
        text_format(&moves, "%s %s %s; ", move.stage, move.pick.decision, move.pick.value);
    assert_string_equal(text_string(&moves),
                        "large tile near; large blocks near; small tile near; large tile far; "
                        "small blocks near; small tile far; ");
    arena_free(&arena);
}

static bool agrees(float a, float b, float c)
{
    return answer_agrees(&(Tensor){.type = DTYPE_F32, .rank = 1, .shape = {3}, .data = (float[]){a, b, c}},
                         (float[]){100, 0, INFINITY});
}

TEST(answers_may_differ_by_rounding_alone)
{
    assert_true(agrees(100.001F, -0.001F, INFINITY));
    assert_false(agrees(100, 0.1F, INFINITY));
    assert_false(agrees(100, NAN, INFINITY));
    assert_false(agrees(100, 0, -INFINITY));
    assert_false(
        answer_agrees(&(Tensor){.type = DTYPE_I32, .data = &(int32_t){1000001}}, &(int32_t){1000000}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_noise_lets_a_slower_challenger_win),
        cmocka_unit_test(a_faster_challenger_wins),
        cmocka_unit_test(a_kernel_may_not_win_at_its_neighbours_expense),
        cmocka_unit_test(a_poor_challenger_is_dropped_soon),
        cmocka_unit_test(the_costliest_come_first_and_nothing_is_tried_twice),
        cmocka_unit_test(answers_may_differ_by_rounding_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
