/* Carries out a worker's commands on one device, through its back end. */
#pragma once

#include "backends/worker/context.h"
#include "backends/worker/protocol.h"

typedef struct Executor Executor;

/* `flags` must outlive it. Leaves `device` as the back end found it to be. */
MUST_USE Status executor_open(DeviceInfo *device, const WorkerFlags *flags, Executor **out_executor);
void executor_close(Executor *executor);

/* What the device holds besides the executor's pool; -1 if the back end cannot tell. */
int64_t executor_memory_outside(const Executor *executor);

/* The reply's lists live in `arena`, and the caller frees its status. */
WorkerReply executor_execute(Executor *executor, Arena *arena, const WorkerCommand *command);
