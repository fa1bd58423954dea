/* A real worker process, driven as the daemon drives one. The test's `main` must serve WORKER_ROLE. */
#pragma once

#include "backends/worker/protocol.h"
#include "backends/worker/worker.h"
#include "tests/unit/backends/plans.h"

typedef struct {
    DeviceInfo device; /* as it opened */
    Worker worker;
    RegionPool regions;
    int64_t memory_used; /* as of the latest reply */
} Rig;

extern Rig rig;

void rig_start(const DeviceInfo *device);
void rig_end(void);

WorkerReply rig_receive(void);
WorkerReply rig_ask(WorkerCommand command);

/* It is idle again at once, so it lasts until the next is asked for. */
Region *rig_region(int64_t bytes);

/* Builds the plan's kernels and loads it. `function` names `source`. */
MUST_USE Status rig_load(uint64_t id, Plan *plan, const char *function, Bytes source);
void rig_drop(uint64_t id);

MUST_USE Status rig_copy(KeptBuffer buffer, const Region *region, int64_t offset, int64_t bytes,
                         bool to_device);
void rig_free(const int64_t *ids, int count);
