/* A run that is checked after each kernel, for oversteps (guards.h) or for NaNs and infinities (numerics.h).
 *
 * Each buffer that its launches use lies apart in the workspace, between a header and a footer. Inputs and
 * weights are copied there and outputs from there, so a kernel that oversteps spoils nothing that is shared.
 * The workspace is all of its state, so it can pause like any run. */
#pragma once

#include "backends/worker/loaded_plan.h"

enum { GUARD_BYTES = 16 << 10, INSPECTION_CHUNK = 256 << 10 };

typedef struct {
    DeviceContext *context;
    const Plan *plan;
    const int64_t *sizes;
    Checks checks;
    DeviceAddress *addresses; /* for each buffer */
    uint8_t *patterns;        /* the byte that fills its guards; 0 if no launch uses it */
    void *chunk;              /* room on the host for INSPECTION_CHUNK bytes */
} Inspection;

/* What it needs in place of the plan's slab. It saturates. */
int64_t inspection_bytes(const Plan *plan, const int64_t *sizes);

/* Lays the buffers out from the start of the context's workspace. */
Inspection *inspection_create(Arena *arena, DeviceContext *context, const Plan *plan,
                              const RunCommand *command);

/* Before the first launch, and after the last. `homes` has each buffer's address in an ordinary run. */
MUST_USE Status inspection_begin(const Inspection *inspection, const DeviceAddress *homes);
MUST_USE Status inspection_end(const Inspection *inspection, const DeviceAddress *homes);

/* Once the device has finished that launch. */
MUST_USE Status inspection_check(const Inspection *inspection, int launch);

static inline int64_t inspection_buffer_bytes(const Inspection *inspection, int32_t buffer)
{
    return inspection->sizes[inspection->plan->buffers.items[buffer].bytes];
}

/* Reads a buffer from `offset` into `chunk`, as far as that has room. */
MUST_USE Status inspection_read(const Inspection *inspection, int32_t buffer, int64_t offset,
                                int64_t *out_bytes);
