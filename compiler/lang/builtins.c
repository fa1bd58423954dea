#include "compiler/lang/builtins.h"

#include <string.h>

static const Expr *greater(const Expr *const *operands)
{
    return expr_less(operands[1], operands[0]);
}

static const Expr *greater_equal(const Expr *const *operands)
{
    return expr_less_equal(operands[1], operands[0]);
}

static const Expr *not_equal(const Expr *const *operands)
{
    return expr_not(expr_equal(operands[0], operands[1]));
}

static const Expr *least(const Expr *const *operands)
{
    return expr_binary(operands[0]->type == DTYPE_BOOL ? EXPR_AND : EXPR_MIN, operands[0], operands[1]);
}

static const Expr *greatest(const Expr *const *operands)
{
    return expr_binary(operands[0]->type == DTYPE_BOOL ? EXPR_OR : EXPR_MAX, operands[0], operands[1]);
}

static const Expr *clamp(const Expr *const *operands)
{
    return expr_min(expr_max(operands[0], operands[1]), operands[2]);
}

static const Expr *sigmoid(const Expr *const *operands)
{
    const Expr *x = operands[0], *one = expr_real(x->pool, x->type, 1);
    return expr_div(one, expr_add(one, expr_unary(EXPR_EXP, expr_unary(EXPR_NEG, x))));
}

static const Function functions[] = {
    {"+", 2, TAKES_NUMBERS, .kind = EXPR_ADD},
    {"-", 2, TAKES_NUMBERS, .kind = EXPR_SUB},
    {"*", 2, TAKES_NUMBERS, .kind = EXPR_MUL},
    {"/", 2, TAKES_NUMBERS, .kind = EXPR_DIV},
    {"%", 2, TAKES_NUMBERS, .kind = EXPR_MOD},
    {"-", 1, TAKES_NUMBERS, .kind = EXPR_NEG},
    {"<", 2, TAKES_NUMBERS, .compares = true, .kind = EXPR_LESS},
    {"<=", 2, TAKES_NUMBERS, .compares = true, .kind = EXPR_LESS_EQUAL},
    {">", 2, TAKES_NUMBERS, .compares = true, .expand = greater},
    {">=", 2, TAKES_NUMBERS, .compares = true, .expand = greater_equal},
    {"==", 2, TAKES_ANY, .compares = true, .kind = EXPR_EQUAL},
    {"!=", 2, TAKES_ANY, .compares = true, .expand = not_equal},
    {"&&", 2, TAKES_BOOLS, .kind = EXPR_AND},
    {"||", 2, TAKES_BOOLS, .kind = EXPR_OR},
    {"!", 1, TAKES_BOOLS, .kind = EXPR_NOT},
    {"abs", 1, TAKES_NUMBERS, .kind = EXPR_ABS},
    {"min", 2, TAKES_ANY, .expand = least},
    {"max", 2, TAKES_ANY, .expand = greatest},
    {"clamp", 3, TAKES_NUMBERS, .expand = clamp},
    {"floor", 1, TAKES_NUMBERS, .rounds = true, .kind = EXPR_FLOOR},
    {"ceil", 1, TAKES_NUMBERS, .rounds = true, .kind = EXPR_CEIL},
    {"round", 1, TAKES_NUMBERS, .rounds = true, .kind = EXPR_ROUND},
    {"sqrt", 1, TAKES_FLOATS, .kind = EXPR_SQRT},
    {"exp", 1, TAKES_FLOATS, .kind = EXPR_EXP},
    {"log", 1, TAKES_FLOATS, .kind = EXPR_LOG},
    {"pow", 2, TAKES_FLOATS, .kind = EXPR_POW},
    {"tanh", 1, TAKES_FLOATS, .kind = EXPR_TANH},
    {"erf", 1, TAKES_FLOATS, .kind = EXPR_ERF},
    {"sigmoid", 1, TAKES_FLOATS, .expand = sigmoid},
    {"sin", 1, TAKES_FLOATS, .kind = EXPR_SIN},
    {"cos", 1, TAKES_FLOATS, .kind = EXPR_COS},
};

static const Reduction reductions[] = {
    {"sum", TAKES_NUMBERS, EXPR_ADD, false}, {"prod", TAKES_NUMBERS, EXPR_MUL, false},
    {"max", TAKES_ANY, EXPR_MAX, false},     {"min", TAKES_ANY, EXPR_MIN, false},
    {"argmax", TAKES_ANY, EXPR_MAX, true},   {"argmin", TAKES_ANY, EXPR_MIN, true},
};

const Function *function_find(const char *name, int operand_count)
{
    const Function *found = NULL;
    for (int i = 0; i < COUNT_OF(functions); i++) {
        if (strcmp(functions[i].name, name) == 0 && (!found || functions[i].operand_count == operand_count))
            found = &functions[i];
    }
    return found;
}

const Expr *function_apply(const Function *function, const Expr *const *operands)
{
    if (function->rounds && !dtype_is_float(operands[0]->type))
        return operands[0];
    if (function->expand)
        return function->expand(operands);
    return function->operand_count == 1 ? expr_unary(function->kind, operands[0])
                                        : expr_binary(function->kind, operands[0], operands[1]);
}

const Reduction *reduction_find(const char *name)
{
    for (int i = 0; i < COUNT_OF(reductions); i++) {
        if (strcmp(reductions[i].name, name) == 0)
            return &reductions[i];
    }
    return NULL;
}
