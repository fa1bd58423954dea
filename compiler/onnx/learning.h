/* How the import of a model that is being trained differs. */
#pragma once

#include "compiler/onnx/fixed_batch.h"

/* An input that stands for one of the model's initializers. */
typedef struct {
    const char *name;
    Stage *input;
    bool is_statistic;
    Stage *updated; /* a statistic's next value, which its node sets */
} Substitute;

typedef struct Learning {
    LIST(Substitute) substitutes;
    const Expr *rows;
    FixedBatch *fixed_batch; /* NULL unless the model declares another number of rows */

    /* The rest is for a step that learns, where operators are in training mode. */
    bool is_training;
    const Expr *key;       /* a u64 that every random number depends on */
    const Expr *first_row; /* a u64: where these rows start in the whole batch */
    const Expr *row_share; /* these rows' fraction of the whole batch; NULL unless that is divided */
    Stages summed;         /* what is to be summed over the devices before it is read */
} Learning;

/* NULL unless the node is in training mode. */
Learning *node_learning(const Node *node);

/* Whether it is measuring a model that is being trained, which overrules a node's own training mode. */
bool node_is_evaluating(const Node *node);

/* NULL unless the model is being trained on other numbers of rows than it declares. */
FixedBatch *node_fixed_batch(const Node *node);

/* NULL unless the stage is a statistic that this node is to update. */
Substitute *node_statistic(const Node *node, const Stage *stage);

/* Given a mean over this device's rows, that over the whole batch. */
Stage *node_whole_batch_mean(Node *node, Stage *mean);
