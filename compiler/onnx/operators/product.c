/* Matrix products. Each is one sum over a product of two loads. */
#include "compiler/onnx/support/broadcast.h"
#include "compiler/onnx/support/formula.h"

static Status cannot_multiply(const Node *node)
{
    return node_invalid("cannot multiply matrices of shapes %s and %s",
                        tuple_text(node->arena, shape_of(node->inputs[0])),
                        tuple_text(node->arena, shape_of(node->inputs[1])));
}

/* The sizes before a matrix's last two. */
static Tuple batch_of(const Stage *matrices)
{
    return tuple_part(shape_of(matrices), 0, matrices->rank > 2 ? matrices->rank - 2 : 0);
}

/* A vector stands for one row on the left or one column on the right, and the result lacks that axis. */
static Status import_matmul(Node *node)
{
    Stage *left = node->inputs[0], *right = node->inputs[1];
    bool has_rows = left->rank > 1, has_columns = right->rank > 1;
    if (left->rank == 0 || right->rank == 0)
        return cannot_multiply(node);
    const Expr *depth = right->shape[right->rank - 1 - has_columns];
    if (!node_equal(node, left->shape[left->rank - 1], depth))
        return cannot_multiply(node);
    Tuple batch = batch_of(left);
    TRY(broadcast_shapes(node, &batch, batch_of(right)));
    Tuple shape = batch;
    if (has_rows)
        tuple_push(&shape, left->shape[left->rank - 2]);
    if (has_columns)
        tuple_push(&shape, right->shape[right->rank - 1]);

    Stage *result = node_output(node, 0, node->type, shape);
    Tuple axes = axes_of(result), vars = node_reduction_vars(node, TUPLE(depth));
    Tuple row = tuple_part(axes, batch.count, batch.count + has_rows);
    Tuple column = tuple_from(axes, batch.count + has_rows);
    Tuple in_left = tuple_join(broadcast_position(node, batch_of(left), batch, axes), tuple_join(row, vars));
    Tuple in_right =
        tuple_join(broadcast_position(node, batch_of(right), batch, axes), tuple_join(vars, column));
    node_define(node, result,
                reduce_over(EXPR_ADD, expr_mul(read_at(left, in_left), read_at(right, in_right)), vars));
    return OK;
}

static Tuple swapped_if(bool swaps, Tuple pair)
{
    return swaps ? TUPLE(pair.at[1], pair.at[0]) : pair;
}

static const Expr *scaled(const Expr *value, double factor)
{
    return factor == 1 ? value : expr_mul(value, number_like(value, factor));
}

static Status import_gemm(Node *node)
{
    Stage *left = node->inputs[0], *right = node->inputs[1], *addend = node->inputs[2];
    bool turns_left = node_integer(node, "transA", 0), turns_right = node_integer(node, "transB", 0);
    double alpha = node_real(node, "alpha", 1), beta = node_real(node, "beta", 1);
    if (!dtype_is_float(node->type) && (alpha != 1 || beta != 1))
        return node_lacks("alpha and beta for integers");
    if (left->rank != 2 || right->rank != 2 ||
        !node_equal(node, left->shape[!turns_left], right->shape[turns_right]))
        return cannot_multiply(node);
    Tuple shape = TUPLE(left->shape[turns_left], right->shape[!turns_right]);
    if (addend)
        TRY(broadcast_check(node, addend, shape));

    Stage *result = node_output(node, 0, node->type, shape);
    Tuple vars = node_reduction_vars(node, TUPLE(right->shape[turns_right]));
    const Expr *product =
        expr_mul(read_at(left, swapped_if(turns_left, TUPLE(result->axes[0], vars.at[0]))),
                 read_at(right, swapped_if(turns_right, TUPLE(vars.at[0], result->axes[1]))));
    const Expr *value = scaled(reduce_over(EXPR_ADD, product, vars), alpha);
    if (addend && beta != 0)
        value = expr_add(value, scaled(broadcast_read(node, addend, result), beta));
    node_define(node, result, value);
    return OK;
}

const Operator product_operators[] = {
    {"MatMul", "NN", .import = import_matmul},
    {"Gemm", "NN|N", import_gemm, .attributes = "alpha:float beta:float transA:int transB:int broadcast:int"},
    {0},
};
