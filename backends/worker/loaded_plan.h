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
    void **addresses;
    DeviceAddress *argument_buffers;
    int64_t *argument_sizes;
} LoadedPlan;

MUST_USE Status loaded_plan_create(Store *store, const LoadCommand *command, LoadedPlan **out_loaded);
void loaded_plan_destroy(Store *store, LoadedPlan *loaded);

/* The scratch that the most demanding of the launches needs, for all threads together. It saturates. */
int64_t loaded_plan_scratch_bytes(const DeviceContext *context, const PlanLaunches *launches,
                                  const int64_t *sizes);

/* Runs one of the plan's launches on its `addresses`. */
MUST_USE Status loaded_plan_launch(DeviceContext *context, LoadedPlan *loaded, const PlanLaunch *launch,
                                   const int64_t *sizes, void *scratch);
