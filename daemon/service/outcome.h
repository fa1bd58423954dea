/* Counts an execution that has ended in the daemon's statistics, and in its function's. */
#pragma once

#include "daemon/service/execution.h"

/* `ended_at` is when its reply was begun. */
void outcome_count(const Execution *execution, bool succeeded, int64_t ended_at);
