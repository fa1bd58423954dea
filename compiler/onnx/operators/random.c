/* Random numbers. Each is a hash of a seed and of its element's place, so that it is the same on every device
 * and under every schedule, and can be computed again wherever it is read. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/learning.h"
#include "compiler/onnx/model/elements.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/support/compose.h"
#include "compiler/onnx/support/formula.h"

#define UNIFORM_ATTRIBUTES "dtype:type seed:float low:float high:float"
#define NORMAL_ATTRIBUTES "dtype:type seed:float mean:float scale:float"

static const Expr *word(const Node *node, int64_t value)
{
    return expr_integer(node->pool, DTYPE_U64, value);
}

/* Nodes that have no seed differ by their names. Each turn of a loop draws afresh, and so does each step of
 * training. */
static const Expr *seed_of(const Node *node)
{
    const Onnx__Attribute *given = node_attribute(node, "seed");
    const char *text =
        given ? arena_format(node->arena, "%" PRId64 " %a", given->integer, given->real) : node_name(node);
    const Expr *seed = word(node, 0);
    for (; *text; text++)
        seed = formula_hash(expr_add(seed, word(node, *text)));
    FOR_EACH (counter, node->turn_counters)
        seed = formula_hash(expr_add(seed, expr_cast(DTYPE_U64, read_at(*counter, (Tuple){0}))));
    const Learning *learning = node_learning(node);
    return learning ? formula_hash(expr_add(seed, learning->key)) : seed;
}

/* In training an element goes by its place in the whole batch, however that is divided among devices. */
static const Expr *place_in_batch(const Node *node, const Stage *stage, const Expr *place)
{
    const Learning *learning = node_learning(node);
    if (!learning)
        return place;
    const Expr *row_length = expr_div(stage_count(stage, node->pool), learning->rows);
    return expr_add(place, expr_mul(learning->first_row, expr_cast(DTYPE_U64, row_length)));
}

/* The `draw`th of two numbers in [0, 1) for the element that `stage` is computing. */
static const Expr *uniform(const Node *node, const Stage *stage, DType type, int draw)
{
    const Expr *place = expr_index(node->pool, 0);
    for (int axis = 0; axis < stage->rank; axis++)
        place = expr_add(expr_mul(place, stage->shape[axis]), stage->axes[axis]);
    const Expr *counter =
        expr_add_by(expr_mul_by(place_in_batch(node, stage, expr_cast(DTYPE_U64, place)), 2), draw);
    const Expr *bits = formula_hash(expr_add(seed_of(node), counter));
    int digits = type == DTYPE_F64 ? DBL_MANT_DIG : FLT_MANT_DIG;
    const Expr *whole =
        expr_cast(dtype_widened(type), expr_binary(EXPR_SHIFT_RIGHT, bits, word(node, 64 - digits)));
    return expr_mul(whole, number_like(whole, ldexp(1, -digits)));
}

static Status read_type(const Node *node, DType fallback, DType *out_type)
{
    *out_type = fallback;
    return node_attribute(node, "dtype") ? onnx_element_type(node_integer(node, "dtype", 0), out_type) : OK;
}

/* Like the node's operand if it has one, and otherwise as its attributes say. */
static Status declare_samples(Node *node, Stage **out_result)
{
    const Stage *model = node->input_count ? node->inputs[0] : NULL;
    DType type = DTYPE_F32;
    TRY(read_type(node, model ? model->type : DTYPE_F32, &type));
    if (!dtype_is_float(type))
        return node_invalid("dtype: expected a float type, got %s", dtype_name(type));
    Tuple shape = model ? shape_of(model) : (Tuple){0};
    if (!model) {
        TRY(node_require(node, "shape"));
        const Onnx__Attribute *sizes = node_attribute(node, "shape");
        TRY(check_rank((int64_t)sizes->n_integers));
        for (size_t i = 0; i < sizes->n_integers; i++)
            tuple_push(&shape, expr_index(node->pool, sizes->integers[i]));
    }
    TRY(node_check_shape(node, shape));
    *out_result = node_output(node, 0, type, shape);
    return OK;
}

static const Expr *stretch(const Expr *x, double scale, double offset)
{
    return expr_add(expr_mul(x, number_like(x, scale)), number_like(x, offset));
}

static Status import_uniform(Node *node)
{
    Stage *result = NULL;
    TRY(declare_samples(node, &result));
    double low = node_real(node, "low", 0), high = node_real(node, "high", 1);
    node_define(node, result, stretch(uniform(node, result, result->type, 0), high - low, low));
    return OK;
}

/* Box and Muller's transform. */
static Status import_normal(Node *node)
{
    Stage *result = NULL;
    TRY(declare_samples(node, &result));
    const Expr *positive = stretch(uniform(node, result, result->type, 0), -1, 1);
    const Expr *radius = expr_unary(EXPR_SQRT, stretch(expr_unary(EXPR_LOG, positive), -2, 0));
    const Expr *angle = stretch(uniform(node, result, result->type, 1), 2 * M_PI, -M_PI);
    const Expr *standard = expr_mul(radius, expr_unary(EXPR_COS, angle));
    node_define(node, result, stretch(standard, node_real(node, "scale", 1), node_real(node, "mean", 0)));
    return OK;
}

