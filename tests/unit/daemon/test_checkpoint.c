#include "common/file.h"
#include "daemon/training/checkpoint.h"
#include "tests/unit/compiler/checks.h"

enum { VERSION_AT = sizeof "computed checkpoint" };

static Arena arena;

static StateTensor TENSORS[] = {
    {STATE_WEIGHT, {"w", DTYPE_F32, 2, {2, 3}, (float[]){1, 2, 3, 4, 5, -6.5F}}},
    {STATE_STATISTIC, {"mean", DTYPE_F32, 0, {0}, (float[]){0.25F}}},
    {STATE_FIRST_MOMENT, {"empty", DTYPE_F32, 1, {0}, ""}},
};
static const TrainingState STATE = {"adam", 7, 6, 1024, 3, {"mine", 4}, {TENSORS, 3, 3}};

static Text written(void)
{
    Text file = {.arena = &arena};
    checkpoint_write(&file, &STATE);
    return file;
}

static Status try_reading(const Text *file)
{
    return checkpoint_read(&arena, bytes_of_text(file), &(TrainingState){0});
}

static void assert_holds_the_state(Bytes file)
{
    TrainingState read = {0};
    assert_ok(checkpoint_read(&arena, file, &read));
    assert_string_equal(read.optimizer, "adam");
    assert_true(read.steps == 7 && read.updates == 6 && read.loss_scale == 1024 && read.steps_at_scale == 3);
    assert_int_equal(read.client_state.size, 4);
    assert_memory_equal(read.client_state.data, "mine", 4);
    assert_int_equal(read.tensors.count, COUNT_OF(TENSORS));
    for (int index = 0; index < read.tensors.count && index < COUNT_OF(TENSORS); index++) {
        const Tensor *actual = &read.tensors.items[index].tensor, *expected = &TENSORS[index].tensor;
        assert_int_equal(read.tensors.items[index].role, TENSORS[index].role);
        assert_string_equal(actual->name, expected->name);
        assert_int_equal(actual->rank, expected->rank);
        assert_memory_equal(actual->shape, expected->shape, sizeof actual->shape);
        assert_memory_equal(actual->data, expected->data, (size_t)tensor_bytes(expected));
    }
}

TEST(it_reads_back_what_was_written)
{
    Text file = written();
    assert_holds_the_state(bytes_of_text(&file));
}

TEST(a_file_of_version_1_opens)
{
    Bytes file = {0};
    assert_ok(file_read(&arena, "tests/contracts/stored/state_version_1.checkpoint", 4096, &file));
    assert_holds_the_state(file);
}

TEST(a_newer_version_is_refused)
{
    Text file = written();
    file.data[VERSION_AT] = 2;
    assert_fails(try_reading(&file), STATUS_FAILED_PRECONDITION, "format version 2");
}

TEST(a_cut_or_a_changed_byte_is_noticed)
{
    for (size_t at = 0, size = written().length; at < size; at++) {
        Text changed = written(), cut = written();
        changed.data[at] ^= 1;
        cut.length = at;
        assert_fails(try_reading(&cut), STATUS_INVALID_ARGUMENT, at < VERSION_AT ? "not a" : "cut short");
        Status failure = try_reading(&changed);
        assert_non_null(failure);
        status_free(failure);
    }
}

/* A client can make the checksum fit anything. */
TEST(no_size_leads_outside_the_file)
{
    for (size_t at = 0, end = written().length - HASH_BYTES; at < end; at++) {
        Text file = written();
        file.data[at] = 0x7f;
        file.length = end;
        bytes_put_hash(&file, hash_bytes(file.data, end));
        TrainingState read = {0};
        status_free(checkpoint_read(&arena, bytes_of_text(&file), &read));
        FOR_EACH (entry, read.tensors)
            assert_in_range(tensor_bytes(&entry->tensor), 0, file.data + end - (char *)entry->tensor.data);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_reads_back_what_was_written),
        cmocka_unit_test(a_file_of_version_1_opens),
        cmocka_unit_test(a_newer_version_is_refused),
        cmocka_unit_test(a_cut_or_a_changed_byte_is_noticed),
        cmocka_unit_test(no_size_leads_outside_the_file),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
