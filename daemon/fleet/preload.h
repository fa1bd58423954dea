/* Loads a plan that no run waits for, in the moments when a device has nothing else to do. The load yields
 * when work comes, and goes on in the next such moment. */
#pragma once

#include "daemon/fleet/run.h"
#include "daemon/loop.h"

struct Fleet;

/* It lives in its owner, who zeroes it. */
typedef struct {
    struct Fleet *fleet;
    Alarm *alarm;
    Run run;
    int device;
    uint64_t beside;

    DeviceSet tried;
    int retries;
    int64_t next_retry_at;
} Preload;

/* For the end of a run of the plan `beside` on that device. Of `run` only the tenant, priority, plan, load
 * and weights matter, and what they point to must last until `preload_end`. It replaces an earlier wish. */
void preload_wish(Preload *preload, struct Fleet *fleet, int device, uint64_t beside, const Run *run);

/* Harmless to one that has had no wish. */
void preload_end(Preload *preload);
