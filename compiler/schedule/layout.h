/* The order in which a tensor's elements are stored. */
#pragma once

#include "compiler/graph/stage.h"
#include "compiler/schedule/directive.h"

typedef struct {
    int axis;
    TermKind kind;
    int64_t factor; /* 0 for a whole axis */
} StorageTerm;

/* Outermost first. Each axis is there whole, or as a quotient and a remainder. The spare places in a last
 * block are never read or written. */
typedef struct {
    int count;
    StorageTerm terms[2 * MAX_RANK];
} Layout;

Layout layout_row_major(int rank);

/* `axis` in blocks of `factor`, with the place in the block innermost: NC1HWC0, for axis 1 of 4. */
Layout layout_blocked(int rank, int axis, int64_t factor);

void layout_append(Layout *layout, int axis, TermKind kind, int64_t factor);
bool layout_equal(const Layout *a, const Layout *b);
bool layout_is_row_major(const Layout *layout);

/* In elements. */
const Expr *layout_count(const Layout *layout, ExprPool *pool, const Expr *const *shape);
const Expr *layout_address(const Layout *layout, ExprPool *pool, const Expr *const *shape,
                           const Expr *const *indices);
