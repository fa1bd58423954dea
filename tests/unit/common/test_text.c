#include <string.h>

#include "common/text.h"
#include "tests/unit/common/scratch.h"

TEST(a_format_of_any_length_is_appended_whole)
{
    for (int width = 1; width < 300; width++) {
        Text text = {.arena = scratch_arena()};
        text_format(&text, "<");
        text_format(&text, "%*d", width, 7);
        assert_int_equal(text.length, 1 + width);
        assert_int_equal(strspn(text_string(&text) + 1, " "), width - 1);
        assert_string_equal(text_string(&text) + width, "7");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {SCRATCH_TEST(a_format_of_any_length_is_appended_whole)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
