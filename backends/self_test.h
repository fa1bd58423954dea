/* A quick check of a GPU against known answers, made through its back end's own calls. */
#pragma once

#include "backends/backend.h"

/* Runs generated kernels, and each vendor routine that the target claims. A routine that fails is logged and
 * taken from the target's features. The test fails if a generated kernel does, or if the device is lost. */
MUST_USE Status self_test_device(const Backend *backend, Device *device, Target *target);
