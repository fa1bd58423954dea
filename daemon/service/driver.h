/* Steps through the segments of an execution's program. Each is an ordinary run, which waits for its turn on
 * a device of its site, so no device is held while another works. */
#pragma once

#include "daemon/service/execution.h"

/* What a run needs on its device, less weights and kept tensors. */
int64_t driver_run_memory(const Plan *plan, const int64_t *sizes, int threads, int64_t region_bytes);
int64_t driver_checked_memory(const Plan *plan, const int64_t *sizes, int threads, int64_t region_bytes,
                              Checks checks);

/* Fails if the client's quota cannot hold some segment on any device of its site, and then gives those. The
 * cargo must have been laid out. */
MUST_USE Status driver_check_quota(const Execution *execution, DeviceSet *out_full);

/* Fails if that is all the time that a run may take. */
MUST_USE Status driver_check_time(const Execution *execution, int64_t taken);

/* Runs the program from its start. Unless this fails, it calls `on_driven`, perhaps before it returns. After
 * a failure there, `run` is the one that failed. */
MUST_USE Status driver_start(Execution *execution);

/* Goes on after `on_held`. The wait held no device, and does not count as run time. */
void driver_resume(Execution *execution);
