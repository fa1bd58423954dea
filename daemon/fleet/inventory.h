/* Matches the devices that the configuration asks for with the hardware that the machine has. */
#pragma once

#include "config/config.h"
#include "daemon/fleet/survey.h"

typedef struct {
    const char *name;
    DeviceInfo info;     /* only its `backend` if it is missing */
    const char *missing; /* why, or NULL */
} FoundDevice;

typedef LIST(FoundDevice) Inventory;
typedef LIST(Survey) Surveys;

/* From 1 to MAX_DEVICES, in the configuration's order. If there may be GPUs it waits for their drivers, for
 * up to `limits.max_start_time`. */
Inventory inventory_take(Arena *arena, const Config *config);

/* The same, given a finished survey of each GPU back end that the configuration may use. */
Inventory inventory_match(Arena *arena, const Config *config, Surveys surveys);
