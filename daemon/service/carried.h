/* What an execution carries from each part of its function to the next, and the loops that it is in: see
 * compiler/segment/part.h. The tensors lie in its region. */
#pragma once

#include "backends/worker/protocol.h"
#include "compiler/function.h"

typedef struct Execution Execution;

typedef struct {
    Tensor tensor; /* without data, since the region may move */
    int64_t offset, room;
} CarriedTensor;

typedef struct {
    int limit; /* its place among the carried tensors; the state follows */
    int state_count;
    int first_stack;
} OpenLoop;

/* All zero is nothing. */
typedef struct {
    Arena arena;
    Names names; /* each once, as they outlive the plans that gave them */
    LIST(CarriedTensor) tensors;
    LIST(CarriedTensor) stacks; /* the open loops' rows so far */
    LIST(OpenLoop) loops;       /* the innermost last */
} Carried;

/* The invocation's inputs, and then those that are carried. */
void carried_complete_call(Arena *arena, const Execution *execution, FunctionCall *call);

/* How many turns the worker may take by itself, if any. The cargo's slots must have been measured. */
LoopCommand carried_plan_turns(Arena *arena, const Execution *execution);

/* Takes the outputs of a part that has run, and was not the last. `turns` is from the worker's reply. */
MUST_USE Status carried_take_outputs(Execution *execution, int turns);

void carried_clear(Carried *carried);
