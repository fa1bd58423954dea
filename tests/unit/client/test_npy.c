#include "client/computectl/elements.h"
#include "client/computectl/npy.h"
#include "tests/unit/compiler/checks.h"

static Arena arena;

static Bytes make_file(const char *header, const void *data, size_t size)
{
    Text file = {.arena = &arena};
    text_append(&file, "\x93NUMPY\x01\x00", 8);
    text_append(&file, (uint8_t[]){(uint8_t)strlen(header), 0}, 2);
    text_append(&file, header, strlen(header));
    text_append(&file, data, size);
    return bytes_of_text(&file);
}

static Bytes encode(const Tensor *tensor)
{
    NpyFile parts = npy_encode(&arena, tensor);
    assert_int_equal(parts.header.size % 64, 0);
    Text file = {.arena = &arena};
    text_append(&file, parts.header.data, parts.header.size);
    text_append(&file, parts.data.data, parts.data.size);
    return bytes_of_text(&file);
}

TEST(every_type_reads_back_what_was_written)
{
    for (DType type = 0; type < DTYPE_COUNT; type++) {
        Tensor written = {"x", type, 2, {3, 5}, (double[15]){0}}, read = {0};
        elements_fill_random(&written);
        assert_ok(npy_decode(&arena, encode(&written), &read));
        assert_int_equal(read.type, type == DTYPE_BF16 ? DTYPE_F32 : type);
        assert_int_equal(read.rank, 2);
        assert_memory_equal(read.shape, written.shape, sizeof read.shape);
        for (int index = 0; index < 15; index++)
            assert_true(element_value(&read, index) == element_value(&written, index));
    }
}

TEST(column_major_big_endian_data_is_rearranged)
{
    const uint8_t stored[] = {0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0xff, 0xfa};
    const char *header = "{\"shape\": (2L, 3L), \"fortran_order\":True, \"descr\": \">i2\"}";
    Tensor tensor = {0};
    assert_ok(npy_decode(&arena, make_file(header, stored, sizeof stored), &tensor));
    assert_memory_equal(tensor.data, ((int16_t[]){1, 2, 3, 4, 5, -6}), sizeof stored);
}

TEST(a_file_cut_anywhere_is_refused)
{
    Bytes whole = encode(&(Tensor){"x", DTYPE_F32, 1, {3}, (float[]){1, 2, 3}});
    size_t header_size = whole.size - 3 * sizeof(float);
    for (size_t size = 0; size < whole.size; size++)
        assert_fails(npy_decode(&arena, (Bytes){whole.data, size}, &(Tensor){0}), STATUS_INVALID_ARGUMENT,
                     size < 8             ? "not a .npy"
                     : size < header_size ? "inside its header"
                                          : "needs 12 bytes");
}

TEST(bad_headers_say_what_is_wrong)
{
    static const char *const CASES[][2] = {
        {"{'descr': '<c8', 'fortran_order': False, 'shape': ()}", "the type \"<c8\""},
        {"{'descr': '|O', 'fortran_order': False, 'shape': ()}", "the type \"|O\""},
        {"{'descr': '<f4', 'shape': ()}", "no fortran_order"},
        {"{'descr': '<f4', 'fortran_order': False}", "no shape"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}", "damaged"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (99999999999999999999,)}", "too large"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (1,1,1,1,1,1,1,1,1,1,1,1,1)}", "12 axes"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (2,)}", "needs 8 bytes, but it holds 4"},
    };
    for (int index = 0; index < COUNT_OF(CASES); index++)
        assert_fails(npy_decode(&arena, make_file(CASES[index][0], "1234", 4), &(Tensor){0}),
                     STATUS_INVALID_ARGUMENT, CASES[index][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_reads_back_what_was_written),
        cmocka_unit_test(column_major_big_endian_data_is_rearranged),
        cmocka_unit_test(a_file_cut_anywhere_is_refused),
        cmocka_unit_test(bad_headers_say_what_is_wrong),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
