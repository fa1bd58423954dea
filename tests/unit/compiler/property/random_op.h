/* Writes random ops as source text, with inputs to run them on.
 *
 * Data are small whole numbers, so most ops have one right answer in any order of summation. Those that use
 * inexact functions carry a bound on their rounding error, and never branch on an inexact value. */
#pragma once

#include "compiler/function.h"
#include "tests/unit/compiler/random.h"

enum { NAMED_SIZES = 3, MOST_REST_AXES = 2, MOST_OP_RANK = 4 };

/* The values of n, m and p, and of the axes of `...`. */
typedef struct {
    int64_t named[NAMED_SIZES];
    int rest_rank;
    int64_t rest[MOST_REST_AXES];
} OpSizes;

typedef enum {
    EXTENT_NUMBER,
    EXTENT_REST,
    EXTENT_NAMED,
    /* These derive from a named size, and no input has them. */
    EXTENT_HALVED,
    EXTENT_SHRUNK,
    EXTENT_GROWN,
} ExtentKind;

typedef struct {
    ExtentKind kind;
    int number; /* the number itself, or which named size */
} Extent;

typedef struct {
    const char *name;
    DType type;
    int rank;
    Extent shape[MOST_OP_RANK];
    double bound, error; /* on the size of its values, and on their rounding error */
    bool fills_type;     /* an input of narrow integers whose values are not small */
    bool is_read;
    bool is_weight;     /* an input that a model holds as a constant */
    bool holds_indices; /* its values are below `limit` */
    Extent limit;
} OpTensor;

typedef LIST(OpTensor *) OpTensors;

typedef struct {
    const char *source; /* of the op `f` */
    OpSizes sizes;
    OpTensors inputs, outputs;
    LIST(Attribute) attributes; /* for the call */
    bool is_dense;              /* it is matrix products or convolutions */
    bool is_whole;              /* and their operands are small whole numbers */
} RandomOp;

RandomOp random_op(Arena *arena, Random *random);

/* Sizes that are not much larger than the op's, and that leave its weights' shapes as they are. */
OpSizes random_nearby_sizes(Random *random, const RandomOp *op);

Tensor *random_inputs(Arena *arena, Random *random, const RandomOp *op, const OpSizes *sizes);

/* Puts one of the indices that the inputs hold out of range, in a copy. NULL if they hold none. */
Tensor *random_stray_index(Arena *arena, Random *random, const RandomOp *op, const OpSizes *sizes,
                           const Tensor *inputs);
