/* Nodes that call an op of the compute language. */
#pragma once

#include "compiler/lang/lang.h"
#include "compiler/onnx/node.h"

bool call_is_one(const Onnx__Node *proto);

/* Checks what can be checked without the op. */
MUST_USE Status call_check(const Onnx__Node *proto);

/* Adds the op's stages and sets the node's outputs. */
MUST_USE Status op_call_import(Node *node, Callees callees, OpSchedules *schedules);
