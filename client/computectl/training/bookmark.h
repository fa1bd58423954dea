/* What computectl puts in a checkpoint: which training it belongs to, and how far that has come. */
#pragma once

#include "client/computectl/training/options.h"
#include "common/bytes.h"

/* Of the steps so far in one pass over some data. */
typedef struct {
    int64_t rows, labels, correct, skipped;
    double loss_sum; /* of each step's loss times its rows */
} Totals;

typedef struct {
    int64_t epochs; /* that are finished */
    Totals totals;  /* of the next */
} Position;

/* All that decides the result, but for the number of epochs. */
typedef struct {
    const TrainOptions *options;
    Hash model, data;
} Identity;

/* Of a model and its external files. It fails if, once trained, they would not fit in one file. */
MUST_USE Status bookmark_hash_model(const char *path, Hash *out_hash);

Bytes bookmark_write(Arena *arena, const Identity *identity, Position position);

/* If it belongs to another training, the failure says how that differs. */
MUST_USE Status bookmark_read(Bytes bookmark, const Identity *identity, Position *out_position);
