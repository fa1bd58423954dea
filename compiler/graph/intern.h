/* The pool that makes equal expressions one pointer. Only constructors and the prover use it: it simplifies
 * nothing. */
#pragma once

#include "compiler/graph/walk.h"

/* The node with the pattern's kind, type and payload over these operands. It works out the rest, except that
 * the pattern says whether an operator is an index, and whether a load is total. */
const Expr *expr_intern(ExprPool *pool, Expr pattern, const Expr *const *args, int count);
const Expr *expr_intern_pair(ExprKind kind, DType type, bool is_index, const Expr *a, const Expr *b);

/* A node that equals no other. */
Expr *expr_fresh(ExprPool *pool, ExprKind kind);

/* Where the prover notes whether it could show, from no facts, that an index is at least 0. The pointer lasts
 * until the next call. */
typedef enum { PROOF_UNTRIED, PROOF_FOUND, PROOF_NOT_FOUND } Proof;
Proof *expr_proof(const Expr *index);

/* Where the simplifier notes (a / b) * b for each a % b. */
ExprMap *expr_pool_multiples(ExprPool *pool);
