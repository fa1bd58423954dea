/* Counts an execution that has ended in the daemon's statistics, and in its function's. */
#pragma once

#include "daemon/service/execution.h"

/* `ended_at` is when its reply was begun. */
void outcome_count(const Execution *execution, Client *client, StatusCode code, int64_t ended_at);

/* Counts one run on a device, which answered that many requests. */
void outcome_count_execution(FunctionStatistics *statistics, int requests, int64_t input_time,
                             int64_t held_time, int64_t output_time);
