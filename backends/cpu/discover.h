/* What this machine's processor has, and how much of it we may use. */
#pragma once

#include "backends/backend.h"

MUST_USE Status cpu_discover(const DeviceSpec *spec, DeviceInfo *out_info);
MUST_USE Status cpu_parse_target(const char *variant, Target *out_target);

/* The cores in our affinity mask, capped by our control group's quota. */
int cpu_usable_cores(void);
