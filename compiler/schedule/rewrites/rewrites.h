/* A rewrite replaces a stage by equivalent stages. Each has a file here, and a row in ../rewrite.c. */
#pragma once

#include "compiler/graph/graph.h"

/* It changes the stage's body, and appends the stages that it adds to `added`. Where it does not apply, it
 * does nothing, since a schedule must suit every size. */
typedef void StageRewrite(Graph *graph, Stage *stage, Stages *added);

StageRewrite rewrite_byte_operands, rewrite_short_operands;
StageRewrite rewrite_plain_operands;
StageRewrite rewrite_separate_groups;
StageRewrite rewrite_separate_sum;
StageRewrite rewrite_winograd2, rewrite_winograd4;

/* One step of `plain_operands`. Gives the load that takes the operand's place, or the operand itself. */
const Expr *separate_operand(Graph *graph, const Stage *reader, const Expr *operand, Stages *added);

/* The size of the groups into which a stage's reduction divides one of its axes evenly, or 0. */
int64_t find_grouped_axis(const Stage *stage, int *out_axis);

/* A sum of image * filter, in which two taps of 3 each slide the image along an axis by one. */
typedef struct {
    const Expr *image, *filter, *axes[2], *taps[2];
    Exprs images, filters; /* the other axes that each uses. They share none */
    Exprs channels;        /* what else is summed over */
} Convolution;

bool find_convolution(const Stage *stage, Convolution *out_convolution);
