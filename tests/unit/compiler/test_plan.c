#include "compiler/plan/encode.h"
#include "tests/unit/backends/plans.h"

static int64_t evaluate(SizeOp op, int64_t a, int64_t b)
{
    Plan plan = {0};
    SizeId left = add_constant(&plan, a), right = add_constant(&plan, b),
           result = add_size(&plan, op, left, right);
    int64_t sizes[3];
    plan_evaluate(&plan, NULL, sizes);
    return sizes[result];
}

static bool serves(const Plan *plan, Tensor input)
{
    return plan_bind(plan, &input, NEW_ARRAY(scratch_arena(), int64_t, plan->sizes.count));
}

static Tensor vector(int64_t length, float *data)
{
    return (Tensor){.type = DTYPE_F32, .rank = 1, .shape = {length}, .data = data};
}

static Bytes encode(const Plan *plan, PlanSources sources)
{
    Text out = {.arena = scratch_arena()};
    plan_encode(&out, plan, sources);
    return bytes_of_text(&out);
}

static void assert_rejected(const Plan *plan, const char *message)
{
    Plan *decoded;
    assert_fails(plan_decode(scratch_arena(), encode(plan, PLAN_WITHOUT_SOURCES), &decoded), STATUS_DATA_LOSS,
                 message);
}

TEST(sizes_round_down_and_saturate)
{
    assert_int_equal(evaluate(SIZE_DIV, -7, 2), -4);
    assert_int_equal(evaluate(SIZE_MOD, -7, 2), 1);
    assert_int_equal(evaluate(SIZE_MOD, 7, -2), -1);
    assert_int_equal(evaluate(SIZE_DIV, 7, 0), 0);
    assert_int_equal(evaluate(SIZE_MOD, 7, 0), 0);
    assert_int_equal(evaluate(SIZE_DIV, INT64_MIN, -1), INT64_MAX);
    assert_int_equal(evaluate(SIZE_MOD, INT64_MIN, -1), 0);
    assert_int_equal(evaluate(SIZE_MUL, INT64_C(1) << 62, 4), INT64_MAX);
    assert_int_equal(evaluate(SIZE_MUL, INT64_C(1) << 62, -4), INT64_MIN);
    assert_int_equal(evaluate(SIZE_ADD, INT64_MAX, 1), INT64_MAX);
    assert_int_equal(evaluate(SIZE_MINIMUM, 2, 3), 2);
    assert_int_equal(evaluate(SIZE_MAXIMUM, 2, 3), 3);
    assert_int_equal(evaluate(SIZE_LESS, 3, 3), 0);
    assert_int_equal(evaluate(SIZE_EQUAL, 3, 3), 1);
}

TEST(a_plan_serves_only_what_passes_its_guards)
{
    Plan *plan = vector_plan();
    SizeId guard = add_size(plan, SIZE_LESS, VECTOR_FOUR, VECTOR_LENGTH);
    LIST_PUSH(scratch_arena(), plan->guards, guard);
    assert_true(serves(plan, vector(5, NULL)));
    assert_false(serves(plan, vector(4, NULL)));
    assert_false(serves(plan, (Tensor){.type = DTYPE_I32, .rank = 1, .shape = {5}}));
    assert_false(serves(plan, (Tensor){.type = DTYPE_F32, .rank = 2, .shape = {5, 1}}));
}

TEST(fixed_shapes_and_pinned_values_must_match)
{
    float pinned[] = {1, 2, 3, 4}, other[] = {1, 2, 3, 5};
    Plan *plan = vector_plan();
    plan->inputs.items[0].shape[0] = VECTOR_FOUR;
    assert_false(serves(plan, vector(3, NULL)));
    assert_true(serves(plan, vector(4, other)));
    plan->inputs.items[0].pinned = pinned;
    plan->inputs.items[0].pinned_size = sizeof pinned;
    assert_true(serves(plan, vector(4, pinned)));
    assert_false(serves(plan, vector(4, other)));
    assert_false(serves(plan, vector(4, NULL)));
}

TEST(a_plan_survives_encoding)
{
    Plan *plan = weighted_plan(), *decoded;
    plan->inputs.items[0].pinned = "abcd";
    plan->inputs.items[0].pinned_size = 4;
    Bytes first = encode(plan, PLAN_WITH_SOURCES);
    assert_ok(plan_decode(scratch_arena(), first, &decoded));
    Bytes second = encode(decoded, PLAN_WITH_SOURCES);
    assert_int_equal(second.size, first.size);
    assert_memory_equal(second.data, first.data, first.size);
    assert_memory_equal(decoded->inputs.items[0].pinned, "abcd", 4);
    assert_string_equal(decoded->kernels.items[3].source, plan->kernels.items[3].source);

    assert_ok(plan_decode(scratch_arena(), encode(plan, PLAN_WITHOUT_SOURCES), &decoded));
    assert_null(decoded->kernels.items[3].source);
    assert_string_equal(decoded->kernels.items[3].label, "stage3");
}

/* Under the sanitizers, this also shows that whatever is accepted is safe to bind. */
TEST(damage_is_refused_or_harmless)
{
    Bytes whole = encode(weighted_plan(), PLAN_WITHOUT_SOURCES);
    for (size_t at = 0; at < whole.size; at++) {
        Arena arena = {0};
        Plan *decoded;
        assert_fails(plan_decode(&arena, (Bytes){whole.data, at}, &decoded), STATUS_DATA_LOSS, "damaged");
        uint8_t *changed = arena_copy(&arena, whole.data, whole.size);
        changed[at] ^= 0x81;
        Status status = plan_decode(&arena, (Bytes){changed, whole.size}, &decoded);
        if (status)
            assert_int_equal(status_code(status), STATUS_DATA_LOSS);
        else
            serves(decoded, vector(3, NULL));
        status_free(status);
        arena_free(&arena);
    }
}

TEST(references_are_checked)
{
    Plan *plan = weighted_plan();
    add_size(plan, SIZE_ADD, 0, plan->sizes.count);
    assert_rejected(plan, "damaged");
    plan = weighted_plan();
    add_size(plan, SIZE_INPUT_AXIS, 0, 1);
    assert_rejected(plan, "an axis that its inputs lack");
    plan = weighted_plan();
    plan->launches.items[1].buffers.items[0] = VECTOR_X;
    assert_rejected(plan, "stage3 writes a buffer that it may only read");
    plan = weighted_plan();
    plan->prepare.count = 1;
    assert_rejected(plan, "stage2 reads a buffer that is not there yet");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(sizes_round_down_and_saturate),
        SCRATCH_TEST(a_plan_serves_only_what_passes_its_guards),
        SCRATCH_TEST(fixed_shapes_and_pinned_values_must_match),
        SCRATCH_TEST(a_plan_survives_encoding),
        SCRATCH_TEST(damage_is_refused_or_harmless),
        SCRATCH_TEST(references_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
