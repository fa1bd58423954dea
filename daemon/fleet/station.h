/* One device as the daemon sees it: its worker, the plans that the worker holds, and the command in flight.
 * It takes runs from its queue in the scheduler, and replaces a worker that dies. */
#pragma once

#include "backends/worker/worker.h"
#include "daemon/fleet/inventory.h"
#include "daemon/fleet/run.h"
#include "daemon/loop.h"

typedef enum {
    STATION_DOWN,
    STATION_STARTING,
    STATION_IDLE,
    STATION_LOADING,
    STATION_RUNNING,
    STATION_DROPPING, /* a plan, or kept buffers */
    STATION_ENDING,   /* its worker has been killed, and has yet to exit */
} StationState;

typedef LIST(uint64_t) PlanIds;

/* Its owner zeroes it and sets the first four fields. */
typedef struct {
    uv_loop_t *loop;
    const Limits *limits;
    Scheduler *scheduler;
    int index;

    Arena arena;
    const char *name;
    DeviceInfo found; /* what each worker starts from */
    DeviceInfo info;  /* the same, as the latest worker's self-test left it; plans are made for this */
    StationState state;
    Status down_reason;
    bool has_opened;
    int failed_starts;
    int64_t retry_wait; /* the latest, while it is down */
    uint64_t restarts;
    int64_t memory_used;

    Worker worker;
    bool worker_opened;
    Status end_cause; /* why it was killed, if it did not end by itself */
    Watch *watch;     /* of its replies, and at last of its exit; NULL while there is no worker */
    Alarm *alarm;     /* ends a command that takes too long; while it is down, tries another worker */
    PlanIds loaded;   /* the least recently used first */
    PlanIds to_drop;
    LIST(int64_t) to_free;  /* kept buffers */
    uint64_t mapped_region; /* one that the worker is sure to have mapped, or 0 */
    Run *run;               /* that is being loaded or run */
} Station;

/* A device that is missing is down, which is not an error. */
void station_open(Station *station, const FoundDevice *device);

/* It must have no runs. */
void station_close(Station *station);

/* Sends the worker its next command, if it is free and there is one. */
void station_advance(Station *station);

/* Asks the worker to abandon the current run, and kills it if it will not. Consumes `reason`. */
void station_stop_run(Station *station, Status reason);

void station_drop_plan(Station *station, uint64_t plan);

/* Has the worker free a kept buffer that no run uses, before its next run. It never calls a run back. */
void station_free_buffer(Station *station, int64_t id);
