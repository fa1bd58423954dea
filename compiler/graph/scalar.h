/* What each operator means, on one value at a time. Constant folding and the reference interpreter share it.
 */
#pragma once

#include "compiler/graph/expr.h"

/* `type` is that of the operands. A unary operator ignores `b`. */
Scalar scalar_apply(ExprKind kind, DType type, Scalar a, Scalar b);
Scalar scalar_cast(DType to, DType from, Scalar value);
Scalar scalar_bit_cast(DType to, DType from, Scalar value);

/* What a reduction gives over an empty range: 0, 1, or the far end of the type, which for floats is infinite.
 */
Scalar scalar_identity(ExprKind combiner, DType type);

/* Element `index` of an array that may be unaligned. */
Scalar scalar_read(DType type, const void *data, int64_t index);
void scalar_write(DType type, void *data, int64_t index, Scalar value);
