#include "daemon/fleet/reservation.h"

#include "daemon/fleet/placement.h"

static void review(void *context)
{
    Fleet *fleet = context;
    fleet_offer(fleet, fleet_devices_draining(fleet));
}

void reservations_open(Fleet *fleet)
{
    TAILQ_INIT(&fleet->reservations.all);
    fleet->reservations.reviewer = alarm_create(fleet->loop, review, fleet);
}

void reservations_close(Fleet *fleet)
{
    alarm_free(fleet->reservations.reviewer);
}

bool reservations_need(const Fleet *fleet, int device)
{
    DeviceSet up = fleet_devices_up(fleet);
    for (const Reservation *held = TAILQ_FIRST(&fleet->reservations.all); held;
         held = TAILQ_NEXT(held, link)) {
        DeviceSet possible = placement_possible_devices(*held->placement);
        if (possible & ONE_DEVICE(device) && !(possible & up))
            return true;
    }
    return false;
}

void reservation_start(Fleet *fleet, Reservation *reservation, const Placement *placement)
{
    reservation->placement = placement;
    TAILQ_INSERT_TAIL(&fleet->reservations.all, reservation, link);
}

void reservation_end(Fleet *fleet, Reservation *reservation)
{
    if (!reservation->placement)
        return;
    reservation->placement = NULL;
    TAILQ_REMOVE(&fleet->reservations.all, reservation, link);
    if (fleet_devices_draining(fleet))
        alarm_set(fleet->reservations.reviewer, 0);
}
