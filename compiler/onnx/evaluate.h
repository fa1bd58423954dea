/* The values of operands that decide a shape, such as Reshape's second, worked out while importing.
 *
 * Integer arithmetic on sizes stays symbolic. Whatever else a value depends on is guarded: a comparison by
 * its outcome, a small input by its elements, and any other arithmetic by the dimensions in it. Where a value
 * is computed from data the function is cut (see parts.h), and an integer then comes back as a dimension. */
#pragma once

#include "compiler/onnx/node.h"

/* An operand of one element: as an index over dimensions, and as a plain number. */
MUST_USE Status evaluate_index(Node *node, Stage *operand, const Expr **out_index);
MUST_USE Status evaluate_real(Node *node, Stage *operand, double *out_value);

/* The same for a count that varies with the data, however small that is. */
MUST_USE Status evaluate_count(Node *node, Stage *count, const Expr **out_size);

/* One bool. Of the inputs' values, only another such is guarded. */
MUST_USE Status evaluate_condition(Node *node, Stage *operand, bool *out_holds);

/* A list that older opsets give as an attribute and newer ones as the input at `position`, as indices over
 * dimensions. If the node has neither, its `items` is NULL. */
MUST_USE Status evaluate_list(Node *node, const char *attribute, int position, Exprs *out_list);

/* Such a list, with an item for each axis of a tensor. */
MUST_USE Status evaluate_tuple(Node *node, const char *attribute, int position, Tuple *out_tuple);

/* The list "axes", as distinct axes of a tensor of that rank. */
MUST_USE Status evaluate_axes(Node *node, int position, int rank, Axes *out_axes);

/* The operand's only element, read as the function runs. */
MUST_USE Status read_scalar(const Node *node, Stage *operand, const Expr **out_value);
