/* Whole models as nodes of another, which is how an ensemble becomes one graph. */
#pragma once

#include "compiler/function.h"
#include "proto/onnx.pb-c.h"

/* A node in this domain stands for the model in the bundle's file that has its operator's name. */
#define MEMBER_DOMAIN "computed.member"

/* Makes the node a call of a new function of `model`, whose body is the graph of `member`. That must have no
 * functions of its own. The node's inputs and outputs are in the order of the member's signature. */
MUST_USE Status member_adopt(Arena *arena, Onnx__Model *model, Onnx__Node *node, const Onnx__Model *member);
