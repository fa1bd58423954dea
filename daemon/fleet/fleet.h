/* All the devices, the scheduler that feeds them, and the memory that carries tensors to them. */
#pragma once

#include "daemon/fleet/kept.h"
#include "daemon/fleet/reservation.h"
#include "daemon/fleet/station.h"

typedef struct Fleet {
    Arena arena;
    uv_loop_t *loop;
    const Limits *limits;
    Scheduler scheduler;
    Station *stations[MAX_DEVICES]; /* one never moves or goes; a removed one is in nobody's view */
    int count, first_count;         /* now, and at the start */
    RegionPool regions;
    KeptTable kept;
    Reservations reservations;
    Alarm *tidier;

    /* May be set. Called whenever a device may have finished draining or starting. */
    LoopCallback *on_settled;
    void *settled_context;
} Fleet;

/* Starts the workers, and does not wait for them. `limits` must outlive the fleet. */
void fleet_open(Fleet *fleet, uv_loop_t *loop, const Limits *limits, Inventory devices);

/* Every run must have finished. */
void fleet_close(Fleet *fleet);

/* Fails if the devices would give a name to other hardware, or be too many. */
MUST_USE Status fleet_check_devices(const Fleet *fleet, Inventory devices);

/* Opens those that are new, gives the others their settings, and drains those that are gone. */
void fleet_set_devices(Fleet *fleet, Inventory devices);

/* Whether every device has opened or gone down since the start, and one is up. */
bool fleet_is_ready(const Fleet *fleet);

DeviceSet fleet_devices_up(const Fleet *fleet);
DeviceSet fleet_devices_draining(const Fleet *fleet);
DeviceSet fleet_devices_holding(const Fleet *fleet, uint64_t plan);

/* Unless this fails, the run calls back, perhaps before it returns. If none of `allowed` is up, it is turned
 * away. */
MUST_USE Status fleet_submit(Fleet *fleet, Run *run, DeviceSet allowed);

/* Makes a submitted run call back with `reason`: at once if it is waiting, otherwise when its worker stops.
 * One that has been dismissed keeps that outcome.
 */
void fleet_cancel(Fleet *fleet, Run *run, Status reason);

/* After a reload, holds a run to what is left of its view, and a queued one to `highest` too. One that has no
 * device left is turned away. One that has started must still have its device. */
void fleet_confine(Fleet *fleet, Run *run, Priority highest);

/* Whether a queued run may be taken into a batch on that device; and takes it, so that it never calls back.
 */
bool fleet_may_withdraw(const Run *run, int device);
void fleet_withdraw(Fleet *fleet, Run *run);

/* How many of its runs have a device. */
int fleet_count_running(const Fleet *fleet, const Tenant *tenant);

/* What it holds on a device now: its runs, its kept tensors and its own functions' weights. */
int64_t fleet_memory_of(const Fleet *fleet, const Tenant *tenant, int device);

/* For stopping: a worker that does not end its command in a few seconds is killed. */
void fleet_hurry(Fleet *fleet);

/* Lets workers free a plan that no run uses. */
void fleet_drop_plan(Fleet *fleet, uint64_t plan);

/* As `region_give_back`. Idle memory returns to the system after a while without requests. */
void fleet_give_back(Fleet *fleet, Region *region);

/* For stations: tells these devices that there is new work, and the fleet that one has no worker, or a new
 * one. */
void fleet_offer(Fleet *fleet, DeviceSet devices);
void fleet_note_settled(const Fleet *fleet);
