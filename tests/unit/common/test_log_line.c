#include <jansson.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "common/arena.h"
#include "common/log_line.h"

static void test_a_line_of_any_length_is_whole_json(void **state)
{
    (void)state;
    static const char *const fillers[] = {"a", "\"", "\n", "\xff", "\xf0\x9f\x98\x80", "\xe2\x80\xa8"};
    for (int i = 0; i < COUNT_OF(fillers); i++) {
        char text[2 * PIPE_BUF] = "";
        size_t step = strlen(fillers[i]);
        for (size_t length = 0; length + step < PIPE_BUF + 100; length += step) {
            memcpy(text + length, fillers[i], step);
            LogField fields[] = {{"request_id", "7"}, {"reason", text}, {"absent", NULL}};
            LogLine line;
            log_line_spell(
                &(LogEntry){LOG_JSON, .message = text, .fields = fields, .field_count = COUNT_OF(fields)},
                &line);
            assert_ptr_equal(memchr(line.text, '\n', line.length), line.text + line.length - 1);
            json_t *object = json_loadb(line.text, line.length, 0, NULL);
            assert_string_equal(json_string_value(json_object_get(object, "level")), "info");
            json_decref(object);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_a_line_of_any_length_is_whole_json)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
