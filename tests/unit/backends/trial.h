/* One call of a function on the rig's device, with kernels from the real compiler. */
#pragma once

#include "compiler/function.h"
#include "tests/unit/backends/rig.h"

enum { TRIAL_PLAN = 1, TRIAL_MEMORY = 16 << 20, TRIAL_PART = 2 << 20 };

typedef struct {
    const Plan *plan;
    WorkerCommand command; /* a whole run */
    int64_t *offsets;      /* the command's */
    KeptBuffer *kept;      /* the command's; none at first */
    Tensor *inputs;        /* their data is the region's, and so lasts until the next trial */
    Tensor *outputs;
} Trial;

#define TENSOR(type, ...) sample_tensor(type, COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})
#define OP_CALL(source, ...) op_call(source, COUNT_OF(((Tensor[]){__VA_ARGS__})), (Tensor[]){__VA_ARGS__})

/* Its values are whole numbers from -4 to 4, or for unsigned types 0 to 8, so that sums are exact. */
Tensor sample_tensor(DType type, int rank, const int64_t *shape);
double element_at(const Tensor *tensor, int64_t place);
void element_set(const Tensor *tensor, int64_t place, double value);
void assert_element(const Tensor *tensor, int64_t place, double expected);

/* The op in `source` must be named f. */
FunctionCall op_call(const char *source, int count, const Tensor *inputs);

/* Drops the earlier trial's plan, fills the device's free memory and the outputs with NaN, and loads this
 * call's plan. The device must have TRIAL_MEMORY, and allow allocations of TRIAL_PART. */
MUST_USE Status trial_load(FunctionCall call, Trial *out_trial);

/* These fail the test unless they succeed. */
Trial trial_ready(FunctionCall call);
Trial trial_run(FunctionCall call);

/* Another call of the same plan, in a region that is its own until it is ended. */
Trial trial_beside(const Trial *trial, const Tensor *inputs);
void trial_end_beside(const Trial *trial);

MUST_USE Status trial_ask(const Trial *trial);
