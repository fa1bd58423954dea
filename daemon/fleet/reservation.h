/* A request that has been accepted needs a device even while it has no run: it may be compiling, or between
 * two turns. So a drained device keeps its worker for any such request that has nowhere else to go. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

#include "daemon/loop.h"

struct Fleet;
struct Placement;

/* It lives in its owner, who zeroes it. */
typedef struct Reservation {
    const struct Placement *placement; /* NULL unless it is in force */
    TAILQ_ENTRY(Reservation) link;
} Reservation;

typedef struct {
    TAILQ_HEAD(, Reservation) all;
    Alarm *reviewer; /* lets drained devices go, after one has ended */
} Reservations;

void reservations_open(struct Fleet *fleet);
void reservations_close(struct Fleet *fleet);

/* Whether some request may run on that device, and on none that is up. */
bool reservations_need(const struct Fleet *fleet, int device);

/* The placement must last until the end, and may change meanwhile. */
void reservation_start(struct Fleet *fleet, Reservation *reservation, const struct Placement *placement);

/* Harmless for one that has not started. It never calls a run back. */
void reservation_end(struct Fleet *fleet, Reservation *reservation);
