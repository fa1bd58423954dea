/* Runs a plan in this process, so that a kernel's mistakes show: every buffer starts as NaN, lies against a
 * page that faults, and has a checked margin at its other end; inputs are read-only; and tasks run in random
 * batches, last first. Under AddressSanitizer no buffers share the slab, and their margins are poisoned, so
 * that kernels built with it stop at a stray read too. */
#pragma once

#include "backends/cpu/library.h"
#include "compiler/function.h"
#include "compiler/plan/target.h"
#include "tests/unit/compiler/random.h"

typedef struct {
    const Plan *plan;
    SourceFile file;          /* the function's */
    KernelLibrary *libraries; /* one for each kernel */
} PlanRunner;

/* Builds and loads the kernels. Close the runner even if this fails. */
MUST_USE Status plan_runner_open(Arena *arena, const Plan *plan, SourceFile file, const Target *target,
                                 PlanRunner *out_runner);
void plan_runner_close(PlanRunner *runner);

/* `sizes` come from `plan_bind`. The outputs' data lives in the arena. */
MUST_USE Status plan_runner_run(Arena *arena, Random *random, const PlanRunner *runner, const Tensor *inputs,
                                const int64_t *sizes, Tensor *out_outputs);
