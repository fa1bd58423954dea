/* Chooses the devices that a request may run on. Which of them takes it is left to the scheduler. */
#pragma once

#include "daemon/fleet/fleet.h"

/* Unless it names a device, a request gets a GPU if one is up, and otherwise a CPU. Only `view` need be set.
 */
typedef struct Placement {
    const DeviceView *view;
    const char *name;  /* such as "cuda:1", "/device:CPU:1" or "cuda"; NULL for any */
    bool soft;         /* if the named devices cannot take it, another may */
    DeviceSet avoided; /* those that have refused it already */
    DeviceSet barred;  /* by its model's `instance_group` */
    bool has_moved;    /* it was accepted earlier, so a device that is draining will do if none is up */

    /* What decides between devices of different kinds */
    Priority priority;
    const Hash *function;
    int64_t function_bytes;
    const int64_t *times; /* that it has taken on each device; 0 where it has not run */
} Placement;

/* Whether a device is among the `cpus`, if they are allowed, or is a GPU with a number in `gpus`. */
bool placement_allows_device(const char *name, const DeviceInfo *info, bool cpus, uint64_t gpus);

/* Those that are not. */
DeviceSet placement_barred_devices(const Fleet *fleet, bool cpus, uint64_t gpus);

/* Fails if it wants some devices, and all are barred. */
MUST_USE Status placement_check_barred(Placement placement);

/* Those that it could run on, whether or not they are up. */
DeviceSet placement_possible_devices(Placement placement);

/* Chooses the device that would finish first. `out_alike` is that and those that can run its plans. */
MUST_USE Status placement_choose(Fleet *fleet, Placement placement, const Station **out_station,
                                 DeviceSet *out_alike);

/* For tensors that will be kept. It takes the caller's first that is up, however busy, so that those which
 * were put or computed apart can be used together. */
MUST_USE Status placement_choose_home(Fleet *fleet, Placement placement, Station **out_station);

/* Fails unless the placement's name allows `home`, where some tensor is kept. */
MUST_USE Status placement_check_home(Placement placement, const Station *home);
