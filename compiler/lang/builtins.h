/* The language's operators, functions and reductions, a row each. */
#pragma once

#include "compiler/graph/expr.h"

typedef enum { TAKES_NUMBERS, TAKES_FLOATS, TAKES_BOOLS, TAKES_ANY } OperandRule;

enum { MAX_OPERANDS = 3 };

typedef struct Function {
    const char *name;
    int operand_count;
    OperandRule takes;
    bool compares; /* it gives a bool, and not its operands' type */
    bool rounds;   /* so it leaves an integer as it is */
    ExprKind kind; /* the operator that it is, unless it has `expand` */
    const Expr *(*expand)(const Expr *const *operands);
} Function;

typedef struct Reduction {
    const char *name;
    OperandRule takes;
    ExprKind combiner;
    bool gives_position;
} Reduction;

/* NULL if the name is unknown. If no row has that many operands, it gives another of the name. */
const Function *function_find(const char *name, int operand_count);

/* The operands have one type. */
const Expr *function_apply(const Function *function, const Expr *const *operands);

/* NULL if the name is unknown. */
const Reduction *reduction_find(const char *name);
