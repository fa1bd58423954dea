/* Loading a kernel's binary, and launching it within the device's limits. */
#pragma once

#include "backends/opencl/device.h"

MUST_USE Status opencl_load_kernel(Device *device, Bytes binary, DeviceKernel **out_kernel);
void opencl_unload_kernel(Device *device, DeviceKernel *kernel);
MUST_USE Status opencl_launch(Device *device, const DeviceLaunch *launch);
