/* All the devices: their names, the scheduler that feeds them, and the memory that carries tensors to them.
 */
#pragma once

#include "daemon/fleet/kept.h"
#include "daemon/fleet/station.h"

typedef struct {
    Arena arena;
    Scheduler scheduler;
    Station *stations;
    int count;
    RegionPool regions;
    KeptTable kept;
    Alarm *tidier;
} Fleet;

/* Where a request may run. Unless it names a device, it gets a GPU if one is up, and otherwise a CPU. */
typedef struct {
    const char *name;  /* such as "cuda:1", "/device:CPU:1" or "cuda"; NULL for any */
    bool soft;         /* if the named devices cannot take it, another may */
    DeviceSet avoided; /* those that have refused it already */
} Placement;

/* Starts the workers, and does not wait for them. `limits` must outlive the fleet. */
void fleet_open(Fleet *fleet, uv_loop_t *loop, const Limits *limits, Inventory devices);

/* Every run must have finished. */
void fleet_close(Fleet *fleet);

/* Whether every device has opened or gone down since the start, and one is up. */
bool fleet_is_ready(const Fleet *fleet);

/* Chooses the least busy device. `out_alike` is the devices that would do as well and can run its plans. */
MUST_USE Status fleet_choose(Fleet *fleet, Placement placement, const Station **out_station,
                             DeviceSet *out_alike);

/* As `fleet_choose`, for tensors that will be kept. It takes the first that is up, however busy, so that
 * those which were put or computed apart can be used together. */
MUST_USE Status fleet_choose_home(Fleet *fleet, Placement placement, Station **out_station);

/* Fails unless `name` allows `home`, where some tensor is kept. */
MUST_USE Status fleet_check_name(const Fleet *fleet, const char *name, const Station *home);

/* Unless this fails, the run calls back, perhaps before it returns. */
MUST_USE Status fleet_submit(Fleet *fleet, Run *run, DeviceSet allowed);

/* Makes a submitted run call back with `reason`: at once if it is queued, otherwise when its worker stops. */
void fleet_cancel(Fleet *fleet, Run *run, Status reason);

/* Lets workers free a plan that no run uses. */
void fleet_drop_plan(Fleet *fleet, uint64_t plan);

/* As `region_give_back`. Idle memory returns to the system after a while without requests. */
void fleet_give_back(Fleet *fleet, Region *region);
