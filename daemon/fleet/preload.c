#include "daemon/fleet/preload.h"

#include "common/clock.h"
#include "daemon/fleet/station_runs.h"

#define SHORTEST_LULL (50 * MILLISECOND)

enum {
    MOST_DOUBLINGS = 8,
    LIGHT_WEIGHT_BYTES = 1 << 20, /* which take no longer than opening the kernels */
};

/* A worker that still holds the other plan is the one that both were made for. */
static void try_to_load(void *context)
{
    Preload *preload = context;
    Station *station = preload->fleet->stations[preload->device];
    if (station->state != STATION_IDLE || !station_is_up(station) ||
        !residents_hold_plan(&station->residents, preload->beside) ||
        residents_hold_plan(&station->residents, preload->run.plan))
        return;
    preload->retries += (preload->tried & ONE_DEVICE(preload->device)) && preload->retries < MOST_DOUBLINGS;
    preload->tried |= ONE_DEVICE(preload->device);
    station_preload(station, &preload->run, preload->new_weights > LIGHT_WEIGHT_BYTES);
}

void preload_wish(Preload *preload, Fleet *fleet, int device, uint64_t beside, const Run *run)
{
    if (!preload->alarm)
        preload->alarm = alarm_create(fleet->loop, try_to_load, preload);
    preload->fleet = fleet;
    preload->run = *run;
    preload->device = device;
    preload->beside = beside;
    alarm_set(preload->alarm, preload->tried & ONE_DEVICE(device) ? SHORTEST_LULL << preload->retries : 0);
}

void preload_end(Preload *preload)
{
    alarm_free(preload->alarm);
    preload->alarm = NULL;
}
