/* Comparisons, logic and choice. */
#include "compiler/onnx/support/broadcast.h"
#include "compiler/onnx/support/formula.h"

static const Expr *reversed(const Node *node, const Expr *const *x)
{
    return expr_binary(node->row->kind, x[1], x[0]);
}

static const Expr *differs(const Node *node, const Expr *const *x)
{
    (void)node;
    return expr_not(expr_equal(x[0], x[1]));
}

static const Expr *is_infinite(const Node *node, const Expr *const *x)
{
    const Expr *negative = expr_bool(node->pool, node_integer(node, "detect_negative", 1) != 0);
    const Expr *positive = expr_bool(node->pool, node_integer(node, "detect_positive", 1) != 0);
    return expr_and(formula_is_infinite(x[0]), expr_select(formula_is_negative(x[0]), negative, positive));
}

static const Expr *where(const Node *node, const Expr *const *x)
{
    (void)node;
    return expr_select(x[0], x[1], x[2]);
}

const Operator logic_operators[] = {
    {"Equal", "AA", import_test, OLD_BROADCAST, .formula = formula_fold, .kind = EXPR_EQUAL},
    {"Less", "NN", import_test, OLD_BROADCAST, .formula = formula_fold, .kind = EXPR_LESS},
    {"LessOrEqual", "NN", import_test, .formula = formula_fold, .kind = EXPR_LESS_EQUAL},
    {"Greater", "NN", import_test, OLD_BROADCAST, .formula = reversed, .kind = EXPR_LESS},
    {"GreaterOrEqual", "NN", import_test, .formula = reversed, .kind = EXPR_LESS_EQUAL},
    {"And", "BB", import_test, OLD_BROADCAST, .formula = formula_fold, .kind = EXPR_AND},
    {"Or", "BB", import_test, OLD_BROADCAST, .formula = formula_fold, .kind = EXPR_OR},
    {"Xor", "BB", import_test, OLD_BROADCAST, .formula = differs},
    {"Not", "B", import_test, .function = expr_not},
    {"IsNaN", "F", import_test, .function = formula_is_nan},
    {"IsInf", "F", import_test, "detect_negative:int detect_positive:int", .formula = is_infinite},
    {"Where", "bAA", import_map, .formula = where},
    {0},
};
