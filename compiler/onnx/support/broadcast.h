/* NumPy's broadcasting, and the elementwise operators that are nothing more than that and a formula. */
#pragma once

#include "compiler/onnx/operator.h"

/* Widens `shape` to cover `other` too. */
MUST_USE Status broadcast_shapes(const Node *node, Tuple *shape, Tuple other);

/* Checks that an operand stretches to `shape` without widening it. */
MUST_USE Status broadcast_check(const Node *node, const Stage *operand, Tuple shape);

/* Where a tensor of shape `from` holds the element that lies at `position` once it is stretched to `to`. */
Tuple broadcast_position(const Node *node, Tuple from, Tuple to, Tuple position);

/* The operand's element for the one that `result` is computing. */
const Expr *broadcast_read(const Node *node, Stage *operand, const Stage *result);

/* Before opset 7, these said where a binary operator's second operand lines up with its first. */
#define OLD_BROADCAST "broadcast:int axis:int"

/* Imports that apply the row's formula or function. A map's result has the operands' type, and a test's is
 * bool. */
MUST_USE Status import_map(Node *node);
MUST_USE Status import_test(Node *node);

/* Replaces an operand by a view of it whose first axis lines up with `axis` of the node's first operand. */
MUST_USE Status broadcast_align(Node *node, int position, int64_t axis);
