#include "common/bytes.h"
#include "tests/unit/common/scratch.h"

static Bytes one_of_each(void)
{
    Text out = {.arena = scratch_arena()};
    Status failure = status_error(STATUS_NOT_FOUND, "gone");
    bytes_put_integer(&out, INT64_MIN);
    bytes_put_hash(&out, hash_bytes("x", 1));
    bytes_put_string(&out, "name");
    bytes_put_string(&out, NULL);
    bytes_put_status(&out, OK);
    bytes_put_status(&out, failure);
    status_free(failure);
    return bytes_of_text(&out);
}

TEST(values_come_back)
{
    ByteReader in = {.rest = one_of_each()};
    assert_true(bytes_get_integer(&in) == INT64_MIN);
    assert_true(hash_equal(bytes_get_hash(&in), hash_bytes("x", 1)));
    assert_string_equal(bytes_get_string(&in), "name");
    assert_null(bytes_get_string(&in));
    assert_ok(bytes_get_status(&in));
    assert_false(bytes_finished(&in));
    assert_fails(bytes_get_status(&in), STATUS_NOT_FOUND, "gone");
    assert_true(bytes_finished(&in));
}

TEST(any_cut_is_noticed)
{
    Bytes whole = one_of_each();
    for (size_t size = 0; size < whole.size; size++) {
        ByteReader in = {.rest = {whole.data, size}};
        bytes_get_integer(&in);
        bytes_get_hash(&in);
        bytes_get_string(&in);
        bytes_get_string(&in);
        status_free(bytes_get_status(&in));
        status_free(bytes_get_status(&in));
        assert_true(in.failed);
    }
}

TEST(a_count_cannot_exceed_what_follows)
{
    for (int count = -1; count <= 3; count++) {
        Text out = {.arena = scratch_arena()};
        for (int i = 0; i < 3; i++)
            bytes_put_integer(&out, count);
        ByteReader in = {.rest = bytes_of_text(&out)};
        bool possible = count >= 0 && count <= 2;
        assert_int_equal(bytes_get_count(&in), possible ? count : 0);
        assert_int_equal(in.failed, !possible);
    }
}

TEST(a_string_needs_its_terminator)
{
    Text out = {.arena = scratch_arena()};
    bytes_put_blob(&out, (Bytes){"abc", 3});
    ByteReader in = {.rest = bytes_of_text(&out)};
    assert_null(bytes_get_string(&in));
    assert_true(in.failed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(values_come_back),
        SCRATCH_TEST(any_cut_is_noticed),
        SCRATCH_TEST(a_count_cannot_exceed_what_follows),
        SCRATCH_TEST(a_string_needs_its_terminator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
