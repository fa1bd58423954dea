#include "compiler/plan/instruction.h"

#include <string.h>

const Instruction instructions[INSTRUCTION_COUNT] = {
    [INSTRUCTION_DOT_BYTES] = {"dot_bytes", {DTYPE_U8, DTYPE_I8}, DTYPE_I32, 4},
    [INSTRUCTION_DOT_SHORTS] = {"dot_shorts", {DTYPE_I16, DTYPE_I16}, DTYPE_I32, 2},
    [INSTRUCTION_DOT_BF16] = {"dot_bf16", {DTYPE_BF16, DTYPE_BF16}, DTYPE_F32, 2},
};

const Instruction *instruction_named(const Target *target, const char *name)
{
    for (InstructionId id = 0; id < INSTRUCTION_COUNT; id++)
        if (target_has_instruction(target, id) && strcmp(instructions[id].name, name) == 0)
            return &instructions[id];
    return NULL;
}

const Instruction *instruction_for(const Target *target, DType first, DType second)
{
    for (InstructionId id = 0; id < INSTRUCTION_COUNT; id++) {
        const DType *types = instructions[id].operands;
        if (target_has_instruction(target, id) &&
            ((types[0] == first && types[1] == second) || (types[0] == second && types[1] == first)))
            return &instructions[id];
    }
    return NULL;
}
