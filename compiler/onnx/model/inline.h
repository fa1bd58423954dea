/* A model's own functions. */
#pragma once

#include "common/arena.h"
#include "proto/onnx.pb-c.h"

/* Replaces `*model` by one in which each call of its functions, at any depth of subgraphs, has given way to
 * the function's nodes. Those carry their function's opset, and are named CALLER/NODE. */
MUST_USE Status onnx_inline_functions(Arena *arena, const Onnx__Model **model);
