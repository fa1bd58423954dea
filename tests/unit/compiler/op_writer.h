/* What the parts of the random op writer share. */
#pragma once

#include "tests/unit/compiler/random_op.h"

enum { LARGEST_DATUM = 3 };

/* Source text of the op's element type, with what is known of its value. */
typedef struct {
    const char *text;
    double bound, error;
} OpValue;

typedef struct {
    const char *name;
    Extent extent;
} OpIndex;

typedef struct {
    Arena *arena;
    Random *random;
    RandomOp *op;
    DType type;
    bool has_rest, is_inexact;
    OpTensors defined;
    LIST(OpIndex) indices; /* those in scope */
    int names_made;
    int reductions_left; /* in this statement */
    bool may_round;      /* inexact values are allowed here */
} OpWriter;

#define WRITE(writer, ...) arena_format((writer)->arena, __VA_ARGS__)

/* op_shapes.c */
OpSizes random_sizes(Random *random);
Extent random_input_extent(OpWriter *writer);
const char *extent_text(const OpWriter *writer, Extent extent);
/* The most that it can be, at the op's sizes or nearby ones. */
int64_t extent_at_most(const OpWriter *writer, Extent extent);
/* Brings an index into scope, and appends "k < n". Its extent is often `liked`, if that is given. */
Extent open_index(OpWriter *writer, Text *ranges, const Extent *liked);

/* op_reads.c */
OpTensor *add_input(OpWriter *writer, DType type);
/* With `uses_last`, the innermost index takes part if it can. */
OpValue random_read(OpWriter *writer, bool uses_last);

/* op_values.c */
OpValue random_value(OpWriter *writer, int depth);
OpValue random_reduction(OpWriter *writer, int depth);
