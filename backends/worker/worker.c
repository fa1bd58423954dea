#include "backends/worker/worker.h"

#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "backends/worker/executor.h"
#include "common/channel.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"

enum { SOCKET_FILE = PROCESS_FIRST_FILE, CONTROL_FILE };

/* Shared by the daemon and the worker, which are the same program. */
typedef struct {
    WorkerFlags flags;
    _Atomic int64_t memory_outside;
    DeviceInfo device;
} Control;

static Status start_process(Worker *worker)
{
    int sockets[2];
    TRY(channel_open(sockets));
    int files[] = {sockets[1], worker->control.file};
    Status status = process_start_self(WORKER_ROLE, files, COUNT_OF(files), &worker->process);
    close(sockets[1]);
    worker->socket = sockets[0];
    if (status)
        file_close(&worker->socket);
    return status;
}

Status worker_start(const DeviceInfo *device, Worker *out_worker)
{
    Worker worker = {.socket = -1};
    TRY(shared_memory_create("control", sizeof(Control), &worker.control));
    ((Control *)worker.control.data)->device = *device;
    ((Control *)worker.control.data)->memory_outside = -1;
    Status status = start_process(&worker);
    if (status)
        shared_memory_close(&worker.control);
    else
        *out_worker = worker;
    return status;
}

void worker_set_stop(Worker *worker, bool stop)
{
    atomic_store(&((Control *)worker->control.data)->flags.stop, stop);
}

void worker_set_yield(Worker *worker, bool yield)
{
    atomic_store(&((Control *)worker->control.data)->flags.yield, yield);
}

int64_t worker_memory_outside(const Worker *worker)
{
    return ((Control *)worker->control.data)->memory_outside;
}

Status worker_end(Worker *worker)
{
    process_kill(&worker->process);
    file_close(&worker->socket);
    shared_memory_close(&worker->control);
    return process_wait(&worker->process);
}

static Status serve_command(Executor *executor, Arena *arena)
{
    WorkerCommand command;
    int file;
    TRY(worker_receive_command(arena, SOCKET_FILE, &command, &file));
    WorkerReply reply = executor_execute(executor, arena, &command);
    bool is_lost = status_code(reply.status) == STATUS_DATA_LOSS;
    if (is_lost)
        log_error("worker: the device is lost: %s", status_message(reply.status));
    Status status = worker_send_reply(SOCKET_FILE, &reply);
    if (is_lost) {
        /* Nothing is released, since a driver in that state may hang. */
        _exit(EXIT_FAILURE);
    }
    status_free(reply.status);
    file_close(&file);
    arena_free(arena);
    if (command.kind == COMMAND_LOAD || command.kind == COMMAND_DROP)
        malloc_trim(0);
    return status;
}

static Status open_device(DeviceInfo *device, const WorkerFlags *flags, Executor **out_executor)
{
    Status lack = sandbox_check();
    if (lack)
        log_warning("worker: %s", status_message(lack));
    status_free(lack);
    TRY(backend_enter_sandbox(device->backend));
    return executor_open(device, flags, out_executor);
}

/* Other programs come and go while we are idle, so a card is measured each second until a command arrives. */
static void await_command(const Executor *executor, Control *control, int64_t *measured_at)
{
    while (control->memory_outside >= 0 && (clock_now() >= *measured_at + SECOND ||
                                            !file_is_readable_by(SOCKET_FILE, *measured_at + SECOND))) {
        control->memory_outside = executor_memory_outside(executor);
        *measured_at = clock_now();
    }
}

/* Returns why it ended. */
static Status serve(void)
{
    SharedMemory memory;
    TRY(shared_memory_map(CONTROL_FILE, true, &memory));
    Control *control = memory.data;
    Executor *executor = NULL;
    DeviceInfo device = control->device;
    WorkerReply greeting = {.status = open_device(&device, &control->flags, &executor)};
    greeting.device = greeting.status ? NULL : &device;
    control->memory_outside = greeting.status ? -1 : executor_memory_outside(executor);
    Status status = worker_send_reply(SOCKET_FILE, &greeting);
    if (greeting.status) {
        status_free(status);
        return greeting.status;
    }

    Arena arena = {0};
    for (int64_t measured_at = clock_now(); !status;) {
        await_command(executor, control, &measured_at);
        status = serve_command(executor, &arena);
    }
    arena_free(&arena);
    executor_close(executor);
    return status;
}

int worker_main(void)
{
    process_become_child("computed-worker");
    Status ending = serve();
    bool daemon_left = status_code(ending) == STATUS_UNAVAILABLE;
    if (!daemon_left)
        log_error("worker: %s", status_message(ending));
    status_free(ending);
    return daemon_left ? EXIT_SUCCESS : EXIT_FAILURE;
}
