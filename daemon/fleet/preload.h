/* Loads a plan that no run waits for, while a device has nothing else to do. One that has weights to pack is
 * stopped if work comes, and the next try then waits for a longer lull. */
#pragma once

#include "daemon/fleet/run.h"
#include "daemon/loop.h"

struct Fleet;

/* It lives in its owner, who zeroes it. */
typedef struct {
    int64_t new_weights; /* the bytes that the worker has yet to pack or copy; its owner sets this */

    struct Fleet *fleet;
    Alarm *alarm;
    Run run;
    int device;
    uint64_t beside;
    DeviceSet tried;
    int retries;
} Preload;

/* For the end of a run of the plan `beside` on that device. Of `run` only the tenant, priority, plan, load
 * and weights matter, and what they point to must last until `preload_end`. It replaces an earlier wish. */
void preload_wish(Preload *preload, struct Fleet *fleet, int device, uint64_t beside, const Run *run);

/* Harmless to one that has had no wish. */
void preload_end(Preload *preload);
