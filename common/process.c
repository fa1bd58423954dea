#include "common/process.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/file.h"

enum { MAX_CHILD_FILES = PROCESS_FIRST_FILE + PROCESS_MAX_FILES };

/* Files move by way of numbers above all that are involved, or one move could overwrite the next one's
 * source. */
static int arrange_files(posix_spawn_file_actions_t *actions, const int *files, int count)
{
    int spare = count, error = 0;
    for (int i = 0; i < count; i++)
        if (files[i] >= spare)
            spare = files[i] + 1;
    for (int i = 0; i < count && !error; i++)
        error = files[i] < 0 ? posix_spawn_file_actions_addopen(actions, spare + i, "/dev/null", O_RDWR, 0)
                             : posix_spawn_file_actions_adddup2(actions, files[i], spare + i);
    for (int i = 0; i < count && !error; i++)
        error = posix_spawn_file_actions_adddup2(actions, spare + i, i);
    return error ? error : posix_spawn_file_actions_addclosefrom_np(actions, count);
}

/* Blocked and ignored signals would otherwise pass to the child. */
static void set_attributes(posix_spawnattr_t *attributes, bool own_group)
{
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_setsigmask(attributes, &none);
    posix_spawnattr_setsigdefault(attributes, &all);
    int flags = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | (own_group ? POSIX_SPAWN_SETPGROUP : 0);
    posix_spawnattr_setflags(attributes, (short)flags);
}

static int spawn(const ProcessOptions *options, pid_t *out_pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    set_attributes(&attributes, options->own_group);
    int error = arrange_files(&actions, options->files, options->file_count);
    if (!error)
        error =
            posix_spawn(out_pid, options->program, &actions, &attributes, (char *const *)options->arguments,
                        options->environment ? (char *const *)options->environment : environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

Status process_start(const ProcessOptions *options, Process *out_process)
{
    Process process = {.pidfd = -1};
    int error = spawn(options, &process.pid);
    if (error)
        return status_from_errno(error, "cannot start %s", options->program);
    process.pidfd = (int)syscall(SYS_pidfd_open, process.pid, 0);
    if (process.pidfd < 0) {
        Status status = status_from_errno(errno, "cannot watch %s (pidfd_open)", options->program);
        process_kill(&process);
        status_free(process_wait(&process));
        return status;
    }
    *out_process = process;
    return OK;
}

Status process_start_self(const char *role, const int *files, int file_count, Process *out_process)
{
    assert(file_count <= PROCESS_MAX_FILES);
    int child_files[MAX_CHILD_FILES] = {-1, STDERR_FILENO, STDERR_FILENO};
    for (int i = 0; i < file_count; i++)
        child_files[PROCESS_FIRST_FILE + i] = files[i];
    ProcessOptions options = {
        .program = "/proc/self/exe",
        .arguments = (const char *[]){program_invocation_name, role, NULL},
        .files = child_files,
        .file_count = PROCESS_FIRST_FILE + file_count,
        .own_group = true,
    };
    return process_start(&options, out_process);
}

void process_become_child(const char *name)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, name);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGTTOU, SIG_IGN); /* its group is in the terminal's background, and it still logs there */
}

/* Until it is waited for, its number cannot pass to another process or group. */
void process_kill(const Process *process)
{
    if (process->pid > 0 && kill(-process->pid, SIGKILL) != 0)
        kill(process->pid, SIGKILL);
}

bool process_ends_by(const Process *process, int64_t deadline)
{
    return file_is_readable_by(process->pidfd, deadline);
}

Status process_wait(Process *process)
{
    assert(process->pid > 0);
    int ending = 0;
    int error = TEMP_FAILURE_RETRY(waitpid(process->pid, &ending, 0)) < 0 ? errno : 0;
    file_close(&process->pidfd);
    process->pid = 0;
    if (error)
        return status_from_errno(error, "cannot wait for a process");
    if (WIFSIGNALED(ending))
        return status_error(STATUS_INTERNAL, "ended by signal %d (%s)", WTERMSIG(ending),
                            strsignal(WTERMSIG(ending)));
    if (WEXITSTATUS(ending) == EXIT_OUT_OF_MEMORY)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "ran out of memory");
    return WEXITSTATUS(ending) ? status_error(STATUS_INTERNAL, "exited with status %d", WEXITSTATUS(ending))
                               : OK;
}
