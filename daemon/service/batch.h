/* Runs queued requests as one. A batch is formed when a request's turn comes, of those that are waiting then,
 * and only with a plan that is in memory: nothing ever waits to be batched. */
#pragma once

#include "daemon/service/execution.h"

/* For the `on_turn` of a run whose owner is an Execution. A member calls back as if it had run alone. */
Run *batch_on_turn(void *owner, int device);

/* Makes a member call back with `reason`: at once, or if it is the last, when the batch has been stopped. */
void batch_leave(Execution *execution, Status reason);
