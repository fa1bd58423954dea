/* The `devices` section. */
#pragma once

#include "config/value.h"

ValueReader devices_read; /* Config */
