/* Softmax, and normalising by a mean and a variance. Helper stages leave out the axes that they reduce. */
#include "compiler/onnx/broadcast.h"
#include "compiler/onnx/formula.h"
#include "compiler/onnx/reduction.h"

enum { CHANNEL_AXIS = 1 };

/* The stages that Softmax and LogSoftmax share. */
typedef struct {
    Reduction rows;
    Stage *largest, *exponentials, *total;
} Exponentials;

static const Expr *less_largest(const Node *node, const Exponentials *parts, Tuple position)
{
    return expr_sub(read_at(node->inputs[0], position),
                    reduction_read(&parts->rows, parts->largest, position));
}

static Status add_exponentials(Node *node, Exponentials *out_parts)
{
    Stage *input = node->inputs[0];
    bool flattens = node->opset < 13; /* every axis from `axis` on then counts as one */
    int axis = 0;
    TRY(resolve_axis(node_integer(node, "axis", flattens ? 1 : -1), input->rank, &axis));
    Exponentials parts = {
        .rows = {shape_of(input), .axes = axes_between(axis, flattens ? input->rank : axis + 1)}};
    parts.largest = reduction_stage(node, &parts.rows, "max", EXPR_MAX, input);
    parts.exponentials = node_helper(node, "exp", dtype_widened(node->type), shape_of(input));
    node_define(node, parts.exponentials,
                expr_unary(EXPR_EXP, less_largest(node, &parts, axes_of(parts.exponentials))));
    parts.total = reduction_stage(node, &parts.rows, "sum", EXPR_ADD, parts.exponentials);
    *out_parts = parts;
    return OK;
}

static Status import_softmax(Node *node)
{
    Exponentials parts;
    TRY(add_exponentials(node, &parts));
    Stage *result = node_output(node, 0, node->type, parts.rows.shape);
    const Expr *total = reduction_read(&parts.rows, parts.total, axes_of(result));
    node_define(node, result, expr_div(read_at(parts.exponentials, axes_of(result)), total));
    return OK;
}

static Status import_log_softmax(Node *node)
{
    Exponentials parts;
    TRY(add_exponentials(node, &parts));
    Stage *logarithm = node_helper(node, "log", parts.total->type, shape_of(parts.total));
    node_define(node, logarithm, expr_unary(EXPR_LOG, read_at(parts.total, axes_of(logarithm))));
    Stage *result = node_output(node, 0, node->type, parts.rows.shape);
    const Expr *shifted = less_largest(node, &parts, axes_of(result));
    node_define(node, result, expr_sub(shifted, reduction_read(&parts.rows, logarithm, axes_of(result))));
    return OK;
}

typedef struct {
    Reduction rows;
    Stage *mean;   /* NULL if the values are not centred */
    Stage *factor; /* 1 / sqrt(variance + epsilon) */
} Moments;

static const Expr *deviation(const Node *node, const Expr *variance)
{
    return expr_unary(EXPR_SQRT,
                      expr_add(variance, number_like(variance, node_real(node, "epsilon", 1e-5F))));
}

static const Expr *centred(const Node *node, const Moments *moments, Tuple position)
{
    const Expr *element = read_at(node->inputs[0], position);
    return moments->mean ? expr_sub(element, reduction_read(&moments->rows, moments->mean, position))
                         : element;
}

static const Expr *standardized(const Node *node, const Moments *moments, Tuple position)
{
    return expr_mul(centred(node, moments, position),
                    reduction_read(&moments->rows, moments->factor, position));
}

/* Over the axes from `first_axis` on. The variance is that of the centred values, since a difference of
 * squares would cancel. */
static Moments add_moments(Node *node, int first_axis, bool centres)
{
    Stage *input = node->inputs[0];
    DType type = dtype_widened(input->type);
    Moments moments = {.rows = {shape_of(input), .axes = axes_between(first_axis, input->rank)}};
    if (centres) {
        Reducer mean = reduction_declare(node, &moments.rows, "mean", type);
        moments.mean = node_define(node, mean.stage,
                                   reduction_mean(&moments.rows, &mean, read_at(input, mean.position)));
    }
    Reducer variance = reduction_declare(node, &moments.rows, "variance", type);
    const Expr *square = formula_square(centred(node, &moments, variance.position));
    node_define(node, variance.stage, reduction_mean(&moments.rows, &variance, square));
    moments.factor = node_helper(node, "factor", type, shape_of(variance.stage));
    node_define(node, moments.factor,
                formula_reciprocal(deviation(node, read_at(variance.stage, axes_of(moments.factor)))));
    return moments;
}

static void output_moment(Node *node, int position, Reduction rows, Stage *moment)
{
    if (!moment || !node_wants(node, position))
        return;
    rows.keeps_axes = true;
    Stage *result = node_output(node, position, DTYPE_F32, reduction_shape(node, &rows));
    node_define(node, result, read_at(moment, tuple_part(axes_of(result), 0, moment->rank)));
}

