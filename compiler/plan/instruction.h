/* The special instructions that `tensorize` reaches. A target has a bit for each one that it can run, and its
 * dialect has a routine of the same name. */
#pragma once

#include "compiler/plan/target.h"

/* Each adds to every lane of a vector the sum of `depth` products, and never saturates. An operand holds a
 * lane's `depth` elements side by side. */
typedef struct {
    const char *name;
    DType operands[2], result;
    int depth;
} Instruction;

extern const Instruction instructions[INSTRUCTION_COUNT];

/* NULL if the target has none of that name, or none that multiplies those types, in either order. */
const Instruction *instruction_named(const Target *target, const char *name);
const Instruction *instruction_for(const Target *target, DType first, DType second);
