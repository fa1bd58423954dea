/* A plan in a worker, with its kernels loaded and its constants in device memory. */
#pragma once

#include "backends/worker/protocol.h"
#include "backends/worker/store.h"

typedef struct LoadedPlan {
    uint64_t id;
    struct LoadedPlan *next;
    Arena arena;
    const Plan *plan;
    Held **kernels;
    Held **constants; /* for each buffer; NULL unless it is a constant that runs read */

    /* Room for one run: every buffer's address, and one launch's arguments. */
    DeviceAddress *addresses, *argument_buffers;
    int64_t *argument_sizes;
    /* For each input and output: the run's copy of it, on a device that cannot address the region. */
    DeviceMemory *staged;
} LoadedPlan;

MUST_USE Status loaded_plan_create(Store *store, const LoadCommand *command, LoadedPlan **out_loaded);
void loaded_plan_destroy(Store *store, LoadedPlan *loaded);

/* Releases `staged`, once a run is over. */
void loaded_plan_unstage(DeviceContext *context, LoadedPlan *loaded);
