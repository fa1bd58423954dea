/* Lets an execution's run change to a plan that is specialised for its shapes: see daemon/cache/hot_shapes.h.
 */
#pragma once

#include "daemon/service/execution.h"

/* For a run's `on_turn`. It offers the run to a batch first. */
Run *specialised_on_turn(void *owner, int device);

/* For the end of every run, with the arguments of its `done`. It borrows the failure, and says whether that
 * may be the specialised plan's fault, in which case the general one should be run. */
bool specialised_on_done(Execution *execution, Status failure, const WorkerReply *reply);
