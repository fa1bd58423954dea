#include "tests/unit/compiler/checks.h"

#include <float.h>
#include <math.h>

#include "compiler/graph/scalar.h"

static int64_t on_integers(ExprKind kind, DType type, int64_t a, int64_t b)
{
    return scalar_apply(kind, type, (Scalar){.integer = a}, (Scalar){.integer = b}).integer;
}

static double on_reals(ExprKind kind, DType type, double a, double b)
{
    return scalar_apply(kind, type, (Scalar){.real = a}, (Scalar){.real = b}).real;
}

static Scalar from_real(DType type, double value)
{
    return scalar_cast(type, DTYPE_F64, (Scalar){.real = value});
}

TEST(integers_wrap)
{
    assert_int_equal(on_integers(EXPR_ADD, DTYPE_I8, 127, 1), -128);
    assert_int_equal(on_integers(EXPR_SUB, DTYPE_U16, 0, 1), 65535);
    assert_int_equal(on_integers(EXPR_ABS, DTYPE_I32, INT32_MIN, 0), INT32_MIN);
    assert_int_equal(on_integers(EXPR_LESS, DTYPE_U64, 1, -1), 1);
}

TEST(division_rounds_down_and_never_traps)
{
    assert_int_equal(on_integers(EXPR_DIV, DTYPE_I32, -7, 2), -4);
    assert_int_equal(on_integers(EXPR_MOD, DTYPE_I32, -7, 2), 1);
    assert_int_equal(on_integers(EXPR_MOD, DTYPE_I32, 7, -2), -1);
    assert_int_equal(on_integers(EXPR_DIV, DTYPE_I64, 7, 0), 0);
    assert_int_equal(on_integers(EXPR_MOD, DTYPE_I64, 7, 0), 0);
    assert_int_equal(on_integers(EXPR_DIV, DTYPE_I64, INT64_MIN, -1), INT64_MIN);
    assert_int_equal(on_integers(EXPR_DIV, DTYPE_U64, -2, 2), INT64_MAX);
    assert_true(on_reals(EXPR_MOD, DTYPE_F32, -1, 4) == 3);
}

TEST(bits_keep_to_their_type)
{
    assert_int_equal(on_integers(EXPR_BIT_AND, DTYPE_I8, -2, 7), 6);
    assert_int_equal(on_integers(EXPR_BIT_OR, DTYPE_I8, -128, 1), -127);
    assert_int_equal(on_integers(EXPR_BIT_XOR, DTYPE_U8, 255, 1), 254);
    assert_int_equal(on_integers(EXPR_SHIFT_LEFT, DTYPE_U8, 129, 1), 2);
    assert_int_equal(on_integers(EXPR_SHIFT_RIGHT, DTYPE_U64, -1, 63), 1);
    assert_int_equal(on_integers(EXPR_SHIFT_RIGHT, DTYPE_U64, -1, 64), 0);
    assert_int_equal(scalar_bit_cast(DTYPE_U16, DTYPE_BF16, (Scalar){.real = -2}).integer, 0xc000);
}

TEST(floats_round_to_their_type)
{
    assert_true(on_reals(EXPR_ADD, DTYPE_F32, 0x1p24, 1) == 0x1p24);
    assert_true(on_reals(EXPR_ADD, DTYPE_F64, 0x1p24, 1) == 0x1p24 + 1);
    assert_true(on_reals(EXPR_ROUND, DTYPE_F32, 2.5, 0) == 2);
    assert_true(from_real(DTYPE_F16, 2049).real == 2048);
}

TEST(denormals_are_zero)
{
    assert_true(on_reals(EXPR_MUL, DTYPE_F32, FLT_MIN, 0.5) == 0);
    assert_true(on_reals(EXPR_MUL, DTYPE_F32, FLT_MIN / 2, 4) == 0);
    assert_true(on_reals(EXPR_MUL, DTYPE_F64, DBL_MIN, 0.5) == 0);
    assert_true(from_real(DTYPE_F16, 0x1p-24).real == 0x1p-24);
}

TEST(nan_passes_through_min_and_max)
{
    assert_true(isnan(on_reals(EXPR_MAX, DTYPE_F32, NAN, 1)) && isnan(on_reals(EXPR_MAX, DTYPE_F32, 1, NAN)));
    assert_true(isnan(on_reals(EXPR_MIN, DTYPE_F32, NAN, 1)) && isnan(on_reals(EXPR_MIN, DTYPE_F32, 1, NAN)));
}

TEST(casts_to_integers_saturate)
{
    assert_int_equal(from_real(DTYPE_I8, -1e9).integer, -128);
    assert_int_equal(from_real(DTYPE_U8, -3).integer, 0);
    assert_int_equal(from_real(DTYPE_I32, -3.9).integer, -3);
    assert_int_equal(from_real(DTYPE_I64, 0x1p63).integer, INT64_MAX);
    assert_int_equal(from_real(DTYPE_U64, INFINITY).integer, -1);
    assert_int_equal(from_real(DTYPE_I32, NAN).integer, 0);
    assert_int_equal(from_real(DTYPE_BOOL, NAN).integer, 1);
}

TEST(identities_survive_unaligned_memory)
{
    for (DType type = 0; type < DTYPE_COUNT; type++) {
        char memory[17] = {0};
        scalar_write(type, memory + 1, 0, scalar_identity(EXPR_MAX, type));
        scalar_write(type, memory + 1, 1, scalar_identity(EXPR_MIN, type));
        Scalar lowest = scalar_read(type, memory + 1, 0), highest = scalar_read(type, memory + 1, 1);
        assert_int_equal(lowest.integer, scalar_identity(EXPR_MAX, type).integer);
        assert_int_equal(highest.integer, scalar_identity(EXPR_MIN, type).integer);
        assert_true(scalar_apply(EXPR_LESS, type, lowest, highest).integer);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_wrap),
        cmocka_unit_test(division_rounds_down_and_never_traps),
        cmocka_unit_test(bits_keep_to_their_type),
        cmocka_unit_test(floats_round_to_their_type),
        cmocka_unit_test(denormals_are_zero),
        cmocka_unit_test(nan_passes_through_min_and_max),
        cmocka_unit_test(casts_to_integers_saturate),
        cmocka_unit_test(identities_survive_unaligned_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
