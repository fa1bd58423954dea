/* Runs a plan on a GPU through its back end, so that a kernel's mistakes show: every buffer starts as NaN,
 * and most have an allocation of exactly their size, which a simulator can watch. The rest lie at an offset,
 * between checked margins, or share the slab. Under Oclgrind, whatever it adds to OCLGRIND_LOG fails the run.
 */
#pragma once

#include "backends/backend.h"
#include "compiler/function.h"
#include "tests/unit/compiler/random.h"

typedef struct {
    const Backend *backend;
    DeviceInfo info;
    Device *device;
} TestDevice;

/* Opens the back end's first device. */
MUST_USE Status test_device_open(const char *backend, TestDevice *out_device);
void test_device_close(TestDevice *device);

/* The device's target, with some of its limits lowered, so that small shapes meet the rules for large ones.
 */
Target test_device_random_target(const TestDevice *device, Random *random);

typedef struct {
    const TestDevice *device;
    const Target *target;
    const Plan *plan;
    SourceFile file; /* the function's */
    LIST(DeviceKernel *) kernels;
} DeviceRunner;

/* Builds and loads the kernels, given the fields before them. Close the runner even if this fails. */
MUST_USE Status device_runner_open(Arena *arena, DeviceRunner *runner);
void device_runner_close(DeviceRunner *runner);

/* `sizes` come from `plan_bind`. The outputs' data lives in the arena. */
MUST_USE Status device_runner_run(Arena *arena, Random *random, const DeviceRunner *runner,
                                  const Tensor *inputs, const int64_t *sizes, Tensor *out_outputs);
