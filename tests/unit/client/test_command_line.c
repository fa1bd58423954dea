#include "client/computectl/arguments.h"
#include "client/computectl/function_file.h"
#include "client/computectl/input.h"
#include "tests/unit/compiler/checks.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static Arena arena;

static Input parsed(const char *operand)
{
    Input input;
    assert_ok(input_parse(&arena, operand, &input));
    return input;
}

TEST(options_may_stand_anywhere)
{
    Arguments arguments;
    assert_ok(arguments_parse(
        &arena, WORDS("--json", "bench", "-n5", "f", "--device=cpu:1", "-o", "d", "--", "-x"), &arguments));
    assert_string_equal(arguments.command, "bench");
    assert_int_equal(arguments.operands.count, 2);
    assert_string_equal(arguments.operands.items[1], "-x");
    assert_string_equal(arguments.options[OPTION_RUNS], "5");
    assert_string_equal(arguments.options[OPTION_DEVICE], "cpu:1");
    assert_string_equal(arguments.options[OPTION_OUTPUT], "d");
    assert_non_null(arguments.options[OPTION_JSON]);
    assert_null(arguments.options[OPTION_PROFILE]);
}

TEST(bad_options_are_named)
{
    Arguments arguments;
    assert_fails(arguments_parse(&arena, WORDS("--js"), &arguments), STATUS_INVALID_ARGUMENT,
                 "no option --js");
    assert_fails(arguments_parse(&arena, WORDS("--json=1"), &arguments), STATUS_INVALID_ARGUMENT, "no value");
    assert_fails(arguments_parse(&arena, WORDS("run", "-o"), &arguments), STATUS_INVALID_ARGUMENT,
                 "its PATH");
}

TEST(an_input_is_known_by_its_value)
{
    assert_int_equal(parsed("stride=-3").kind, INPUT_INTEGER);
    assert_int_equal(parsed("stride=-3").integer, -3);
    assert_int_equal(parsed("eps=1e-6").kind, INPUT_FLOAT);
    assert_true(parsed("eps=1e-6").real == 1e-6);
    assert_int_equal(parsed("causal=false").kind, INPUT_BOOL);
    assert_string_equal(parsed("x=3[a]=b.npy").path, "3[a]=b.npy");
    assert_int_equal(parsed("x=f64[]").random.rank, 0);
    Tensor random = parsed("x=i64[2, 30]").random;
    assert_int_equal(random.type, DTYPE_I64);
    assert_int_equal(tensor_count(&random), 60);
}

TEST(bad_inputs_say_what_was_expected)
{
    static const char *const CASES[][2] = {
        {"x", "name=file.npy"},
        {"=1", "name=file.npy"},
        {"x=", "name=file.npy"},
        {"x=float[2]", "f32"},
        {"x=f32[2,-1]", "sizes"},
        {"x=f32[2x3]", "sizes"},
        {"x=f32[2 3]", "sizes"},
        {"x=f32[2][3]", "sizes"},
        {"x=f32[4294967296,4294967296]", "too large"},
        {"x=99999999999999999999", "64 bits"},
    };
    for (int index = 0; index < COUNT_OF(CASES); index++)
        assert_fails(input_parse(&arena, CASES[index][0], &(Input){0}), STATUS_INVALID_ARGUMENT,
                     CASES[index][1]);
}

TEST(files_are_told_from_names)
{
    FunctionFile file;
    assert_false(function_file_parse(&arena, "resnet50", &file));
    assert_false(function_file_parse(&arena, "m.onnx:x", &file));
    assert_true(function_file_parse(&arena, "a:b/m.onnx", &file));
    assert_null(file.only);
    assert_true(function_file_parse(&arena, "a:b/ops.op:mse", &file));
    assert_string_equal(file.path, "a:b/ops.op");
    assert_string_equal(file.only, "mse");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_may_stand_anywhere),     cmocka_unit_test(bad_options_are_named),
        cmocka_unit_test(an_input_is_known_by_its_value), cmocka_unit_test(bad_inputs_say_what_was_expected),
        cmocka_unit_test(files_are_told_from_names),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
