/* What `train` was asked to do. Reading it touches no file. */
#pragma once

#include "client/computectl/input.h"
#include "client/computectl/session.h"

#define TRAIN_OPTIONS                                                                                     \
    (OPTION_BIT(OUTPUT) | OPTION_BIT(LABELS) | OPTION_BIT(TEST) | OPTION_BIT(TEST_LABELS) |               \
     OPTION_BIT(EPOCHS) | OPTION_BIT(BATCH) | OPTION_BIT(LR) | OPTION_BIT(SEED) | OPTION_BIT(OPTIMIZER) | \
     OPTION_BIT(MOMENTUM) | OPTION_BIT(LOSS) | OPTION_BIT(CHECKPOINT) | OPTION_BIT(CHECKPOINT_EVERY) |    \
     OPTION_BIT(DEVICE) | OPTION_BIT(DEVICES) | OPTION_BIT(PRECISION))

typedef struct {
    LIST(Input) inputs; /* all are files */
    const char *labels; /* NULL where there is no such data */
} DataFiles;

typedef struct {
    const char *model, *output, *checkpoint;
    DataFiles data, test;
    int64_t epochs, batch, seed;
    double learning_rate, momentum;
    const char *optimizer, *loss, *precision; /* as libcompute spells them */
    const char *devices;                      /* or NULL */
    bool has_classes;                         /* the loss is cross-entropy */
    bool keeps_checkpoint;
    int64_t checkpoint_interval; /* 0 unless it was given */
} TrainOptions;

MUST_USE Status train_options_parse(Arena *arena, const Arguments *arguments, TrainOptions *out_options);

/* A new request that has the settings, and no data. */
ComputeRequest *train_options_request(const TrainOptions *options, const char *function);
