/* What the parts of the random op writer share. */
#pragma once

#include "tests/unit/compiler/property/random_op.h"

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
    const char *type_name; /* that type's own, or a variable's */
    Text *body;
    bool has_rest, is_inexact;
    bool is_quantized; /* its products' operands are */
    bool names_sizes;  /* sizes that derive from others are lets */
    int taps;          /* an attribute's value, and so another way to write that size */
    OpTensors defined;
    LIST(OpIndex) indices; /* those in scope */
    int names_made;
    int reductions_left; /* in this statement */
    bool may_round;      /* inexact values are allowed here */
} OpWriter;

#define WRITE(writer, ...) arena_format((writer)->arena, __VA_ARGS__)

/* op_shapes.c */
OpSizes random_sizes(Random *random);
bool tensor_has_extent(const OpTensor *tensor, Extent extent);
/* Appends the lets that `extent_text` may mention. */
void write_size_lets(const OpWriter *writer, Text *body);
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
/* Over the indices that `ranges` has just brought into scope, which have at most `terms` points. */
OpValue random_reduction_over(OpWriter *writer, const char *ranges, int count, double terms, int depth);
const char *random_condition(OpWriter *writer, int depth);
/* An exact value, converted to any type, which it also gives. */
OpValue random_conversion(OpWriter *writer, int depth, DType *out_type);

/* random_quantized.c. Appends a statement that converts a new input, and gives that statement's name. */
const char *write_quantized_operand(OpWriter *writer, const Extent *shape, int rank);

/* random_product.c. These append an op's statements, and give the declarations of its outputs. */
const char *write_matmuls(OpWriter *writer, Text *body);
const char *write_convolutions(OpWriter *writer, Text *body);
