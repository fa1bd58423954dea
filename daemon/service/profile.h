/* Each launch's time and work, gathered over the turns of a benchmark. A turn may run several plans, and one
 * plan many times. */
#pragma once

#include "daemon/service/execution.h"
#include "proto/compute.pb-c.h"

/* Start one as `Profile profile = {.arena = arena}`. It copies what it needs, and so outlasts the plans. */
typedef struct {
    Arena *arena;
    LIST(struct ProfiledPlan) plans; /* in the order that they first ran */
    DeviceSet devices;
    int turns; /* that have ended */
} Profile;

/* Adds the run of the execution's current segment to this turn. */
void profile_add_run(Profile *profile, const Execution *execution, const WorkerReply *reply);
void profile_end_turn(Profile *profile);

/* Fills in the response's `profile` and `limits`, with the limits that the stations have now. */
void profile_report(Profile *profile, const Fleet *fleet, const DeviceView *view,
                    Compute__V1__BenchResponse *response);

/* It reorders them. */
int64_t median_time(int64_t *times, int count);
