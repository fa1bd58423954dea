/* All that a training has learnt, in the host's memory. It owns nothing. */
#pragma once

#include "common/arena.h"
#include "common/bytes.h"
#include "common/tensor.h"

/* The numbers are stored in checkpoints. */
typedef enum {
    STATE_WEIGHT = 0,
    STATE_STATISTIC = 1,     /* a BatchNormalization's running mean or variance */
    STATE_FIRST_MOMENT = 2,  /* Adam's, or SGD's velocity */
    STATE_SECOND_MOMENT = 3, /* Adam's */
    STATE_ROLE_COUNT
} StateRole;

typedef struct {
    StateRole role;
    Tensor tensor; /* f32, with data. It has the name and the shape of an initializer of the model's main
                      graph. */
} StateTensor;

typedef struct {
    const char *optimizer; /* "adam" or "sgd" */
    int64_t steps;         /* batches that it has trained on */
    int64_t updates;       /* those of them that were not skipped */
    double loss_scale;
    int64_t steps_at_scale; /* since `loss_scale` last changed */
    Bytes client_state;     /* opaque */
    LIST(StateTensor) tensors;
} TrainingState;
