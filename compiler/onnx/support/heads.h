/* Attention's parts. A tensor "by heads" has the axes batch, head, position and feature; a "packed" one has
 * batch, position, and all the heads' features side by side. */
#pragma once

#include "compiler/onnx/node.h"

enum { AXIS_BATCH, AXIS_HEAD, AXIS_POSITION, AXIS_FEATURE };

/* Views of a packed tensor by heads, and the reverse. `role` is as for `node_helper`. */
MUST_USE Status heads_split(Node *node, const char *role, Stage *packed, const char *attribute,
                            Stage **out_split);
Stage *heads_pack(Node *node, const char *role, DType type, Stage *split);

/* A given scale of 0 stands for one over the root of `width`. */
const Expr *heads_scale(DType type, double given, const Expr *width);

/* The scaled product of each query with each key. Neighbouring query heads may share a head of keys. */
MUST_USE Status heads_score(Node *node, Stage *queries, Stage *keys, double scale, Stage **out_scores);

/* Each query's sum of the values, under its weights. */
MUST_USE Status heads_mix(Node *node, const char *role, Stage *weights, Stage *values, Stage **out_mixed);
