#include "common/file.h"
#include "common/shared_memory.h"
#include "daemon/store/store.h"
#include "tests/unit/common/scratch.h"

static void add(const char *client, const char *file_name)
{
    int source;
    assert_ok(shared_memory_from_bytes("source", (Bytes){"text", 4}, &source));
    RecordHeader header = {.client = client, .file_name = file_name};
    LIST_PUSH(scratch_arena(), header.names, file_name);
    assert_ok(store_add(scratch_path("state"), header, source));
    file_close(&source);
}

static void any_name_has_a_place_of_its_own(void **state)
{
    (void)state;
    const char *names[] = {"..",
                           ".",
                           "lab/ann",
                           "lab%2Fann",
                           "../lab",
                           "\xff\n~",
                           arena_format(scratch_arena(), "%300s", "a"),
                           arena_format(scratch_arena(), "%300s", "b")};
    for (int i = 0; i < COUNT_OF(names); i++)
        add(names[i], names[i]);
    StoredClients clients = store_read_all(scratch_arena(), scratch_path("state"));
    Names found = {0};
    FOR_EACH (client, clients) {
        StoredFile *file = client->files.items;
        assert_int_equal(client->files.count, 1);
        assert_ok(file->failure);
        assert_string_equal(file->names.items[0], client->client);
        file_close(&file->source);
        LIST_PUSH(scratch_arena(), found, client->client);
    }
    for (int i = 0; i < COUNT_OF(names); i++)
        assert_true(names_contain(found, names[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {SCRATCH_TEST(any_name_has_a_place_of_its_own)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
