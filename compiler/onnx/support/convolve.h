/* What plain, deformable and quantised convolutions share. */
#pragma once

#include "compiler/onnx/support/window.h"

#define CONVOLUTION_ATTRIBUTES WINDOW_ATTRIBUTES " group:int"

/* Checks weights of the shape [filters, channels of one group, kernel...], and a bias, which may be NULL. */
MUST_USE Status convolve_check_weights(const Node *node, const Stage *weights, const Stage *bias);

/* The input's channel that is `within` the filter's group. */
const Expr *convolve_channel(const Node *node, const Stage *weights, const Expr *filter, const Expr *within);

/* Adds the convolution that the node's attributes describe. `input` has the shape of the node's first
 * operand, and gives the result its type. `role` is as for `node_helper`. */
MUST_USE Status convolve(Node *node, Stage *input, Stage *weights, Stage *bias, const char *role,
                         Stage **out_result);
