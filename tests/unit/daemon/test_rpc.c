/* Unpacking messages that arrive in pieces, and cleaning text for replies. */
#include "daemon/rpc/utf8.h"
#include "proto/inference.pb-c.h"
#include "proto/message.h"
#include "tests/unit/compiler/checks.h"

static const RpcMessageType infer_request = {&inference__model_infer_request__descriptor, 7};

/* model_name "m", raw "abcde", id "7", raw "", and an unknown fixed32. */
static const char request[] = "\x0a\x01m"
                              "\x3a\x05"
                              "abcde"
                              "\x1a\x01"
                              "7"
                              "\x3a\x00"
                              "\x7d\x01\x02\x03\x04";

/* Slices of `piece` bytes, with an empty one before each. */
static RpcSpan in_pieces(Arena *arena, const char *bytes, size_t size, size_t piece)
{
    LIST(grpc_slice) slices = {0};
    for (size_t at = 0; at < size; at += piece) {
        LIST_PUSH(arena, slices, grpc_empty_slice());
        LIST_PUSH(arena, slices,
                  grpc_slice_from_static_buffer(bytes + at, size - at < piece ? size - at : piece));
    }
    return (RpcSpan){.slice = slices.items, .size = size};
}

TEST(raw_fields_are_found_however_the_message_is_sliced)
{
    Arena arena = {0};
    for (size_t piece = 1; piece < sizeof request; piece++) {
        RpcMessage message;
        RpcSpan bytes = in_pieces(&arena, request, sizeof request - 1, piece);
        assert_ok(rpc_message_unpack(&arena, bytes, infer_request, 1000, &message));
        const Inference__ModelInferRequest *fields = message.fields;
        assert_string_equal(fields->model_name, "m");
        assert_string_equal(fields->id, "7");
        assert_int_equal(fields->n_raw_input_contents, 0);
        assert_int_equal(message.raw.count, 2);
        assert_int_equal(message.raw.items[1].size, 0);
        char raw[8] = "";
        rpc_span_copy(message.raw.items[0], raw);
        assert_string_equal(raw, "abcde");
    }
    arena_free(&arena);
}

TEST(a_message_is_valid_only_if_cut_between_fields)
{
    Arena arena = {0};
    for (size_t size = 0; size < sizeof request - 1; size++) {
        RpcMessage message;
        Status status =
            rpc_message_unpack(&arena, in_pieces(&arena, request, size, 2), infer_request, 1000, &message);
        if (size == 0 || size == 3 || size == 10 || size == 13 || size == 15)
            assert_ok(status);
        else
            assert_fails(status, STATUS_INVALID_ARGUMENT, "not a valid inference.ModelInferRequest");
    }
    arena_free(&arena);
}

static void expect_too_many(char tag, const char *phrase)
{
    enum { SIZE = 1 << 20 };
    Arena arena = {0};
    char *empty_fields = arena_alloc(&arena, SIZE);
    for (int i = 0; i < SIZE; i += 2)
        empty_fields[i] = tag;
    RpcMessage message;
    RpcSpan bytes = in_pieces(&arena, empty_fields, SIZE, SIZE);
    assert_fails(rpc_message_unpack(&arena, bytes, infer_request, SIZE, &message), STATUS_RESOURCE_EXHAUSTED,
                 phrase);
    assert_in_range(arena.bytes, 0, 16 * SIZE);
    arena_free(&arena);
}

TEST(a_small_message_cannot_take_much_memory)
{
    expect_too_many('\x2a', "too large once unpacked");
    expect_too_many('\x3a', "raw contents");
}

TEST(bytes_that_are_not_utf8_are_replaced)
{
    static const char *const cases[][2] = {
        {"caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x99\x82", "caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x99\x82"},
        {"stray \x80, cut \xe2\x82", "stray ?, cut ??"},
        {"overlong \xc0\xaf", "overlong ??"},
        {"surrogate \xed\xa0\x80", "surrogate ???"},
        {"too high \xf4\x90\x80\x80", "too high ????"},
    };
    Arena arena = {0};
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(utf8_for_reply(&arena, cases[i][0]), cases[i][1]);
    arena_free(&arena);
}

TEST(long_text_is_cut_between_characters)
{
    Arena arena = {0};
    char *text = arena_alloc(&arena, MAX_MESSAGE_BYTES + 3);
    for (int i = 0; i < MAX_MESSAGE_BYTES; i += 2) {
        text[i] = '\xc3';
        text[i + 1] = '\xa9';
    }
    assert_string_equal(utf8_for_reply(&arena, text), text);
    text[MAX_MESSAGE_BYTES] = 'x';
    const char *cut = utf8_for_reply(&arena, text);
    assert_string_equal(cut + MAX_MESSAGE_BYTES - 6, "\xc3\xa9...");
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(raw_fields_are_found_however_the_message_is_sliced),
        cmocka_unit_test(a_message_is_valid_only_if_cut_between_fields),
        cmocka_unit_test(a_small_message_cannot_take_much_memory),
        cmocka_unit_test(bytes_that_are_not_utf8_are_replaced),
        cmocka_unit_test(long_text_is_cut_between_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
