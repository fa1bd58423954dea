/* Moves an execution's tensors along their routes: between its region and its client's shared memory, or into
 * classes. What might hold up the loop is done on another thread. */
#pragma once

#include "daemon/service/classes.h"
#include "daemon/service/execution.h"

/* Follows the work, perhaps at once. It takes the failure, which may be that of an interruption. */
typedef void FerryDone(Execution *execution, Status failure);

/* Whether there are inputs that `cargo_load` has left for `ferry_inputs`. */
bool ferry_has_inputs(const Execution *execution);
void ferry_inputs(Execution *execution, FerryDone *done);

/* From `on_ran`. Nothing is written unless every output fits. */
void ferry_outputs(Execution *execution, FerryDone *done);

/* Of an output that was to be classified. They last until that `done` returns. */
const Classes *ferry_classes(const Execution *execution, const Route *route);

/* For an execution whose `ferry` is set. Consumes `reason`. */
void ferry_interrupt(Execution *execution, Status reason);
