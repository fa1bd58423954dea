/* The chain rule within one scalar expression. */
#pragma once

#include "compiler/graph/stage.h"

/* How much a change in `node` matters. It is `value` where `guard` holds, and elsewhere nothing: the node is
 * on the side of a choice that is not taken, and `value` may not even be safe to evaluate. */
typedef struct {
    const Expr *node, *guard, *value;
} Adjoint;

typedef LIST(Adjoint) Adjoints;

typedef bool StageTest(const Stage *stage, const void *context);

/* The adjoints of the loads of those stages that `varies` picks. The root holds no reduction. */
Adjoints derive_loads(Adjoint root, StageTest *varies, const void *context);

/* Its value, or 0 where its guard fails. */
const Expr *adjoint_or_zero(Adjoint adjoint);
