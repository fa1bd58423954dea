/* The functions that train a model, as the daemon calls them. Whatever changes from step to step is an input.
 */
#pragma once

#include <stdint.h>

/* Every function's first input is the controls. Those that read the model then take the counters, the labels,
 * what is learned (onnx/learned.h), any moments, and last the model's own inputs. Their first output is the
 * report. */
typedef enum {
    STEP_NONE,
    STEP_EVALUATE,
    /* It takes each moment of all the weights in turn, and gives the next value of all that is learned, and
       of those. */
    STEP_WHOLE,
    /* For a part of a batch. It gives each weight's gradient and each statistic's next value. Any further
     * output is f32, and must be replaced by its sum over the parts before the next segment runs. */
    STEP_GRADIENTS,
    /* Takes a flat stretch of the weights, its moments, and its gradient from each part. It gives the next of
     * the first two, and no report. */
    STEP_UPDATE,
    STEP_KIND_COUNT
} StepKind;

typedef enum { OPTIMIZER_ADAM, OPTIMIZER_SGD } Optimizer;
typedef enum { LOSS_CROSS_ENTROPY, LOSS_MEAN_SQUARED_ERROR } Loss;

enum { MAX_MOMENTS = 2 };

static inline int optimizer_moment_count(Optimizer optimizer)
{
    return optimizer == OPTIMIZER_ADAM ? 2 : 1;
}

/* Plain data, with no padding. */
typedef struct {
    StepKind kind;
    Optimizer optimizer;
    Loss loss;
    int32_t scales_loss;
} TrainingStep;

enum { CONTROLS_INPUT, COUNTERS_INPUT, LABELS_INPUT, FIRST_LEARNED_INPUT };
enum { SHARD_INPUT = CONTROLS_INPUT + 1, FIRST_SHARD_MOMENT };

/* The elements of an f32 vector. Adam's corrections for bias are folded into the step size and epsilon. */
enum {
    CONTROL_LOSS_WEIGHT, /* of each label's loss in the gradient */
    CONTROL_UNSCALE,     /* undoes the loss scale */
    CONTROL_ROW_SHARE,   /* this part's fraction of the batch */
    CONTROL_STEP_SIZE,
    CONTROL_EPSILON,
    CONTROL_DECAYS,                               /* of each moment */
    CONTROL_GAINS = CONTROL_DECAYS + MAX_MOMENTS, /* of the gradient, or its square, in each */
    CONTROL_COUNT = CONTROL_GAINS + MAX_MOMENTS
};

/* Of a u64 vector. */
enum { COUNTER_KEY, COUNTER_FIRST_ROW, COUNTER_COUNT };

/* Of an f32 vector. A label that is no class matches none; it is for the caller to check them. */
enum {
    REPORT_LOSS, /* summed over the labels */
    REPORT_CORRECT,
    REPORT_CLASSES,
    REPORT_LARGEST_GRADIENT, /* in size, if the loss is scaled; NaN if any is */
    REPORT_COUNT
};
