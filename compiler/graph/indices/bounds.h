/* What can be proved of indices, from the extents of their variables. */
#pragma once

#include "compiler/graph/expr.h"

/* Whether a bool expression holds wherever all of `facts` do. False means only that no proof was found. */
bool bounds_prove(const Expr *condition, const Expr *const *facts, int fact_count);

/* Bounds on an index as `vars` range over their extents, in terms of all else. NULL if none is found. */
const Expr *bounds_lowest(const Expr *index, const Expr *const *vars, int var_count);
const Expr *bounds_highest(const Expr *index, const Expr *const *vars, int var_count);

/* The same as every variable ranges, so in terms of dimensions alone. */
const Expr *bounds_least(const Expr *index);
const Expr *bounds_greatest(const Expr *index);

/* Whether a + gap <= b can be proved. */
bool bounds_ordered(const Expr *a, const Expr *b, int64_t gap);

/* For a comparison of indices, the index that is at least 0 exactly when it holds. Otherwise NULL. */
const Expr *bounds_slack(const Expr *condition);
