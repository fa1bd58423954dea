/* A sequence of tensors exists only while a model is imported, as the list of their stages. It passes between
 * nodes under a stand-in for a stage, which has its name and its elements' type, and is in no graph. */
#pragma once

#include "compiler/graph/stage.h"

/* The list is shared, and must not change afterwards. */
Stage *sequence_new(Arena *arena, const char *name, DType type, Stages items);

/* NULL for a tensor. */
const Stages *sequence_items(const Stage *value);
