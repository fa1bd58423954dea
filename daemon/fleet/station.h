/* One device as the daemon sees it: its worker, the plans that the worker holds, and the command in flight.
 * It takes runs from the scheduler, and replaces a worker that dies. */
#pragma once

#include "backends/worker/worker.h"
#include "daemon/fleet/inventory.h"
#include "daemon/fleet/resident.h"
#include "daemon/loop.h"

typedef enum {
    STATION_DOWN, /* it has no worker; unless it is down or drained, only until a short wait is over */
    STATION_STARTING,
    STATION_IDLE,
    STATION_LOADING,
    STATION_RUNNING,
    STATION_DROPPING, /* a plan, or kept buffers */
    STATION_ENDING,   /* its worker has been killed, and has yet to exit */
} StationState;

/* The most that the device has been measured to do. All zero until a profile asks. */
typedef struct {
    double gflops, gb_per_second;
} DeviceLimits;

/* Its owner zeroes it and sets the first two fields. */
typedef struct Station {
    struct Fleet *fleet;
    int index;

    Arena arena;
    const char *name; /* the machine's, for the log; a caller's is in its view */
    DeviceInfo found; /* what each worker starts from */
    DeviceInfo info;  /* the same, as the latest worker's self-test left it; plans are made for this */
    DeviceLimits limits;
    StationState state;
    Status down_reason;
    bool is_missing; /* the machine does not have it */
    bool is_drained; /* it takes no new runs, and has no worker once it has finished those that only it can do
                      */
    bool is_removed; /* and the configuration no longer has it */
    bool is_vacated; /* and it has finished them */
    bool is_outdated; /* its worker is to be replaced, as `found` has changed */
    bool has_opened;
    int lost_workers; /* since a run last succeeded */
    int failed_starts;
    int64_t retry_wait; /* the latest, while it is down */
    uint64_t restarts;
    int64_t memory_used;

    Worker worker;
    bool worker_opened;
    Status end_cause; /* why it was killed, if it did not end by itself */
    Watch *watch;     /* of its replies, and at last of its exit; NULL while there is no worker */
    Alarm *alarm;     /* ends a command that takes too long; while it is down, tries another worker */
    Residents residents;
    LIST(int64_t) to_free;     /* kept buffers */
    uint64_t mapped_region;    /* one that the worker is sure to have mapped, or 0 */
    unsigned paused_runs;      /* bit n: the worker may hold a paused run of priority n */
    Run *run;                  /* that is being loaded or run */
    const Tenant *last_tenant; /* whose turn came last */
    int64_t changed_tenant_at; /* when a turn last followed another tenant's; 0 for never */

    ResidentPlan loading;
    struct {
        Run *run;       /* NULL once it has gone */
        Tenant *tenant; /* NULL unless the load is ahead of a run's turn */
        Priority priority;
        int64_t started_at;
        bool gives_way; /* no run waits for it, and it yields when any comes */
    } warming;
} Station;

/* A device that is missing is down, which is not an error. */
void station_open(Station *station, const FoundDevice *device);

/* It must have no runs. */
void station_close(Station *station);

/* Whether it takes new runs. One whose worker is being replaced does. */
bool station_is_up(const Station *station);

/* Whether its worker computes on the core that the caller is on now. */
bool station_shares_core(const Station *station);

/* Whether it is drained, but can still finish requests that were accepted before. */
bool station_is_draining(const Station *station);

/* Why it is not up, as far as that view may know; or NULL. */
const char *station_why_not_up(const Station *station, const DeviceView *view);

void station_drain(Station *station);
void station_resume(Station *station);

/* Gives it new settings. If they differ, its worker is replaced between runs. */
void station_reconfigure(Station *station, const FoundDevice *device);

/* Sends the worker its next command, if it is free and there is one. */
void station_advance(Station *station);

/* Asks the worker to abandon the current run. It is killed only if it outlasts the run's own limit. Consumes
 * `reason`. */
void station_stop_run(Station *station, Status reason);

/* Gives the command in flight only a few more seconds. */
void station_hurry(Station *station);

void station_drop_plan(Station *station, uint64_t plan);

/* Has the worker free a kept buffer that no run uses, before its next run. It never calls a run back. */
void station_free_buffer(Station *station, int64_t id);
