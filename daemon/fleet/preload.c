#include "daemon/fleet/preload.h"

#include "common/clock.h"
#include "daemon/fleet/station_runs.h"

enum { MOST_DOUBLINGS = 10 };

/* If an earlier load failed or was dropped, the device is probably short of memory. */
static bool may_begin(Preload *preload)
{
    int64_t now = clock_now();
    if (preload->tried & ONE_DEVICE(preload->device)) {
        if (now < preload->next_retry_at)
            return false;
        preload->retries += preload->retries < MOST_DOUBLINGS;
    }
    preload->tried |= ONE_DEVICE(preload->device);
    preload->next_retry_at = now + (SECOND << preload->retries);
    return true;
}

/* A worker that still holds the other plan is of the kind that both were made for. */
static void try_to_load(void *context)
{
    Preload *preload = context;
    Station *station = preload->fleet->stations[preload->device];
    const Residents *residents = &station->residents;
    if (station->state != STATION_IDLE || !station_is_up(station) ||
        !residents_hold_plan(residents, preload->beside) || residents_hold_plan(residents, preload->run.plan))
        return;
    if (residents_hold_part_of(residents, preload->run.plan) || may_begin(preload))
        station_preload(station, &preload->run);
}

void preload_wish(Preload *preload, Fleet *fleet, int device, uint64_t beside, const Run *run)
{
    if (!preload->alarm)
        preload->alarm = alarm_create(fleet->loop, try_to_load, preload);
    preload->fleet = fleet;
    preload->run = *run;
    preload->device = device;
    preload->beside = beside;
    alarm_set(preload->alarm, 0);
}

void preload_end(Preload *preload)
{
    alarm_free(preload->alarm);
    preload->alarm = NULL;
}
