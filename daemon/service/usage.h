/* What clients and devices have used, as the reports and the metrics tell it. */
#pragma once

#include "daemon/clients/table.h"

/* Each includes the run in progress. */
double usage_seconds(const Fleet *fleet, const Client *client, int device);
double usage_busy_seconds(const Station *station);

/* Its calls in that state on any of the devices. */
uint32_t usage_count_calls(const Client *client, JobState state, DeviceSet devices);

bool usage_has_worker(const Station *station);

/* What a card holds beyond the daemon's tensors and weights; negative if that is not known. */
int64_t usage_memory_outside(const Station *station);
