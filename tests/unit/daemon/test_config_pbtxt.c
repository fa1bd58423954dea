/* Protobuf's text format, and the label files that a config.pbtxt names. */
#include <stdlib.h>
#include <string.h>

#include "daemon/repository/model_read.h"
#include "proto/text_format.h"
#include "tests/unit/common/scratch.h"

static const char sample[] =
    "name: 'a' \"\\x62\\143\\u00e9\\n\"; max_batch_size: 010 # note\r\n"
    "input [<name: \"x\", dims: [-1, 0x10] dims: 3 optional: true>, {data_type: 11}]\n"
    "parameters {key: \"}\" value: {real: -1.5e-3f list: [{}, <>]}}\n"
    "version_policy: {all {}}";

static Status parse(Arena *arena, Bytes text, TextMessage *out_message)
{
    return text_format_read(arena, "c", text, &inference__model_config__descriptor, out_message);
}

static void assert_refused(const char *text, const char *message)
{
    TextMessage read;
    assert_fails(parse(scratch_arena(), (Bytes){text, strlen(text)}, &read), STATUS_INVALID_ARGUMENT,
                 message);
}

TEST(every_spelling_is_read)
{
    TextMessage read;
    assert_ok(parse(scratch_arena(), (Bytes){sample, strlen(sample)}, &read));
    const Inference__ModelConfig *config = read.message;
    assert_string_equal(config->name, "abc\xc3\xa9\n");
    assert_int_equal(config->max_batch_size, 8);
    assert_int_equal(config->input[0]->n_dims, 3);
    assert_memory_equal(config->input[0]->dims, ((int64_t[]){-1, 16, 3}), 3 * sizeof(int64_t));
    assert_int_equal(config->input[1]->data_type, INFERENCE__DATA_TYPE__TYPE_FP32);
    assert_int_equal(config->version_policy->policy_choice_case,
                     INFERENCE__MODEL_VERSION_POLICY__POLICY_CHOICE_ALL);
    assert_int_equal(read.skipped.count, 2);
    assert_string_equal(read.skipped.items[0], "input.optional");
}

TEST(a_mistake_has_its_line)
{
    assert_refused("\r\n\rname: x", "c:3: name: expected a string in quotes, got x");
    assert_refused("name: 'a\n'", "c:1: a string has no closing ' on its line");
    assert_refused("name: 'a'\nname: 'b'", "c:2: name is given twice");
    assert_refused("name: 'a\\0'", "c:1: name: expected UTF-8 with no NUL");
    assert_refused("input {\n>", "c:2: input: expected a field, or the } that closes line 1, got >");
    assert_refused("max_batch_size: 2147483648",
                   "c:1: max_batch_size: expected an integer up to 2147483647, got 2147483648");
    assert_refused("version_policy {all {} latest {}}", "c:1: give latest or all, and not both");
    assert_refused("// note", "c:1: unexpected /; a comment starts with #");
    Text deep = {.arena = scratch_arena()};
    for (int i = 0; i < 1000; i++)
        text_format(&deep, "a{");
    assert_refused(text_string(&deep), "c:1: messages may nest at most 32 deep");
}

/* The copy has no byte to spare, so that a sanitizer sees a read past it. */
static void assert_read_or_refused(size_t size, size_t place, char replacement)
{
    Arena arena = {0};
    char *text = memcpy(malloc(size), sample, size);
    text[place] = replacement;
    TextMessage read;
    Status failure = parse(&arena, (Bytes){text, size}, &read);
    assert_true(!failure || strncmp(status_message(failure), "c:", 2) == 0);
    status_free(failure);
    free(text);
    arena_free(&arena);
}

TEST(damaged_text_is_read_or_refused)
{
    static const char replacements[] = "{}<>[]:,'\"\\#-0 \n\xff";
    for (size_t place = 0; place < strlen(sample); place++) {
        for (size_t i = 0; i < sizeof replacements; i++) {
            assert_read_or_refused(strlen(sample), place, replacements[i]);
            assert_read_or_refused(place + 1, place, replacements[i]);
        }
    }
}

TEST(labels_keep_their_numbers)
{
    scratch_write("m/config.pbtxt", "output {name: 'y' label_filename: 'labels'}");
    scratch_write("m/labels", "\xef\xbb\xbf"
                              "great white shark\r\n\r\ncat\rdog");
    Model *model;
    assert_ok(model_read(scratch_path("m"), "m", NULL, &model));
    static const char *const expected[] = {"great white shark", "", "cat", "dog"};
    assert_int_equal(model_labels(model, "y").count, COUNT_OF(expected));
    for (int i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(model_labels(model, "y").items[i], expected[i]);
    assert_int_equal(model_labels(model, "z").count, 0);
    model_release(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_spelling_is_read),
        SCRATCH_TEST(a_mistake_has_its_line),
        SCRATCH_TEST(damaged_text_is_read_or_refused),
        SCRATCH_TEST(labels_keep_their_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
