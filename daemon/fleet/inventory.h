/* Matches the devices that the configuration asks for with the hardware that the machine has. */
#pragma once

#include "backends/backend.h"
#include "config/config.h"

typedef struct {
    const char *name;
    DeviceInfo info;     /* only its `backend` if it is missing */
    const char *missing; /* why, or NULL */
} FoundDevice;

typedef LIST(FoundDevice) Inventory;

/* From 1 to MAX_DEVICES, in the configuration's order. If there may be GPUs it waits for their drivers, for
 * up to `limits.max_start_time`. */
Inventory inventory_take(Arena *arena, const Config *config);
