/* The interpreter's short cut for where nearly all of a network's time goes: a sum over the product of two
 * loads that move by fixed strides. It knows no schedule, and sums in f64. */
#pragma once

#include "compiler/graph/graph.h"

typedef struct {
    int64_t extent, strides[2];
} ProductLoop;

typedef struct {
    const float *elements;
    const Expr *origin;       /* the offset of the first term, in the stage's axes */
    int64_t earliest, latest; /* the origins from which the loops stay inside the tensor */
} ProductFactor;

typedef struct {
    ProductFactor factors[2];
    LIST(ProductLoop) loops; /* the longest last */
} ProductSum;

/* NULL unless the reduction is such a sum. `tensors` are by stage id, with the sizes that were imported. */
ProductSum *product_sum_find(Arena *arena, const Expr *reduction, const Tensor *tensors);

/* False if it would read outside a tensor. */
bool product_sum_compute(const ProductSum *sum, const int64_t origins[2], double *out_total);
