/* What this machine's processor has, and how much of it we may use. */
#pragma once

#include "backends/backend.h"

MUST_USE Status cpu_discover(Arena *arena, const DeviceSpec *spec, DeviceInfos *out_infos);
MUST_USE Status cpu_parse_target(const char *variant, Target *out_target);

/* The cores in our affinity mask, capped by our control group's quota. */
int cpu_usable_cores(void);
