#include <math.h>

#include "client/computectl/outputs.h"
#include "client/computectl/printable.h"
#include "client/computectl/table.h"
#include "proto/json_text.h"
#include "tests/unit/compiler/checks.h"

static Arena arena;

static const char *summary(Tensor tensor)
{
    Text text = {.arena = &arena};
    output_summarise(&text, &tensor);
    return text_string(&text);
}

TEST(small_tensors_are_shown_whole)
{
    assert_string_equal(summary((Tensor){"y", DTYPE_I8, 2, {2, 2}, (int8_t[]){1, -2, 3, 4}}),
                        "[[1, -2], [3, 4]]");
    assert_string_equal(summary((Tensor){"y", DTYPE_U64, 0, {0}, &(uint64_t){UINT64_MAX}}),
                        "18446744073709551615");
    assert_string_equal(summary((Tensor){"y", DTYPE_F32, 2, {INT32_MAX, 0}, NULL}), "[]");
}

TEST(large_tensors_show_their_range_and_their_nans)
{
    assert_string_equal(summary((Tensor){"y", DTYPE_F32, 1, {41}, (float[41]){-2, NAN, 6}}),
                        "-2, nan, 6, 0, ...  min -2  max 6  mean 0.1  1 NaN");
}

TEST(file_names_are_plain_and_distinct)
{
    const Tensor tensors[] = {
        {.name = "../up"}, {.name = "a/b"}, {.name = "a_b"}, {.name = ""}, {.name = "y.0"}};
    const char *const expected[] = {"_._up.npy", "a_b.npy", "a_b_2.npy", "_.npy", "y.0.npy"};
    const char **names = output_file_names(&arena, tensors, COUNT_OF(tensors));
    for (int index = 0; index < COUNT_OF(tensors); index++)
        assert_string_equal(names[index], expected[index]);
}

TEST(columns_line_up)
{
    Table table = {.arena = &arena};
    table_add(&table, "NAME\t" TABLE_RIGHT "SIZE\tAGE");
    table_add(&table, "a\t" TABLE_RIGHT "%s\t%s", format_bytes(&arena, 1536), format_duration(&arena, 3720));
    table_add(&table, "longer\t\t");
    char printed[128] = "";
    FILE *stream = fmemopen(printed, sizeof printed, "w");
    table_print(&table, stream);
    fclose(stream);
    assert_string_equal(printed, "NAME       SIZE  AGE\n"
                                 "a       1.5 KiB  1 h 2 min\n"
                                 "longer\n");
}

TEST(names_cannot_steer_the_terminal)
{
    assert_string_equal(printable(&arena, "a\033[2J\r\xc2\x9b\x7f caf\xc3\xa9\n", "\n"),
                        "a?[2J??? caf\xc3\xa9\n");
    Table table = {.arena = &arena};
    table_add(&table, "%s\tready", "a\033[2J\nb");
    assert_string_equal(table.rows.items[0], "a?[2J?b\tready");
}

TEST(text_that_is_not_utf8_still_makes_json)
{
    json_t *valid = json_text("caf\xc3\xa9", 5), *invalid = json_text("caf\xe9", 4);
    assert_string_equal(json_string_value(valid), "caf\xc3\xa9");
    assert_string_equal(json_string_value(invalid), "caf?");
    json_decref(valid);
    json_decref(invalid);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_tensors_are_shown_whole),
        cmocka_unit_test(large_tensors_show_their_range_and_their_nans),
        cmocka_unit_test(file_names_are_plain_and_distinct),
        cmocka_unit_test(columns_line_up),
        cmocka_unit_test(names_cannot_steer_the_terminal),
        cmocka_unit_test(text_that_is_not_utf8_still_makes_json),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
