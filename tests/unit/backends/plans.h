/* Plans and kernels written by hand, in the scratch arena, so that what runs plans is tested without the
 * compiler. */
#pragma once

#include "backends/backend.h"
#include "tests/unit/common/scratch.h"

/* The first device that the spec's back end finds. */
MUST_USE Status discover_first(const DeviceSpec *spec, DeviceInfo *out_info);

#define IDS(...)        \
    (const int32_t[])   \
    {                   \
        __VA_ARGS__, -1 \
    }

/* The body runs for each task `i`, and sees `y` (the first buffer, as floats), `buffers`, `sizes`, `scratch`
 * and `fault`. */
const char *kernel_source(const char *body);

SizeId add_size(Plan *plan, SizeOp op, int64_t a, int64_t b);
SizeId add_constant(Plan *plan, int64_t value);
int32_t add_buffer(Plan *plan, PlanBuffer buffer);

/* With a kernel of its own. It has `tasks` tasks, which is also its one size. */
PlanLaunch *add_launch(Plan *plan, PlanLaunches *launches, const char *body, const int32_t *buffers,
                       SizeId tasks);

/* From x: f32[n] to y: f32[n], with no launches yet. */
Plan *vector_plan(void);
enum { VECTOR_X, VECTOR_Y };                                    /* its buffers */
enum { VECTOR_ZERO, VECTOR_LENGTH, VECTOR_FOUR, VECTOR_BYTES }; /* its sizes */

/* A vector plan with a buffer in every home: y[i] = x[i] * (2 * w[i % 4] + 1) + bias + 0.5. Its source holds
 * a byte, then the four weights, then the bias. */
Plan *weighted_plan(void);
