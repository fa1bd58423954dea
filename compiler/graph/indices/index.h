/* Arithmetic on indices, in normal form. */
#pragma once

#include "compiler/graph/expr.h"

/* ADD, SUB, MUL, DIV, MOD, MIN or MAX of two indices. NULL if the result is too large for the normal form. */
const Expr *index_apply(ExprKind kind, const Expr *a, const Expr *b);

/* Whether `index` is `step * var` plus something that does not use `var`. */
bool index_step(const Expr *index, const Expr *var, int64_t *out_step);
