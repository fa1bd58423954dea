/* One pass over some data. It sends batches ahead, so that the device never waits for them. */
#pragma once

#include "client/computectl/training/bookmark.h"
#include "client/computectl/training/dataset.h"

typedef struct {
    ComputeTraining *training;
    ComputeRequest *request;
    const Dataset *dataset;
    const int64_t *order; /* of all its rows */
    int64_t batch;
    unsigned flags;       /* of `compute_training_send` */
    const char *activity; /* for the terminal */
    bool (*should_pause)(void *context);
    void *context;
} Pass;

/* Goes on from the row that `totals` has reached, to the end or to a pause, and leaves nothing unanswered. It
 * takes at least one step. */
MUST_USE Status pass_continue(const Pass *pass, Totals *totals);

/* Every row once: in order, or in the order that the seed and the epoch fix. */
int64_t *pass_order(Arena *arena, int64_t rows);
void pass_shuffle(int64_t *order, int64_t rows, int64_t seed, int64_t epoch);
