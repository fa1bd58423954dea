/* The `devices` section. */
#pragma once

#include "common/device_spec.h"
#include "config/value.h"

ValueReader devices_read; /* Config */

/* Whether both are written as the same card. Only the driver knows which index goes with a UUID. */
bool devices_same_card(CardSpec a, CardSpec b);
