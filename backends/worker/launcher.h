/* Sends a plan's launches to the device, which may run them later. Only a few are ever waiting there: enough
 * that it does not idle, and not so many that a stop or a yield comes late. */
#pragma once

#include "backends/worker/inspection.h"

enum { LAUNCHER_MARKS = 2 }; /* it uses the device's marks below this */

/* Start one by setting the first five. The plan's `addresses` must be set for each launch. */
typedef struct {
    DeviceContext *context;
    LoadedPlan *loaded;
    const PlanLaunches *launches;
    const int64_t *sizes;
    DeviceAddress scratch;
    const Inspection *inspection; /* if set, it has the buffers, and checks each launch */

    int64_t groups; /* sent since the last wait */
    int64_t group_launches, group_bytes;
} Launcher;

/* The scratch that the most demanding of the launches needs, for all threads together. It saturates. */
int64_t launcher_scratch_bytes(const Launcher *launcher);

/* CANCELLED once the stop flag is set. */
MUST_USE Status launcher_send(Launcher *launcher, int index);

static inline bool launcher_should_yield(const Launcher *launcher)
{
    return atomic_load_explicit(&launcher->context->flags->yield, memory_order_relaxed);
}

/* Sends launches [*next, last), or while the yield flag is set just one, and moves `*next` past them. */
MUST_USE Status launcher_send_until_yield(Launcher *launcher, int *next, int last);

/* Waits for all that was sent, and must follow it even after a failure, which it takes as `so_far`. Gives
 * that failure or a kernel's fault, but above either the loss of the device. */
MUST_USE Status launcher_finish(Launcher *launcher, Status so_far);
