/* A plan in a worker, with its kernels loaded and its constants in device memory. */
#pragma once

#include "backends/worker/protocol.h"
#include "backends/worker/store.h"

/* What a run carries from one of its parts to the next, besides its workspace. */
typedef struct {
    /* For each input and output: the run's copy of it, on a device that cannot address the region. */
    DeviceMemory *staged;
    int64_t *lap_times; /* of a timed run's first repeat, so far: one for each launch, or one for all */
} RunState;

typedef struct LoadedPlan {
    uint64_t id;
    struct LoadedPlan *next;
    Arena arena;
    const Plan *plan;
    bool is_unfinished; /* its preparation yielded, so it cannot run */
    Held **kernels;
    Held **constants; /* for each buffer; NULL unless it is a constant that runs read */

    /* Room for one run: every buffer's address, and one launch's arguments. */
    DeviceAddress *addresses, *argument_buffers;
    int64_t *argument_sizes;
    RunState states[PRIORITY_COUNT];
} LoadedPlan;

MUST_USE Status loaded_plan_create(Store *store, const LoadCommand *command, LoadedPlan **out_loaded);
void loaded_plan_destroy(Store *store, LoadedPlan *loaded);

/* Releases `staged`, once a run is over. */
void loaded_plan_unstage(DeviceContext *context, LoadedPlan *loaded, Priority priority);
