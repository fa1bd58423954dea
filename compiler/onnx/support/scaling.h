/* What a Resize or an Upsample does to each axis: its new size, and where each new element comes from. */
#pragma once

#include "compiler/onnx/node.h"

typedef struct {
    const Expr *from, *to;   /* sizes */
    const Expr *scale;       /* an f32, which need not be `to` over `from` */
    const Expr *start, *end; /* the part to crop, as f32 fractions of the axis; NULL unless it is cropped */
    int64_t whole_scale;     /* the scale if it is known to be a whole number, or else 0 */
    bool shrinks;
} Scaling;

/* Fills in one for each axis of the node's first operand. */
MUST_USE Status scaling_read(Node *node, Scaling *out_axes);

/* Whether the node's coordinate_transformation_mode is that. */
bool scaling_maps_by(const Node *node, const char *mode);

/* The position in the input, as a float of that type, of the result's element `index`. */
const Expr *scaling_coordinate(const Node *node, const Scaling *axis, DType type, const Expr *index);
