/* Training a model that was exported with a fixed first axis on batches of other sizes. Its Reshape nodes may
 * have that size written into them. A trial import guesses where, and the guesses count only if the model is
 * then proved to treat each row alike and alone, which makes it the same function of a row as in the file. */
#pragma once

#include "compiler/onnx/node.h"

/* The axis of a Reshape's result that grows with the batch. */
typedef struct {
    const char *output;
    int axis;
} RowAxis;

typedef struct {
    int64_t declared_rows;
    const Expr *rows; /* in their place */
    bool is_trial;
    LIST(RowAxis) row_axes;
} FixedBatch;

static inline int64_t declared_rows(const Parameter *input)
{
    return input->rank > 0 ? input->shape[0] : ANY_SIZE;
}

/* Turns a Reshape's target for the declared rows into that for the real ones. `inferred` is the axis that
 * takes what is left, whose size is 1 so far, or else -1. */
void fixed_batch_resize(const Node *node, FixedBatch *batch, int inferred, Tuple *target);
