/* Defines an operator by other operators. Their stages belong to the node that is being imported, so it stays
 * one node in dumps, placement and messages. */
#pragma once

#include "compiler/onnx/node.h"

/* NULL leaves an optional one out. */
#define OPERANDS(...) \
    ((Stages){.items = (Stage *[]){__VA_ARGS__}, .count = COUNT_OF(((Stage *[]){__VA_ARGS__}))})

/* Applies a row of the operator table, with its meaning in the newest opset:
 *
 *     TRY(compose(node, &weights, OPERANDS(scores), "weights = Softmax axis=%d", axis));
 *     TRY(compose(node, NULL, OPERANDS(weights, values), "0 = MatMul"));
 *
 * Before the `=` stands a word for each result: a role, as for `node_helper`, or the position of the node's
 * own output. `out_results`, which may be NULL, gets them all. A list is written `perm=0,2,1`, and
 * `epsilon=@` passes on the node's attribute of that name, if it has one. */
MUST_USE Status compose(Node *node, Stage **out_results, Stages operands, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* Operands for `compose`: a list of sizes, and a tensor of no axes. */
Stage *compose_list(Node *node, const char *role, Tuple items);
Stage *compose_scalar(Node *node, const char *role, DType type, const Expr *value);

/* The operand in the type that arithmetic uses, so that the steps that follow do not round to 16 bits. */
Stage *compose_widened(Node *node, const char *role, Stage *operand);

/* Reshape, in which a size of 0 means 0. `result` is a word as for `compose`. */
MUST_USE Status compose_reshape(Node *node, Stage **out_result, Stage *operand, const char *result,
                                Tuple shape);