static Status import_bernoulli(Node *node)
{
    DType type = DTYPE_F32;
    TRY(read_type(node, node->type, &type));
    Stage *result = node_output(node, 0, type, shape_of(node->inputs[0]));
    node_define(node, result,
                expr_less(uniform(node, result, node->type, 0), read_at(node->inputs[0], axes_of(result))));
    return OK;
}

/* A sample's class is the number of running totals that a uniform draw has passed. */
static Status import_multinomial(Node *node)
{
    Stage *input = node->inputs[0], *chances = NULL, *totals = NULL;
    DType type = DTYPE_I32;
    TRY(read_type(node, DTYPE_I32, &type));
    TRY(node_expect_rank(input, 2));
    const Expr *last = expr_add_by(input->shape[1], -1);
    if (node_is_negative(node, last))
        return node_invalid("there are no classes to choose from");
    Tuple shape = TUPLE(input->shape[0], expr_index(node->pool, node_integer(node, "sample_size", 1)));
    TRY(node_check_shape(node, shape));
    TRY(compose(node, &chances, OPERANDS(compose_widened(node, "logits", input)), "chances = Softmax"));
    Stage *axis = compose_scalar(node, "axis", DTYPE_I64, expr_index(node->pool, 1));
    TRY(compose(node, &totals, OPERANDS(chances, axis), "totals = CumSum"));

    Stage *draws = node_helper(node, "draws", totals->type, shape);
    node_define(node, draws,
                expr_mul(uniform(node, draws, draws->type, 0), read_at(totals, TUPLE(draws->axes[0], last))));
    Stage *result = node_output(node, 0, type, shape);
    Tuple vars = node_reduction_vars(node, TUPLE(last));
    const Expr *is_passed =
        expr_less_equal(read_at(totals, TUPLE(result->axes[0], vars.at[0])), read_at(draws, axes_of(result)));
    node_define(node, result, reduce_over(EXPR_ADD, expr_cast(DTYPE_I32, is_passed), vars));
    return OK;
}

/* 0 outside training. */
static Status read_dropped_ratio(Node *node, double *out_ratio)
{
    double is_training = node_learning(node) != NULL;
    if (node->inputs[2] && !node_learning(node) && !node_is_evaluating(node))
        TRY(evaluate_real(node, node->inputs[2], &is_training));
    *out_ratio = is_training != 0 ? node_real(node, "ratio", 0.5) : 0;
    if (is_training != 0 && node->inputs[1])
        TRY(evaluate_real(node, node->inputs[1], out_ratio));
    return *out_ratio >= 0 && *out_ratio < 1 ? OK
                                             : node_invalid("ratio: expected at least 0 and less than 1");
}

static const Expr *is_kept(const Node *node, const Stage *stage, double ratio)
{
    if (ratio == 0)
        return expr_bool(node->pool, true);
    return expr_less_equal(expr_real(node->pool, DTYPE_F32, ratio), uniform(node, stage, DTYPE_F32, 0));
}

static Status import_dropout(Node *node)
{
    Stage *input = node->inputs[0];
    double ratio = 0;
    TRY(read_dropped_ratio(node, &ratio));
    if (node_wants(node, 1)) {
        Stage *mask = node_output(node, 1, node->opset < 10 ? node->type : DTYPE_BOOL, shape_of(input));
        node_define(node, mask, is_kept(node, mask, ratio));
    }
    if (ratio == 0)
        return compose(node, NULL, OPERANDS(input), "0 = Identity");
    /* A stage of its own, which a gradient reads and need not draw again. */
    Stage *kept = node_helper(node, "kept", DTYPE_F32, shape_of(input));
    node_define(node, kept, is_kept(node, kept, ratio));
    Stage *result = node_output(node, 0, node->type, shape_of(input));
    const Expr *element = read_at(input, axes_of(result)), *flag = read_at(kept, axes_of(result));
    node_define(node, result,
                expr_select(expr_less(number_like(flag, 0), flag),
                            expr_div(element, number_like(element, 1 - ratio)), number_like(element, 0)));
    return OK;
}

const Operator random_operators[] = {
    {"RandomUniform", "", import_uniform, .attributes = "shape:ints " UNIFORM_ATTRIBUTES},
    {"RandomUniformLike", "A", import_uniform, .attributes = UNIFORM_ATTRIBUTES},
    {"RandomNormal", "", import_normal, .attributes = "shape:ints " NORMAL_ATTRIBUTES},
    {"RandomNormalLike", "A", import_normal, .attributes = NORMAL_ATTRIBUTES},
    {"Bernoulli", "F", import_bernoulli, .attributes = "dtype:type seed:float"},
    {"Multinomial", "F", import_multinomial, .attributes = "dtype:type seed:float sample_size:int"},
    {"Dropout", "F|fb", import_dropout, "ratio:float seed:int is_test:int", .extra_outputs = 1},
    {0},
};
