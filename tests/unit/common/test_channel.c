#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/channel.h"
#include "common/shared_memory.h"
#include "tests/unit/common/scratch.h"

static void check_passes(size_t size, bool with_file)
{
    uint8_t *sent = arena_alloc(scratch_arena(), size);
    for (size_t i = 0; i < size; i++)
        sent[i] = (uint8_t)(i % 251);
    int sockets[2], file = -1, received;
    if (with_file)
        assert_ok(shared_memory_from_bytes("test", (Bytes){"z", 1}, &file));
    assert_ok(channel_open(sockets));
    assert_ok(channel_send(sockets[0], (Bytes){sent, size}, file));

    Bytes message;
    assert_ok(channel_receive(scratch_arena(), sockets[1], &message, &received));
    assert_int_equal(message.size, size);
    assert_memory_equal(message.data, sent, size);
    assert_int_equal(received >= 0, with_file);
    if (with_file) {
        char letter = 0;
        assert_int_equal(pread(received, &letter, 1, 0), 1);
        assert_int_equal(letter, 'z');
        close(received);
        close(file);
    }
    close(sockets[0]);
    close(sockets[1]);
}

TEST(messages_of_any_size_pass_with_their_files)
{
    size_t sizes[] = {0, 1, 65536, 65537, 3 << 20};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        check_passes(sizes[i], false);
        check_passes(sizes[i], true);
    }
}

TEST(a_peer_that_has_gone_is_unavailable)
{
    int sockets[2];
    Bytes message;
    assert_ok(channel_open(sockets));
    close(sockets[1]);
    assert_fails(channel_send(sockets[0], (Bytes){"x", 1}, -1), STATUS_UNAVAILABLE, "cannot send");
    assert_fails(channel_receive(scratch_arena(), sockets[0], &message, NULL), STATUS_UNAVAILABLE, "gone");
    close(sockets[0]);
}

/* A pipe holds a page that is spliced into it, as the kernel may for reasons of its own. */
TEST(a_file_is_sealed_while_the_kernel_holds_a_page)
{
    int file = memfd_create("test", MFD_ALLOW_SEALING), holder[2];
    assert_int_equal(write(file, "z", 1), 1);
    assert_int_equal(pipe(holder), 0);
    assert_int_equal(splice(file, &(off64_t){0}, holder[1], NULL, 1, 0), 1);
    assert_ok(shared_memory_seal(file));
    assert_int_equal(pwrite(file, "y", 1, 0), -1);
    assert_int_equal(ftruncate(file, 0), -1);
    assert_ptr_equal(mmap(NULL, 1, PROT_WRITE, MAP_SHARED, file, 0), MAP_FAILED);
    close(holder[0]);
    close(holder[1]);
    close(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(messages_of_any_size_pass_with_their_files),
        SCRATCH_TEST(a_peer_that_has_gone_is_unavailable),
        SCRATCH_TEST(a_file_is_sealed_while_the_kernel_holds_a_page),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
