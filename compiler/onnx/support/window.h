/* The window that convolutions and pools slide over the axes after the batch and the channels. */
#pragma once

#include "compiler/onnx/node.h"

#define WINDOW_ATTRIBUTES \
    "kernel_shape:ints strides:ints dilations:ints pads:ints auto_pad:NOTSET|VALID|SAME_UPPER|SAME_LOWER"

enum { FIRST_SPATIAL_AXIS = 2 };

typedef struct {
    int64_t stride, dilation;
    const Expr *size;           /* of the input */
    const Expr *before, *after; /* the padding that the node asks for */
    const Expr *reach;          /* how much of the padded input is read; ceil_mode can go past `after` */
    bool passes_end;            /* whether a window may reach beyond the input's end */
} WindowAxis;

typedef struct {
    Tuple kernel; /* its size on each spatial axis */
    Tuple places; /* how many it takes on each: the spatial part of the result's shape */
    WindowAxis axes[MAX_RANK];
} Window;

/* The attribute kernel_shape, which is empty if it is absent. */
MUST_USE Status window_read_kernel(const Node *node, Tuple *out_kernel);

/* Lays a kernel over spatial axes of those sizes, as the node's attributes say. */
MUST_USE Status window_lay(const Node *node, Tuple sizes, Tuple kernel, Window *out_window);

/* The same, over the node's first operand. */
MUST_USE Status window_read(const Node *node, Tuple kernel, Window *out_window);

/* For an operator that undoes the sliding: its first operand has an element for each place, and the sizes are
 * those of its result. */
MUST_USE Status window_read_backwards(const Node *node, Tuple kernel, Window *out_window);
Tuple window_sizes(const Window *window);

/* `input` with `fill` around it as far as the window reaches; itself if that is nowhere. */
Stage *window_pad(Node *node, const Window *window, Stage *input, const Expr *fill);

/* The spatial position in the padded operand of one tap of the kernel at one place. */
Tuple window_position(const Window *window, Tuple place, Tuple tap);

/* Whether such a position is in the operand itself, or else in the padding that the node asks for. */
const Expr *window_covers(const Window *window, Tuple position, bool counts_padding);
