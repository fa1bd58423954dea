/* A *transform* is a stage that mixes a few elements of one source in a way that depends on a small index,
 * its *phase*. With the phase unrolled, no choice is left to run time, and each element is read once for all
 * the ways. Winograd's rewrite makes such stages. */
#pragma once

#include "compiler/schedule/automatic/writer.h"

typedef struct {
    const Expr *load; /* one of those of the source */
    int axis;         /* the phase is this axis, or its remainder by `period` */
    int64_t period;
    int vector_axis; /* the one that steps through the source's channels */
} Transform;

bool find_transform(const Stage *stage, Transform *out_transform);

/* Stores the channels of the stage and of its source together. */
void write_transform_layouts(Schedule *schedule, Writer *writer, const Transform *transform);

/* If the source is a transform too, this also places that, and its padded copy, within these loops. */
void write_transform_loops(Schedule *schedule, Writer *writer, const Transform *transform);
