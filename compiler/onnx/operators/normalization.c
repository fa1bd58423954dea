/* Normalising by a mean and a variance, or by a norm. Helper stages leave out the axes that they reduce. */
#include <inttypes.h>
#include <string.h>

#include "compiler/onnx/learning.h"
#include "compiler/onnx/support/broadcast.h"
#include "compiler/onnx/support/compose.h"
#include "compiler/onnx/support/formula.h"
#include "compiler/onnx/support/reduction.h"

enum { CHANNEL_AXIS = 1 };

typedef struct {
    Reduction rows;
    Stage *mean; /* NULL if the values are not centred */
    Stage *variance;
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

static Stage *define_moment(Node *node, const Reduction *rows, const Reducer *reducer, const Expr *term)
{
    Stage *moment = node_define(node, reducer->stage, reduction_mean(rows, reducer, term));
    bool is_of_batch = strcmp(node->proto->op_type, "BatchNormalization") == 0;
    return is_of_batch ? node_whole_batch_mean(node, moment) : moment;
}

/* Of the first operand. The variance is that of the centred values, since a difference of
 * squares would cancel. */
static Moments add_moments(Node *node, Axes axes, bool centres)
{
    Stage *input = node->inputs[0];
    DType type = dtype_widened(input->type);
    Moments moments = {.rows = {shape_of(input), .axes = axes}};
    if (centres) {
        Reducer mean = reduction_declare(node, &moments.rows, "mean", type);
        moments.mean = define_moment(node, &moments.rows, &mean, read_at(input, mean.position));
    }
    Reducer variance = reduction_declare(node, &moments.rows, "variance", type);
    const Expr *square = formula_square(centred(node, &moments, variance.position));
    moments.variance = define_moment(node, &moments.rows, &variance, square);
    moments.factor = node_helper(node, "factor", type, shape_of(variance.stage));
    node_define(node, moments.factor,
                formula_reciprocal(deviation(node, read_at(moments.variance, axes_of(moments.factor)))));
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
    Moments moments = add_moments(node, axes_between(axis, input->rank), centres);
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

/* Checks that every operand but the first has that shape. */
static Status check_parameters(const Node *node, Tuple shape)
{
    for (int i = 1; i < node->input_count; i++)
        TRY(node_expect_shape(node, node->inputs[i], shape));
    return OK;
}

static const Expr *read_channel(const Node *node, Stage *operand, Tuple channel)
{
    return expr_cast(dtype_widened(node->type), read_at(operand, channel));
}

static const Expr *scale_and_shift(const Node *node, const Expr *value, Stage *scale, Stage *shift,
                                   Tuple channel)
{
    return expr_add(expr_mul(value, read_channel(node, scale, channel)), read_channel(node, shift, channel));
}

static Status import_instance_normalization(Node *node)
{
    const Stage *input = node->inputs[0];
    TRY(node_expect_least_rank(input, 2));
    TRY(check_parameters(node, TUPLE(input->shape[CHANNEL_AXIS])));
    Moments moments = add_moments(node, axes_between(CHANNEL_AXIS + 1, input->rank), true);
    Stage *result = node_output(node, 0, node->type, moments.rows.shape);
    const Expr *value = standardized(node, &moments, axes_of(result));
    node_define(
        node, result,
        scale_and_shift(node, value, node->inputs[1], node->inputs[2], TUPLE(result->axes[CHANNEL_AXIS])));
    return OK;
}

/* Before opset 21, a scale and a bias are for a whole group. */
static Status import_group_normalization(Node *node)
{
    Stage *input = node->inputs[0];
    TRY(node_expect_least_rank(input, 2));
    TRY(check_rank(input->rank + 1));
    int64_t count = node_integer(node, "num_groups", 0);
    const Expr *channels = input->shape[CHANNEL_AXIS], *groups = expr_index(node->pool, count);
    if (count < 1 || count > INT32_MAX || !node_is(node, expr_mod(channels, groups), 0))
        return node_invalid("num_groups: expected a divisor of %" PRId64, graph_value(channels));
    bool is_per_group = node->opset < 21;
    TRY(check_parameters(node, TUPLE(is_per_group ? groups : channels)));
    const Expr *width = expr_div(channels, groups);
    Tuple grouped = tuple_inserting(tuple_with(shape_of(input), CHANNEL_AXIS, width), CHANNEL_AXIS, groups);
    TRY(compose_reshape(node, &node->inputs[0], input, "groups", grouped));
    Moments moments = add_moments(node, axes_between(CHANNEL_AXIS + 1, grouped.count), true);

    Stage *result = node_helper(node, "normalized", node->type, grouped);
    const Expr *group = result->axes[CHANNEL_AXIS];
    const Expr *channel =
        is_per_group ? group : expr_add(expr_mul(group, width), result->axes[CHANNEL_AXIS + 1]);
    const Expr *value = standardized(node, &moments, axes_of(result));
    node_define(node, result, scale_and_shift(node, value, node->inputs[1], node->inputs[2], TUPLE(channel)));
    return compose_reshape(node, NULL, result, "0", shape_of(input));
}

static void output_running(Node *node, int position, Stage *running, Stage *current)
{
    Substitute *statistic = node_statistic(node, running);
    if (!node_wants(node, position) && !statistic)
        return;
    Stage *result = node_wants(node, position)
                        ? node_output(node, position, running->type, shape_of(running))
                        : node_helper(node, "running", running->type, shape_of(running));
    if (statistic)
        statistic->updated = result;
    const Expr *old = read_at(running, axes_of(result)),
               *new = expr_cast(old->type, read_at(current, axes_of(result)));
    double momentum = node_real(node, "momentum", 0.9F);
    node_define(
        node, result,
        expr_add(expr_mul(old, number_like(old, momentum)), expr_mul(new, number_like(new, 1 - momentum))));
}

/* Puts the batch's own mean and variance in place of the running ones. */
static Status measure_batch(Node *node, int end_of_channels)
{
    int rank = node->inputs[0]->rank;
    Axes others = axes_between(end_of_channels, rank);
    TRY(axes_add(&others, 0, rank));
    Moments moments = add_moments(node, others, true);
    output_running(node, 1, node->inputs[3], moments.mean);
    output_running(node, 2, node->inputs[4], moments.variance);
    node->inputs[3] = moments.mean;
    node->inputs[4] = moments.variance;
    return OK;
}

static void keep_running(Node *node)
{
    for (int position = 1; position <= 2; position++)
        if (node_wants(node, position))
            node->outputs[position] = node->inputs[2 + position];
}

/* The scale and shift usually depend on weights alone, and are then computed once. */
static Status import_batch_normalization(Node *node)
{
    Stage *input = node->inputs[0], *weight = node->inputs[1], *bias = node->inputs[2];
    TRY(node_expect_least_rank(input, 2));
    int end = node_integer(node, "spatial", 1) ? CHANNEL_AXIS + 1 : input->rank;
    Tuple channels = tuple_part(shape_of(input), CHANNEL_AXIS, end);
    TRY(check_parameters(node, channels));
    bool wants_running = node_wants(node, 1) || node_wants(node, 2);
    bool is_training = node->opset < 14 ? wants_running : node_integer(node, "training_mode", 0) != 0;
    if (is_training && node_is_evaluating(node))
        keep_running(node);
    else if (is_training || node_statistic(node, node->inputs[3]))
        TRY(measure_batch(node, end));
    else if (wants_running)
        return node_invalid("the running mean and variance are outputs only with training_mode=1");
    Stage *mean = node->inputs[3], *variance = node->inputs[4];

    Stage *scale = node_helper(node, "scale", dtype_widened(node->type), channels);
    const Expr *spread = deviation(node, read_channel(node, variance, axes_of(scale)));
    node_define(node, scale, expr_div(read_channel(node, weight, axes_of(scale)), spread));

    Stage *shift = node_helper(node, "shift", scale->type, channels);
    const Expr *offset = expr_mul(read_channel(node, mean, axes_of(shift)), read_at(scale, axes_of(shift)));
    node_define(node, shift, expr_sub(read_channel(node, bias, axes_of(shift)), offset));

    Stage *result = node_output(node, 0, node->type, shape_of(input));
    const Expr *value = read_at(input, axes_of(result));
    node_define(node, result,
                scale_and_shift(node, value, scale, shift, tuple_part(axes_of(result), CHANNEL_AXIS, end)));
    return OK;
}

static Status import_mean_variance_normalization(Node *node)
{
    const Stage *input = node->inputs[0];
    Axes axes = {0};
    TRY(node_attribute_axes(node, input->rank, &axes));
    for (int axis = 0; !axes.is_given && axis < 4; axis++)
        TRY(axis == CHANNEL_AXIS ? OK : axes_add(&axes, axis, input->rank));
    Moments moments = add_moments(node, axes.count ? axes : axes_between(0, input->rank), true);
    Stage *result = node_output(node, 0, node->type, shape_of(input));
    const Expr *spread =
        expr_unary(EXPR_SQRT, reduction_read(&moments.rows, moments.variance, axes_of(result)));
    node_define(
        node, result,
        expr_div(centred(node, &moments, axes_of(result)), expr_add(spread, number_like(spread, 1e-9))));
    return OK;
}

static Status import_lp_normalization(Node *node)
{
    Stage *input = node->inputs[0], *norms = NULL;
    TRY(compose(node, &norms, OPERANDS(compose_widened(node, "wide", input)),
                "norms = ReduceL%" PRId64 " axes=%" PRId64, node_integer(node, "p", 2),
                node_integer(node, "axis", -1)));
    Stage *result = node_output(node, 0, node->type, shape_of(input));
    const Expr *norm = broadcast_read(node, norms, result), *zero = number_like(norm, 0);
    node_define(node, result,
                expr_select(expr_equal(norm, zero), zero, expr_div(read_at(input, axes_of(result)), norm)));
    return OK;
}

static Status import_response_normalization(Node *node)
{
    enum { MAX_SIZE = 1 << 16 };
    Stage *input = node->inputs[0];
    TRY(node_expect_least_rank(input, 2));
    int64_t size = node_integer(node, "size", 0);
    if (size < 1 || size > MAX_SIZE)
        return node_invalid("size: expected a number from 1 to %d", MAX_SIZE);
    Stage *result = node_output(node, 0, node->type, shape_of(input));
    Tuple vars = node_reduction_vars(node, TUPLE(expr_index(node->pool, size)));
    const Expr *channel = expr_add_by(expr_add(result->axes[CHANNEL_AXIS], vars.at[0]), -((size - 1) / 2));
    const Expr *square = formula_square(read_at(input, tuple_with(axes_of(result), CHANNEL_AXIS, channel)));
    const Expr *term =
        expr_select(expr_in_range(channel, input->shape[CHANNEL_AXIS]), square, number_like(square, 0));
    const Expr *energy = expr_mul(reduce_over(EXPR_ADD, term, vars),
                                  number_like(term, node_real(node, "alpha", 1e-4) / (double)size));
    const Expr *base = expr_add(energy, number_like(term, node_real(node, "bias", 1)));
    const Expr *divisor = expr_binary(EXPR_POW, base, number_like(term, node_real(node, "beta", 0.75)));
    node_define(node, result, expr_div(read_at(input, axes_of(result)), divisor));
    return OK;
}

const Operator normalization_operators[] = {
    {"LayerNormalization", "FF|F", import_layer_normalization, "axis:int epsilon:float stash_type:1",
     .extra_outputs = 2},
    {"RMSNormalization", "Ff", import_rms_normalization, .attributes = "axis:int epsilon:float stash_type:1"},
    {"InstanceNormalization", "FFF", import_instance_normalization, .attributes = "epsilon:float"},
    {"GroupNormalization", "FFF", import_group_normalization,
     .attributes = "epsilon:float num_groups:int stash_type:1"},
    {"BatchNormalization", "Fffff", import_batch_normalization,
     "epsilon:float momentum:float is_test:int spatial:int training_mode:int", .extra_outputs = 2},
    {"MeanVarianceNormalization", "F", import_mean_variance_normalization, .attributes = "axes:ints"},
    {"LpNormalization", "F", import_lp_normalization, .attributes = "axis:int p:1|2"},
    {"LRN", "F", import_response_normalization, .attributes = "size:int alpha:float beta:float bias:float"},
    {0},
};
