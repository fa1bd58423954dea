/* Pieces of arithmetic that several operators share. */
#pragma once

#include "compiler/onnx/node.h"

/* A constant of `x`'s type. */
const Expr *number_like(const Expr *x, double value);

/* What a reduction of that type gives over nothing. */
const Expr *identity_of(ExprPool *pool, ExprKind combiner, DType type);

const Expr *formula_is_negative(const Expr *x);
const Expr *formula_is_nan(const Expr *x);
const Expr *formula_is_infinite(const Expr *x);
const Expr *formula_square(const Expr *x);
const Expr *formula_reciprocal(const Expr *x);
const Expr *formula_one_minus(const Expr *x);
const Expr *formula_sigmoid(const Expr *x);

/* Scrambles a u64, so that neighbouring numbers give unrelated ones. */
const Expr *formula_hash(const Expr *x);

/* `size`, negated where `x` is negative. */
const Expr *formula_with_sign(const Expr *size, const Expr *x);
/* The absolute value, for an odd function to take. Its slope at 0 is 1, so the function keeps its own. */
const Expr *formula_size(const Expr *x);

/* ONNX's division, which rounds integers towards zero. */
const Expr *formula_divide(const Expr *a, const Expr *b);

/* log(1 + x), accurate for small x. */
const Expr *formula_log1p(const Expr *x);

/* The row's `kind`: applied to one operand, and folded over all. */
const Expr *formula_unary(const Node *node, const Expr *const *x);
const Expr *formula_fold(const Node *node, const Expr *const *x);
