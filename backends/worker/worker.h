/* The process that holds a device: starting it, stopping it, and its `main`. protocol.h says what it does. */
#pragma once

#include "backends/backend.h"
#include "common/process.h"
#include "common/shared_memory.h"

/* A program that starts workers calls `worker_main` when this is its one argument. */
#define WORKER_ROLE "--worker"

typedef struct {
    Process process;
    int socket; /* readable when a reply has come, or the worker has gone */
    SharedMemory control;
} Worker;

/* Does not wait for the device to open. The worker dies with the calling thread. */
MUST_USE Status worker_start(const DeviceInfo *device, Worker *out_worker);

/* While this is set, a load or a run ends early as CANCELLED. Clear it before the next command. */
void worker_set_stop(Worker *worker, bool stop);

/* While this is set, a run pauses at the end of a kernel, having done at least one. A GPU first finishes the
 * few that it has been sent. A timed run that has finished a repeat ends instead. */
void worker_set_yield(Worker *worker, bool yield);

/* What its card held of late for other programs and the driver; -1 if that is not known. */
int64_t worker_memory_outside(const Worker *worker);

/* Kills it if it still lives, waits for it, and closes its files. Returns how it ended, as `process_wait`. */
MUST_USE Status worker_end(Worker *worker);

/* Serves commands until the daemon closes the socket. Returns the exit status. */
int worker_main(void);
