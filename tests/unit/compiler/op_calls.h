/* Calls ops that are given as source text, through the reference interpreter. */
#pragma once

#include "compiler/lang/lang.h"

/* The file is called "test.op". */
SourceFile source_of(const char *text);

/* From "f32[2, 3] 1 2 3". Elements that are left out count on from the last, or from 0. */
Tensor tensor_of(Arena *arena, const char *text);

/* The same form, with every element. */
const char *tensor_string(Arena *arena, const Tensor *tensor);

/* A call of the op `f`. `arguments` holds tensors and attributes, between bars: "f32[2] 1 2 | stride=3". */
FunctionCall call_of(Arena *arena, const char *source, const char *arguments);

/* Imports and verifies. */
MUST_USE Status call_import(Arena *arena, const FunctionCall *call, Graph **out_graph);

/* Imports, verifies and interprets. */
MUST_USE Status call_interpret(Arena *arena, const FunctionCall *call, Graph **out_graph,
                               Tensor **out_outputs);
