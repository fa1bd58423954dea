/* What running a plan in a test takes, on any device. `sizes` come from `plan_bind`. */
#pragma once

#include "common/bytes.h"
#include "compiler/function.h"
#include "compiler/plan/plan.h"

enum { NAN_BYTE = 0xff, MARGIN_BYTE = 0xfe };

/* What the buffer holds before any launch, or NULL. It also checks the buffer's size and place. */
MUST_USE Status buffer_contents(const Plan *plan, SourceFile file, const PlanBuffer *buffer,
                                const Tensor *inputs, const int64_t *sizes, const void **out_contents);

const int64_t *launch_sizes(Arena *arena, const PlanLaunch *launch, const int64_t *sizes);

/* An INVALID_ARGUMENT. */
MUST_USE Status describe_fault(KernelFault fault);

/* All but its data. */
MUST_USE Status describe_output(const Plan *plan, const PlanBuffer *buffer, const int64_t *sizes,
                                Tensor *out_tensor);
