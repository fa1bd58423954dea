#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/shared_memory.h"
#include "tests/unit/common/scratch.h"

TEST(publishing_replaces_the_whole_file)
{
    scratch_write("a/b/f", "a longer first text");
    Bytes bytes;
    assert_ok(file_read(scratch_arena(), scratch_write("a/b/f", "second"), 6, &bytes));
    assert_string_equal(bytes.data, "second");
    assert_int_equal(bytes.size, 6);
}

TEST(a_file_of_unknown_size_is_read_to_its_end)
{
    enum { SIZE = 20000 };
    char *sent = memset(arena_alloc(scratch_arena(), SIZE), 'x', SIZE);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_ok(file_write_open(ends[1], "pipe", (Bytes){sent, SIZE}));
    close(ends[1]);
    Bytes bytes;
    assert_ok(file_read_open(scratch_arena(), ends[0], "pipe", SIZE, &bytes));
    close(ends[0]);
    assert_int_equal(bytes.size, SIZE);
    assert_memory_equal(bytes.data, sent, SIZE);
}

TEST(failures_name_the_path)
{
    Bytes bytes;
    const char *path = scratch_write("plain", "12345");
    assert_fails(file_read(scratch_arena(), scratch_path("absent"), 9, &bytes), STATUS_NOT_FOUND, "absent");
    assert_fails(file_read(scratch_arena(), path, 4, &bytes), STATUS_RESOURCE_EXHAUSTED, "plain");
    assert_fails(file_make_folders(scratch_path("plain/below"), 0700), STATUS_FAILED_PRECONDITION, "plain");
}

TEST(a_snapshot_outlives_its_file_and_cannot_change)
{
    int file;
    assert_ok(shared_memory_from_file(scratch_write("model", "weights"), 100, &file));
    scratch_write("model", "other");
    assert_int_equal(pwrite(file, "W", 1, 0), -1);
    assert_int_equal(errno, EPERM);
    SharedMemory memory;
    assert_ok(shared_memory_map(file, false, &memory));
    close(file);
    assert_int_equal(memory.size, 7);
    assert_memory_equal(memory.data, "weights", 7);
    shared_memory_close(&memory);
}

TEST(only_a_regular_file_within_the_limit_is_copied)
{
    int file;
    assert_int_equal(mkfifo(scratch_path("pipe"), 0600), 0);
    assert_fails(shared_memory_from_file(scratch_path("pipe"), 9, &file), STATUS_INVALID_ARGUMENT, "regular");
    assert_fails(shared_memory_from_file(scratch_write("big", "123"), 2, &file), STATUS_RESOURCE_EXHAUSTED,
                 "big");
}

TEST(shared_memory_cannot_shrink)
{
    SharedMemory memory;
    assert_ok(shared_memory_create("test", 100, &memory));
    assert_int_equal(ftruncate(memory.file, 0), -1);
    shared_memory_close(&memory);
    assert_null(memory.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(publishing_replaces_the_whole_file),
        SCRATCH_TEST(a_file_of_unknown_size_is_read_to_its_end),
        SCRATCH_TEST(failures_name_the_path),
        SCRATCH_TEST(a_snapshot_outlives_its_file_and_cannot_change),
        SCRATCH_TEST(only_a_regular_file_within_the_limit_is_copied),
        SCRATCH_TEST(shared_memory_cannot_shrink),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
