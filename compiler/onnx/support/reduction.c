#include "compiler/onnx/support/reduction.h"

#include "compiler/onnx/support/formula.h"

/* `tuple` less the reduced axes, or with `filler` for each if they are kept. */
static Tuple collapse(ExprPool *pool, const Reduction *reduction, Tuple tuple, int64_t filler)
{
    Tuple result = {0};
    for (int axis = 0; axis < tuple.count; axis++) {
        if (!reduction->axes.has[axis])
            tuple_push(&result, tuple.at[axis]);
        else if (reduction->keeps_axes)
            tuple_push(&result, expr_index(pool, filler));
    }
    return result;
}

static Tuple reduced_extents(const Reduction *reduction)
{
    Tuple extents = {0};
    for (int axis = 0; axis < reduction->shape.count; axis++)
        if (reduction->axes.has[axis])
            tuple_push(&extents, reduction->shape.at[axis]);
    return extents;
}

Tuple reduction_shape(const Node *node, const Reduction *reduction)
{
    return collapse(node->pool, reduction, reduction->shape, 1);
}

Reducer reduction_declare(Node *node, const Reduction *reduction, const char *role, DType type)
{
    Reducer reducer = {
        .stage = node_helper(node, role, type, reduction_shape(node, reduction)),
        .vars = node_reduction_vars(node, reduced_extents(reduction)),
    };
    int vars_used = 0;
    for (int axis = 0; axis < reduction->shape.count; axis++) {
        if (reduction->axes.has[axis])
            tuple_push(&reducer.position, reducer.vars.at[vars_used++]);
        else
            tuple_push(&reducer.position,
                       reducer.stage->axes[reduction->keeps_axes ? axis : axis - vars_used]);
    }
    return reducer;
}

Stage *reduction_stage(Node *node, const Reduction *reduction, const char *role, ExprKind combiner,
                       Stage *operand)
{
    Reducer reducer = reduction_declare(node, reduction, role, dtype_widened(operand->type));
    return node_define(node, reducer.stage,
                       reduce_over(combiner, read_at(operand, reducer.position), reducer.vars));
}

const Expr *reduction_mean(const Reduction *reduction, const Reducer *reducer, const Expr *term)
{
    /* Narrow integers would overflow, in the sum and in the count alike. */
    if (dtype_kind(term->type) != NUMBER_FLOAT)
        term = expr_cast(dtype_kind(term->type) == NUMBER_SIGNED ? DTYPE_I64 : DTYPE_U64, term);
    const Expr *count = expr_cast(term->type, tuple_product(term->pool, reduced_extents(reduction)));
    return formula_divide(reduce_over(EXPR_ADD, term, reducer->vars), count);
}

const Expr *reduction_read(const Reduction *reduction, Stage *reduced, Tuple position)
{
    return read_at(reduced, collapse(reduced->pool, reduction, position, 0));
}
