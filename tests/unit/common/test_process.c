#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/channel.h"
#include "common/process.h"
#include "common/sandbox.h"
#include "tests/unit/common/scratch.h"

enum { STRAY_FILE = 50 };

static Status run_shell(const char *script)
{
    ProcessOptions options = {
        .program = "/bin/sh",
        .arguments = (const char *[]){"sh", "-c", script, NULL},
        .files = (int[]){-1, -1, -1},
        .file_count = 3,
    };
    Process process;
    assert_ok(process_start(&options, &process));
    return process_wait(&process);
}

/* Says whether it is set up as promised, and then waits to be killed. */
static int child_main(void)
{
    process_become_child("child");
    bool sound[] = {getpgrp() == getpid(), fcntl(STRAY_FILE, F_GETFD) < 0};
    status_free(channel_send(PROCESS_FIRST_FILE, (Bytes){sound, sizeof sound}, -1));
    return pause();
}

TEST(the_ending_is_described)
{
    assert_ok(run_shell("exit 0"));
    assert_fails(run_shell("exit 3"), STATUS_INTERNAL, "status 3");
    assert_fails(run_shell("exit 71"), STATUS_RESOURCE_EXHAUSTED, "memory");
    assert_fails(run_shell("kill -TERM $$"), STATUS_INTERNAL, "signal 15");
}

TEST(a_missing_program_is_named)
{
    ProcessOptions options = {.program = scratch_path("absent"),
                              .arguments = (const char *[]){"absent", NULL}};
    Process process;
    assert_fails(process_start(&options, &process), STATUS_NOT_FOUND, "absent");
}

TEST(a_child_has_its_own_group_and_only_its_own_files)
{
    int sockets[2];
    Process process;
    Bytes message;
    assert_ok(channel_open(sockets));
    assert_int_equal(dup2(sockets[0], STRAY_FILE), STRAY_FILE);
    assert_ok(process_start_self("--child", &sockets[1], 1, &process));
    close(sockets[1]);
    assert_ok(channel_receive(scratch_arena(), sockets[0], &message, NULL));
    assert_memory_equal(message.data, ((bool[]){true, true}), 2);

    struct pollfd ending = {.fd = process.pidfd, .events = POLLIN};
    assert_int_equal(poll(&ending, 1, 0), 0);
    assert_true(process_is_in_group_of_child(process.pid));
    assert_false(process_is_in_group_of_child(getpid()));
    process_kill(&process);
    assert_int_equal(poll(&ending, 1, -1), 1);
    assert_fails(process_wait(&process), STATUS_INTERNAL, "signal 9");
    close(sockets[0]);
    close(STRAY_FILE);
}

/* From here on this process sees a kernel that lacks the call. */
static void remove_call(unsigned number)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(filter), filter}) != 0)
        skip();
}

TEST(children_are_watched_on_a_kernel_without_pidfds)
{
    remove_call(SYS_pidfd_open);
    assert_int_equal(syscall(SYS_pidfd_open, getpid(), 0), -1);
    the_ending_is_described(NULL);
    a_child_has_its_own_group_and_only_its_own_files(NULL);
}

TEST(a_kernel_without_filters_is_named_and_is_no_obstacle)
{
    remove_call(SYS_seccomp);
    assert_fails(sandbox_check(), STATUS_UNIMPLEMENTED, "can reach the network");
    assert_ok(sandbox_enter(SANDBOX_NO_SOCKETS));
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--child") == 0)
        return child_main();
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_ending_is_described),
        SCRATCH_TEST(a_missing_program_is_named),
        SCRATCH_TEST(a_child_has_its_own_group_and_only_its_own_files),
        SCRATCH_TEST(children_are_watched_on_a_kernel_without_pidfds),
        SCRATCH_TEST(a_kernel_without_filters_is_named_and_is_no_obstacle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
