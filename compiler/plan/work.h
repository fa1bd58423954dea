/* What a kernel does, for profiles. It is counted from the stages, so arithmetic that a schedule repeats or
 * spends on spare lanes shows as lost speed. */
#pragma once

#include "compiler/lower/loops.h"

/* A size: the operators that it applies to values. Indices, tests and casts are free, and `exp` is one. */
const Expr *work_operations(const Kernel *kernel, ExprPool *pool);

/* A size: the elements of an argument that it touches, each counted once. */
const Expr *work_elements(const Kernel *kernel, const Buffer *argument);
