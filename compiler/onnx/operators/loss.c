/* Losses for classifiers. Scores have the axes batch, class and any others; labels lack the class. */
#include "compiler/onnx/operator.h"
#include "compiler/onnx/support/compose.h"
#include "compiler/onnx/support/formula.h"

#define LOSS_ATTRIBUTES "ignore_index:int reduction:none|sum|mean"

static Status check_operands(const Node *node)
{
    const Stage *scores = node->inputs[0];
    TRY(node_expect_least_rank(scores, 2));
    TRY(node_expect_shape(node, node->inputs[1], tuple_without(shape_of(scores), 1)));
    return node->inputs[2] ? node_expect_shape(node, node->inputs[2], TUPLE(scores->shape[1])) : OK;
}

/* One sample's loss, and its weight in a mean. */
typedef struct {
    const Expr *loss, *weight;
} Sample;

static Sample read_sample(const Node *node, Tuple position)
{
    Stage *scores = node->inputs[0], *weights = node->inputs[2];
    const Expr *label = expr_cast(DTYPE_I64, read_at(node->inputs[1], position));
    const Expr *class = expr_checked(label, scores->shape[1], false);
    const Expr *score = read_at(scores, tuple_inserting(position, 1, class));
    const Expr *weight = weights ? read_at(weights, TUPLE(class)) : number_like(score, 1);
    Sample sample = {expr_mul(expr_unary(EXPR_NEG, score), weight), weight};
    if (!node_attribute(node, "ignore_index"))
        return sample;
    const Expr *is_ignored = expr_equal(label, expr_index(node->pool, node_integer(node, "ignore_index", 0)));
    const Expr *zero = number_like(score, 0);
    return (Sample){expr_select(is_ignored, zero, sample.loss), expr_select(is_ignored, zero, sample.weight)};
}

static Stage *add_total_weight(Node *node)
{
    Tuple vars = node_reduction_vars(node, shape_of(node->inputs[1]));
    return compose_scalar(node, "weight", dtype_widened(node->type),
                          reduce_over(EXPR_ADD, read_sample(node, vars).weight, vars));
}

static Status import_likelihood_loss(Node *node)
{
    TRY(check_operands(node));
    Tuple samples = shape_of(node->inputs[1]);
    if (node_says(node, "reduction", "none")) {
        Stage *result = node_output(node, 0, node->type, samples);
        node_define(node, result, read_sample(node, axes_of(result)).loss);
        return OK;
    }
    Tuple vars = node_reduction_vars(node, samples);
    const Expr *loss = reduce_over(EXPR_ADD, read_sample(node, vars).loss, vars);
    if (!node_says(node, "reduction", "sum"))
        loss = expr_div(loss, read_at(add_total_weight(node), (Tuple){0}));
    compose_scalar(node, NULL, node->type, loss);
    return OK;
}

static Status import_cross_entropy_loss(Node *node)
{
    TRY(check_operands(node));
    TRY(compose(node, &node->inputs[0], OPERANDS(node->inputs[0]), "1 = LogSoftmax axis=1"));
    return import_likelihood_loss(node);
}

const Operator loss_operators[] = {
    {"NegativeLogLikelihoodLoss", "Fi|F", import_likelihood_loss, .attributes = LOSS_ATTRIBUTES},
    {"SoftmaxCrossEntropyLoss", "Fi|F", import_cross_entropy_loss, LOSS_ATTRIBUTES, .extra_outputs = 1},
    {0},
};
