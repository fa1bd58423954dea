#include "common/process.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/channel.h"
#include "common/file.h"
#include "common/log.h"
#include "common/prefix.h"

enum { MAX_CHILD_FILES = PROCESS_FIRST_FILE + PROCESS_MAX_FILES, WATCHER_STACK_BYTES = 256 << 10 };

static int next_spare(int after, const int *files, int count)
{
    for (int i = 0; i < count; i++)
        if (files[i] == after + 1)
            return next_spare(after + 1, files, count);
    return after + 1;
}

/* Files move by way of numbers that are not involved, or one move could overwrite the next one's source.
 * Those are low, since ours may reach the limit on open files. */
static int arrange_files(posix_spawn_file_actions_t *actions, const int *files, int count)
{
    int error = 0;
    for (int i = 0, spare = count - 1; i < count && !error; i++) {
        spare = next_spare(spare, files, count);
        error = files[i] < 0 ? posix_spawn_file_actions_addopen(actions, spare, "/dev/null", O_RDWR, 0)
                             : posix_spawn_file_actions_adddup2(actions, files[i], spare);
    }
    for (int i = 0, spare = count - 1; i < count && !error; i++) {
        spare = next_spare(spare, files, count);
        error = posix_spawn_file_actions_adddup2(actions, spare, i);
    }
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

/* ---- Knowing when it ends ---- */

typedef struct {
    pid_t pid;
    int socket;
} Watcher;

/* The child is left for `process_wait` to collect. */
static void *watch_child(void *context)
{
    Watcher *watcher = context;
    siginfo_t ending;
    (void)TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)watcher->pid, &ending, WEXITED | WNOWAIT));
    close(watcher->socket);
    free(watcher);
    return NULL;
}

static int start_watcher(Watcher wanted)
{
    Watcher *watcher = malloc(sizeof *watcher);
    if (!watcher)
        return ENOMEM;
    *watcher = wanted;
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WATCHER_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    int error = pthread_create(&thread, &attributes, watch_child, watcher);
    pthread_attr_destroy(&attributes);
    if (error)
        free(watcher);
    return error;
}

/* gVisor, and Linux before 5.3, have no pidfd. There a thread waits, and then closes one end of a socket
 * pair. An end that the child held would close too soon, while a driver may still keep it from exiting. */
static Status open_pidfd(Process *process)
{
    process->pidfd = (int)syscall(SYS_pidfd_open, process->pid, 0);
    if (process->pidfd >= 0)
        return OK;
    int sockets[2];
    TRY(channel_open(sockets));
    process->pidfd = sockets[0];
    int error = start_watcher((Watcher){process->pid, sockets[1]});
    if (error)
        close(sockets[1]);
    return error ? status_from_errno(error, "cannot start a thread") : OK;
}

/* ---- Starting ---- */

Status process_start(const ProcessOptions *options, Process *out_process)
{
    Process process = {.pidfd = -1};
    int error = spawn(options, &process.pid);
    if (error)
        return status_from_errno(error, "cannot start %s", options->program);
    Status status = status_context(open_pidfd(&process), "cannot watch %s", options->program);
    if (status) {
        process_kill(&process);
        status_free(process_wait(&process));
        return status;
    }
    *out_process = process;
    return OK;
}

static bool is_secret(const char *variable)
{
    static const char *const words[] = {"TOKEN", "SECRET", "PASSWORD", "CREDENTIAL"};
    const char *name_end = strchrnul(variable, '=');
    for (int i = 0; i < COUNT_OF(words); i++) {
        const char *found = strcasestr(variable, words[i]);
        if (found && found < name_end)
            return true;
    }
    return false;
}

/* A child must not speak to systemd in our name. */
static bool is_for_service_manager(const char *variable)
{
    static const char *const starts[] = {"NOTIFY_SOCKET=", "WATCHDOG_PID=", "WATCHDOG_USEC="};
    for (int i = 0; i < COUNT_OF(starts); i++)
        if (starts_with(variable, starts[i]))
            return true;
    return false;
}

static const char *const *environment_for_child(Arena *arena)
{
    LIST(const char *) kept = {0};
    LIST_PUSH(arena, kept, arena_format(arena, LOG_FORMAT_VARIABLE "=%s", log_format_names[log_format()]));
    for (char **variable = environ; variable && *variable; variable++)
        if (!is_secret(*variable) && !is_for_service_manager(*variable))
            LIST_PUSH(arena, kept, *variable);
    LIST_PUSH(arena, kept, NULL);
    return kept.items;
}

Status process_start_self(const char *role, const int *files, int file_count, Process *out_process)
{
    assert(file_count <= PROCESS_MAX_FILES);
    int child_files[MAX_CHILD_FILES] = {-1, STDERR_FILENO, STDERR_FILENO};
    for (int i = 0; i < file_count; i++)
        child_files[PROCESS_FIRST_FILE + i] = files[i];
    Arena arena = {0};
    ProcessOptions options = {
        .program = "/proc/self/exe",
        .arguments = (const char *[]){program_invocation_name, role, NULL},
        .environment = environment_for_child(&arena),
        .files = child_files,
        .file_count = PROCESS_FIRST_FILE + file_count,
        .own_group = true,
    };
    Status status = process_start(&options, out_process);
    arena_free(&arena);
    return status;
}

/* ---- In the child ---- */

/* No signal comes for a parent that ended before it was asked for. But its end of our socket is closed. */
static void signal_when_parent_ends(int number)
{
    prctl(PR_SET_PDEATHSIG, number);
    struct pollfd socket = {.fd = PROCESS_FIRST_FILE};
    if (poll(&socket, 1, 0) > 0 && socket.revents & POLLHUP)
        raise(number);
}

void process_become_child(const char *name)
{
    signal_when_parent_ends(SIGKILL);
    prctl(PR_SET_NAME, name);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGTTOU, SIG_IGN); /* its group is in the terminal's background, and it still logs there */
}

static void kill_own_group(int number)
{
    (void)number;
    kill(-getpid(), SIGKILL);
}

void process_take_group_along(void)
{
    signal(SIGHUP, kill_own_group);
    signal_when_parent_ends(SIGHUP);
}

/* ---- In the parent ---- */

/* Only a child of ours can be waited for. */
bool process_is_in_group_of_child(pid_t pid)
{
    siginfo_t unused;
    pid_t group = pid > 0 ? getpgid(pid) : 0;
    if (group < 0)
        return errno == ESRCH;
    return group > 0 && waitid(P_PID, (id_t)group, &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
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
