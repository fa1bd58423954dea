/* Reductions over some axes. */
#include "compiler/onnx/operator.h"
#include "compiler/onnx/support/formula.h"
#include "compiler/onnx/support/reduction.h"

#define REDUCE_ATTRIBUTES "axes:ints keepdims:int noop_with_empty_axes:int"
#define SEARCH_ATTRIBUTES "axis:int keepdims:int select_last_index:int"

/* A Reduce operator's result, declared, with the element that it is to combine. */
typedef struct {
    Reduction reduction;
    Reducer reducer;
    const Expr *element;
} Result;

static Status declare_result(Node *node, Result *out_result)
{
    Stage *input = node->inputs[0];
    Reduction reduction = {.shape = shape_of(input), .keeps_axes = node_integer(node, "keepdims", 1)};
    TRY(evaluate_axes(node, 1, input->rank, &reduction.axes));
    if (reduction.axes.count == 0 && !node_integer(node, "noop_with_empty_axes", 0))
        reduction.axes = axes_between(0, input->rank);
    Reducer reducer = reduction_declare(node, &reduction, NULL, node->type);
    *out_result = (Result){reduction, reducer, read_at(input, reducer.position)};
    return OK;
}

static const Expr *magnitude(const Expr *x)
{
    return expr_unary(EXPR_ABS, x);
}

/* Bools are ordered as the numbers 0 and 1. */
static const Expr *as_number(const Expr *x)
{
    return x->type == DTYPE_BOOL ? expr_cast(DTYPE_U8, x) : x;
}

/* Roots and logarithms of integers are taken in f64. */
static const Expr *as_float(const Expr *x)
{
    return dtype_is_float(x->type) ? x : expr_cast(DTYPE_F64, x);
}

static const Expr *float_square(const Expr *x)
{
    return formula_square(as_float(x));
}

/* Combines the row's function of each element by the row's kind. */
static Status import_reduce(Node *node)
{
    Result result;
    TRY(declare_result(node, &result));
    const Expr *term = node->row->function(result.element);
    node_define(node, result.reducer.stage, reduce_over(node->row->kind, term, result.reducer.vars));
    return OK;
}

/* Sums the row's function of each element, and applies the row's kind to the sum. */
static Status import_function_of_sum(Node *node)
{
    Result result;
    TRY(declare_result(node, &result));
    const Expr *sum = reduce_over(EXPR_ADD, node->row->function(result.element), result.reducer.vars);
    node_define(node, result.reducer.stage, expr_unary(node->row->kind, sum));
    return OK;
}

static Status import_mean(Node *node)
{
    Result result;
    TRY(declare_result(node, &result));
    node_define(node, result.reducer.stage,
                reduction_mean(&result.reduction, &result.reducer, result.element));
    return OK;
}

/* The largest element is taken out first, so that no exponential overflows. */
static Status import_log_sum_exp(Node *node)
{
    Result result;
    TRY(declare_result(node, &result));
    Stage *largest = reduction_stage(node, &result.reduction, "max", EXPR_MAX, node->inputs[0]);
    const Expr *top = as_float(read_at(largest, axes_of(result.reducer.stage)));
    const Expr *shift = expr_select(formula_is_infinite(top), number_like(top, 0), top);
    const Expr *term = expr_unary(EXPR_EXP, expr_sub(as_float(result.element), shift));
    const Expr *sum = reduce_over(EXPR_ADD, term, result.reducer.vars);
    node_define(node, result.reducer.stage, expr_add(expr_unary(EXPR_LOG, sum), shift));
    return OK;
}

/* Finds the extreme, then the first or last place that holds it. NaN counts as the extreme. */
static Status import_search(Node *node)
{
    Stage *input = node->inputs[0];
    int axis = 0;
    TRY(resolve_axis(node_integer(node, "axis", 0), input->rank, &axis));
    if (node_is(node, input->shape[axis], 0))
        return node_invalid("axis %d is empty, so it has no extreme", axis);
    Reduction reduction = {shape_of(input), axes_between(axis, axis + 1), node_integer(node, "keepdims", 1)};
    Stage *extreme = reduction_stage(node, &reduction, "extreme", node->row->kind, input);
    Reducer reducer = reduction_declare(node, &reduction, NULL, DTYPE_I64);
    const Expr *element = read_at(input, reducer.position);
    stage_mark_searched(element);
    const Expr *is_extreme =
        expr_or(expr_equal(element, read_at(extreme, axes_of(reducer.stage))), formula_is_nan(element));
    bool wants_last = node_integer(node, "select_last_index", 0);
    const Expr *elsewhere = wants_last ? expr_index(node->pool, 0) : input->shape[axis];
    const Expr *place = expr_select(is_extreme, reducer.vars.at[0], elsewhere);
    node_define(node, reducer.stage, reduce_over(wants_last ? EXPR_MAX : EXPR_MIN, place, reducer.vars));
    return OK;
}

const Operator reduce_operators[] = {
    {"ReduceSum", "N|i", import_reduce, REDUCE_ATTRIBUTES, .function = as_number, .kind = EXPR_ADD},
    {"ReduceProd", "N|i", import_reduce, REDUCE_ATTRIBUTES, .function = as_number, .kind = EXPR_MUL},
    {"ReduceMax", "A|i", import_reduce, REDUCE_ATTRIBUTES, .function = as_number, .kind = EXPR_MAX},
    {"ReduceMin", "A|i", import_reduce, REDUCE_ATTRIBUTES, .function = as_number, .kind = EXPR_MIN},
    {"ReduceL1", "N|i", import_reduce, REDUCE_ATTRIBUTES, .function = magnitude, .kind = EXPR_ADD},
    {"ReduceSumSquare", "N|i", import_reduce, REDUCE_ATTRIBUTES, .function = formula_square,
     .kind = EXPR_ADD},
    {"ReduceL2", "N|i", import_function_of_sum, REDUCE_ATTRIBUTES, .function = float_square,
     .kind = EXPR_SQRT},
    {"ReduceLogSum", "N|i", import_function_of_sum, REDUCE_ATTRIBUTES, .function = as_float,
     .kind = EXPR_LOG},
    {"ReduceMean", "N|i", import_mean, .attributes = REDUCE_ATTRIBUTES},
    {"ReduceLogSumExp", "N|i", import_log_sum_exp, .attributes = REDUCE_ATTRIBUTES},
    {"ArgMax", "N", import_search, SEARCH_ATTRIBUTES, .kind = EXPR_MAX},
    {"ArgMin", "N", import_search, SEARCH_ATTRIBUTES, .kind = EXPR_MIN},
    {0},
};
