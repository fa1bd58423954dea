/* Measures a device's arithmetic peak and memory bandwidth, which a profile judges kernels by. */
#pragma once

#include "daemon/service/execution.h"

/* Fills in the station's `limits` by running an op of our own there, as more work of the call that `ended`
 * served. `done` may be called at once. It takes the failure, and the call is then its to end. */
void limits_measure(Execution *ended, int device, void (*done)(Execution *ended, Status failure));
