/* Numeric ranges of indices. */
#pragma once

#include "compiler/graph/expr.h"

/* The range of a node, from those of its operands. */
Interval interval_of(const Expr *node);

/* For a positive divisor. */
int64_t floor_divide(int64_t a, int64_t b);
