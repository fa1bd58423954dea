/* Stages that reduce some axes of a tensor. */
#pragma once

#include "compiler/onnx/evaluate.h"

typedef struct {
    Tuple shape; /* before reducing */
    Axes axes;
    bool keeps_axes; /* as sizes of 1 */
} Reduction;

/* A reducing stage that is declared. Its body is to combine, over `vars`, terms read at `position`. */
typedef struct {
    Stage *stage;
    Tuple position, vars;
} Reducer;

Tuple reduction_shape(const Node *node, const Reduction *reduction);

/* `role` is as for `node_helper`. */
Reducer reduction_declare(Node *node, const Reduction *reduction, const char *role, DType type);

/* A whole stage that combines the elements of `operand`, in the type that arithmetic uses. */
Stage *reduction_stage(Node *node, const Reduction *reduction, const char *role, ExprKind combiner,
                       Stage *operand);

/* The mean of `term` over the reducer's variables. */
const Expr *reduction_mean(const Reduction *reduction, const Reducer *reducer, const Expr *term);

/* The element of a reduced stage that the one at `position`, before reducing, went into. */
const Expr *reduction_read(const Reduction *reduction, Stage *reduced, Tuple position);