static Status normalize_rows(Node *node, bool centres)
{
    Stage *input = node->inputs[0], *scale = node->inputs[1], *bias = centres ? node->inputs[2] : NULL;
    int axis = 0;
    TRY(resolve_axis(node_integer(node, "axis", -1), input->rank, &axis));
    TRY(broadcast_check(node, scale, shape_of(input)));
    if (bias)
        TRY(broadcast_check(node, bias, shape_of(input)));
    Moments moments = add_moments(node, axis, centres);
    Stage *result = node_output(node, 0, scale->type, shape_of(input));
    const Expr *value = expr_cast(dtype_widened(scale->type), standardized(node, &moments, axes_of(result)));
    value = expr_mul(value, broadcast_read(node, scale, result));
    node_define(node, result, bias ? expr_add(value, broadcast_read(node, bias, result)) : value);
    if (centres) {
        output_moment(node, 1, moments.rows, moments.mean);
        output_moment(node, 2, moments.rows, moments.factor);
    }
    return OK;
}

static Status import_layer_normalization(Node *node)
{
    return normalize_rows(node, true);
}

static Status import_rms_normalization(Node *node)
{
    return normalize_rows(node, false);
}

/* Checks that every operand but the first has one element for each channel. */
static Status check_per_channel(const Node *node)
{
    const Stage *input = node->inputs[0];
    if (input->rank <= CHANNEL_AXIS)
        return node_invalid("input \"%s\": expected a batch and channels, got the shape %s", input->name,
                            tuple_text(node->arena, shape_of(input)));
    for (int i = 1; i < node->input_count; i++)
        TRY(node_expect_shape(node, node->inputs[i], TUPLE(input->shape[CHANNEL_AXIS])));
    return OK;
}

static const Expr *read_channel(const Node *node, Stage *operand, const Expr *channel)
{
    return expr_cast(dtype_widened(node->type), read_at(operand, TUPLE(channel)));
}

static const Expr *scale_and_shift(const Node *node, const Expr *value, Stage *scale, Stage *shift,
                                   const Expr *channel)
{
    return expr_add(expr_mul(value, read_channel(node, scale, channel)), read_channel(node, shift, channel));
}

static Status import_instance_normalization(Node *node)
{
    TRY(check_per_channel(node));
    Moments moments = add_moments(node, CHANNEL_AXIS + 1, true);
    Stage *result = node_output(node, 0, node->type, moments.rows.shape);
    const Expr *value = standardized(node, &moments, axes_of(result));
    node_define(node, result,
                scale_and_shift(node, value, node->inputs[1], node->inputs[2], result->axes[CHANNEL_AXIS]));
    return OK;
}

/* The scale and shift usually depend on weights alone, and are then computed once. */
static Status import_batch_normalization(Node *node)
{
    TRY(check_per_channel(node));
    Stage *input = node->inputs[0], *weight = node->inputs[1], *bias = node->inputs[2];
    Stage *mean = node->inputs[3], *variance = node->inputs[4];
    Tuple channels = TUPLE(input->shape[CHANNEL_AXIS]);

    Stage *scale = node_helper(node, "scale", dtype_widened(node->type), channels);
    const Expr *spread = deviation(node, read_channel(node, variance, scale->axes[0]));
    node_define(node, scale, expr_div(read_channel(node, weight, scale->axes[0]), spread));

    Stage *shift = node_helper(node, "shift", scale->type, channels);
    const Expr *offset = expr_mul(read_channel(node, mean, shift->axes[0]), read_at(scale, axes_of(shift)));
    node_define(node, shift, expr_sub(read_channel(node, bias, shift->axes[0]), offset));

    Stage *result = node_output(node, 0, node->type, shape_of(input));
    const Expr *value = read_at(input, axes_of(result));
    node_define(node, result, scale_and_shift(node, value, scale, shift, result->axes[CHANNEL_AXIS]));
    return OK;
}

const Operator normalization_operators[] = {
    {"Softmax", "F", import_softmax, .attributes = "axis:int"},
    {"LogSoftmax", "F", import_log_softmax, .attributes = "axis:int"},
    {"LayerNormalization", "FF|F", import_layer_normalization, "axis:int epsilon:float stash_type:1",
     .extra_outputs = 2},
    {"RMSNormalization", "Ff", import_rms_normalization, .attributes = "axis:int epsilon:float stash_type:1"},
    {"InstanceNormalization", "FFF", import_instance_normalization, .attributes = "epsilon:float"},
    {"BatchNormalization", "Fffff", import_batch_normalization,
     .attributes = "epsilon:float momentum:float is_test:int spatial:1 training_mode:0"},
    {0},
};
