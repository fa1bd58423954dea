/* Attention, and what turns its queries and keeps its caches. */
#include <inttypes.h>
#include <math.h>

#include "compiler/onnx/support/broadcast.h"
#include "compiler/onnx/support/compose.h"
#include "compiler/onnx/support/formula.h"
#include "compiler/onnx/support/heads.h"
#include "compiler/onnx/support/reduction.h"

enum { QUERIES, KEYS, VALUES, MASK, PAST_KEYS, PAST_VALUES, KEY_COUNTS };
enum { PRESENT_KEYS = 1, PRESENT_VALUES, SCORES };

static Status read_by_heads(Node *node, int position, const char *role, Stage **out_operand)
{
    *out_operand = node->inputs[position];
    if (node->inputs[QUERIES]->rank != 3)
        return node_expect_rank(*out_operand, 4);
    return heads_split(node, role, *out_operand, position == QUERIES ? "q_num_heads" : "kv_num_heads",
                       out_operand);
}

static Status join_past(Node *node, Stage *past, int output, Stage **operand)
{
    if (past)
        return compose(node, operand, OPERANDS(past, *operand), "%d = Concat axis=%d", output, AXIS_POSITION);
    return node_wants(node, output) ? compose(node, NULL, OPERANDS(*operand), "%d = Identity", output) : OK;
}

static Stage *cap_scores(Node *node, Stage *scores)
{
    if (!(node_real(node, "softcap", 0) > 0))
        return scores;
    Stage *capped = node_helper(node, "capped", scores->type, shape_of(scores));
    const Expr *score = read_at(scores, axes_of(capped)),
               *cap = number_like(score, node_real(node, "softcap", 0));
    return node_define(node, capped, expr_mul(expr_unary(EXPR_TANH, expr_div(score, cap)), cap));
}

/* From opset 24 on, the keys beyond a short mask are hidden. */
static Status apply_mask(const Node *node, const Stage *masked, const Expr **score)
{
    Stage *mask = node->inputs[MASK];
    Tuple covered = shape_of(masked);
    const Expr *hidden = number_like(*score, -INFINITY);
    if (node->opset >= 24 && mask->rank > 0 && node_less(node, mask->shape[mask->rank - 1], covered.at[3]))
        covered.at[3] = mask->shape[mask->rank - 1];
    TRY(broadcast_check(node, mask, covered));
    const Expr *element = read_at(mask, broadcast_position(node, shape_of(mask), covered, axes_of(masked)));
    *score = mask->type == DTYPE_BOOL ? expr_select(element, *score, hidden)
                                      : expr_add(*score, expr_cast(masked->type, element));
    *score = expr_select(expr_less(masked->axes[3], covered.at[3]), *score, hidden);
    return OK;
}

static Status mask_scores(Node *node, Stage *scores, Stage **out_masked)
{
    Stage *past = node->inputs[PAST_KEYS], *key_counts = node->inputs[KEY_COUNTS];
    Stage *masked = node_helper(node, "masked", scores->type, shape_of(scores));
    const Expr *score = read_at(scores, axes_of(masked)), *hidden = number_like(score, -INFINITY);
    const Expr *query = masked->axes[AXIS_POSITION], *key = masked->axes[3];
    if (node->inputs[MASK])
        TRY(apply_mask(node, masked, &score));
    if (node_integer(node, "is_causal", 0)) {
        const Expr *latest = past ? expr_add(query, past->shape[AXIS_POSITION]) : query;
        score = expr_select(expr_less_equal(key, latest), score, hidden);
    }
    if (key_counts) {
        TRY(node_expect_shape(node, key_counts, TUPLE(scores->shape[AXIS_BATCH])));
        const Expr *count = expr_cast(DTYPE_I64, read_at(key_counts, TUPLE(masked->axes[AXIS_BATCH])));
        score = expr_select(expr_less(key, count), score, hidden);
    }
    *out_masked = node_define(node, masked, score);
    return OK;
}

static const Expr *unless(const Expr *x, double unwanted, double instead)
{
    return expr_select(expr_equal(x, number_like(x, unwanted)), number_like(x, instead), x);
}

/* A softmax, except that a query from which every key is hidden has weights of 0, and not NaN. */
static Stage *weigh_scores(Node *node, Stage *scores)
{
    Reduction rows = {.shape = shape_of(scores), .axes = axes_between(3, 4)};
    Stage *largest = reduction_stage(node, &rows, "max", EXPR_MAX, scores);
    largest->cancels_out = true;
    Stage *powers = node_helper(node, "exp", scores->type, rows.shape);
    const Expr *shift = unless(reduction_read(&rows, largest, axes_of(powers)), -INFINITY, 0);
    node_define(node, powers, expr_unary(EXPR_EXP, expr_sub(read_at(scores, axes_of(powers)), shift)));
    Stage *sums = reduction_stage(node, &rows, "sum", EXPR_ADD, powers);
    Stage *weights = node_helper(node, "weights", scores->type, rows.shape);
    const Expr *total = unless(reduction_read(&rows, sums, axes_of(weights)), 0, 1);
    const Expr *share = expr_div(number_like(total, 1), total);
    return node_define(node, weights, expr_mul(read_at(powers, axes_of(weights)), share));
}

static Status import_attention(Node *node)
{
    enum { PRODUCTS, CAPPED, MASKED, WEIGHTS, STEP_COUNT }; /* as qk_matmul_output_mode counts them */
    Stage *queries = NULL, *keys = NULL, *values = NULL, *steps[STEP_COUNT] = {0}, *mixed = NULL;
    if (!node->inputs[PAST_KEYS] != !node->inputs[PAST_VALUES])
        return node_invalid("past_key and past_value must be given together");
    TRY(read_by_heads(node, QUERIES, "queries", &queries));
    TRY(read_by_heads(node, KEYS, "keys", &keys));
    TRY(read_by_heads(node, VALUES, "values", &values));
    TRY(join_past(node, node->inputs[PAST_KEYS], PRESENT_KEYS, &keys));
    TRY(join_past(node, node->inputs[PAST_VALUES], PRESENT_VALUES, &values));
    TRY(heads_score(node, queries, keys, node_real(node, "scale", 0), &steps[PRODUCTS]));
    steps[CAPPED] = cap_scores(node, steps[PRODUCTS]);
    TRY(mask_scores(node, steps[CAPPED], &steps[MASKED]));
    steps[WEIGHTS] = weigh_scores(node, steps[MASKED]);
    bool is_packed = node->inputs[QUERIES]->rank == 3;
    TRY(heads_mix(node, is_packed ? "mixed" : NULL, steps[WEIGHTS], values, &mixed));
    if (is_packed)
        heads_pack(node, NULL, node->type, mixed);
    if (!node_wants(node, SCORES))
        return OK;
    Stage *shown = steps[node_integer(node, "qk_matmul_output_mode", PRODUCTS)];
    return compose(node, NULL, OPERANDS(shown, queries), "%d = CastLike", SCORES);
}

/* The cosines or sines for each batch, position and pair of features. */
static Status read_angles(Node *node, int position, const char *role, Tuple shape, Stage **out_table)
{
    *out_table = node->inputs[position];
    if (node->inputs[3])
        TRY(compose(node, out_table, OPERANDS(*out_table, node->inputs[3]), "%s = Gather", role));
    TRY(node_expect_rank(*out_table, 3));
    if (!node_equal(node, (*out_table)->shape[2], shape.at[2]))
        return node_expect_shape(node, *out_table, shape);
    return broadcast_check(node, *out_table, shape);
}

/* A pair's features are neighbours, or else half of the turned features apart. */
static const Expr *turn_feature(const Node *node, Stage *input, Stage *const tables[2], Tuple angles,
                                Tuple at)
{
    const Expr *feature = at.at[AXIS_FEATURE], *pairs = angles.at[2];
    bool is_interleaved = node_integer(node, "interleaved", 0);
    const Expr *pair = is_interleaved ? expr_div_by(feature, 2) : expr_mod(feature, pairs);
    const Expr *first = is_interleaved ? expr_mul_by(pair, 2) : pair;
    const Expr *second = is_interleaved ? expr_add_by(first, 1) : expr_add(first, pairs);
    Tuple angle = TUPLE(at.at[AXIS_BATCH], at.at[AXIS_POSITION], pair);
    const Expr *cosine = read_at(tables[0], broadcast_position(node, shape_of(tables[0]), angles, angle));
    const Expr *sine = read_at(tables[1], broadcast_position(node, shape_of(tables[1]), angles, angle));
    const Expr *x = read_at(input, tuple_with(at, AXIS_FEATURE, first));
    const Expr *y = read_at(input, tuple_with(at, AXIS_FEATURE, second));
    return expr_select(expr_equal(feature, first), expr_sub(expr_mul(cosine, x), expr_mul(sine, y)),
                       expr_add(expr_mul(sine, x), expr_mul(cosine, y)));
}

static Status import_rotary_embedding(Node *node)
{
    Stage *input = node->inputs[0], *tables[2] = {0};
    bool is_packed = input->rank == 3;
    TRY(is_packed ? heads_split(node, "heads", input, "num_heads", &input) : node_expect_rank(input, 4));
    int64_t width = graph_fix(node->graph, input->shape[AXIS_FEATURE]);
    int64_t turned = node_integer(node, "rotary_embedding_dim", 0);
    turned = turned ? turned : width;
    if (turned < 0 || turned > width || turned % 2 != 0)
        return node_invalid("cannot turn %" PRId64 " of a head's %" PRId64 " features in pairs", turned,
                            width);
    Tuple angles =
        TUPLE(input->shape[AXIS_BATCH], input->shape[AXIS_POSITION], expr_index(node->pool, turned / 2));
    TRY(read_angles(node, 1, "cosines", angles, &tables[0]));
    TRY(read_angles(node, 2, "sines", angles, &tables[1]));

    Tuple shape = tuple_with(shape_of(input), AXIS_FEATURE, expr_index(node->pool, width));
    Stage *result = node_helper(node, is_packed ? "turned" : NULL, node->type, shape);
    const Expr *is_turned = expr_less(result->axes[AXIS_FEATURE], expr_index(node->pool, turned));
    node_define(node, result,
                expr_select(is_turned, turn_feature(node, input, tables, angles, axes_of(result)),
                            read_at(input, axes_of(result))));
    if (is_packed)
        heads_pack(node, NULL, node->type, result);
    return OK;
}

/* Where an element of the cache lies in the update, if it does. */
static const Expr *place_in_update(const Node *node, const Stage *result, int axis)
{
    Stage *starts = node->inputs[2];
    const Expr *room = result->shape[axis], *place = result->axes[axis];
    if (!starts)
        return place;
    const Expr *start = expr_cast(DTYPE_I64, read_at(starts, TUPLE(result->axes[0])));
    if (node_says(node, "mode", "circular"))
        return expr_mod(expr_sub(place, expr_checked(expr_mod(start, room), room, false)), room);
    const Expr *choices = expr_add_by(expr_sub(room, node->inputs[1]->shape[axis]), 1);
    return expr_sub(place, expr_checked(start, choices, false));
}

static Status import_tensor_scatter(Node *node)
{
    Stage *cache = node->inputs[0], *update = node->inputs[1];
    int axis = 0;
    TRY(resolve_axis(node_integer(node, "axis", -2), cache->rank, &axis));
    TRY(node_expect_rank(update, cache->rank));
    const Expr *length = update->shape[axis];
    TRY(node_expect_shape(node, update, tuple_with(shape_of(cache), axis, length)));
    if (axis == 0)
        return node_invalid("axis 0 is the batch, and cannot be the sequence");
    if (node_less(node, cache->shape[axis], length))
        return node_invalid("the update is longer than the cache");
    if (node->inputs[2])
        TRY(node_expect_shape(node, node->inputs[2], TUPLE(cache->shape[0])));
    Stage *result = node_output(node, 0, node->type, shape_of(cache));
    const Expr *place = place_in_update(node, result, axis);
    node_define(node, result,
                expr_select(expr_in_range(place, length),
                            read_at(update, tuple_with(axes_of(result), axis, place)),
                            read_at(cache, axes_of(result))));
    return OK;
}

/* The input after the past state, which is zeros if none is given. */
static Status prepend_state(Node *node, const Expr *kept, Stage **out_joined)
{
    Stage *input = node->inputs[0], *past = node->inputs[3];
    Tuple shape = tuple_with(shape_of(input), 2, kept);
    if (!past)
        past = node_define(node, node_helper(node, "past", node->type, shape), expr_index(node->pool, 0));
    TRY(node_expect_shape(node, past, shape));
    return compose(node, out_joined, OPERANDS(past, input), "joined = Concat axis=2");
}

static Status import_causal_convolution(Node *node)
{
    Stage *input = node->inputs[0], *weights = node->inputs[1], *bias = node->inputs[2], *joined = NULL;
    TRY(node_expect_rank(input, 3));
    TRY(node_expect_rank(weights, 3));
    const Expr *zero = expr_index(node->pool, 0), *kept = expr_add_by(weights->shape[2], -1);
    TRY(node_expect_shape(node, weights,
                          TUPLE(input->shape[1], expr_index(node->pool, 1), weights->shape[2])));
    if (node_is_negative(node, kept))
        return node_invalid("the kernel is empty");
    if (bias)
        TRY(node_expect_shape(node, bias, TUPLE(input->shape[1])));
    TRY(prepend_state(node, kept, &joined));

    bool activates = node_says(node, "activation", "silu") || node_says(node, "activation", "swish");
    Stage *result = node_output(node, 0, node->type, shape_of(input));
    Tuple vars = node_reduction_vars(node, TUPLE(weights->shape[2]));
    const Expr *channel = result->axes[1], *time = expr_add(result->axes[2], vars.at[0]);
    const Expr *term = expr_mul(read_at(joined, tuple_with(axes_of(result), 2, time)),
                                read_at(weights, TUPLE(channel, zero, vars.at[0])));
    const Expr *value = reduce_over(EXPR_ADD, term, vars);
    value = bias ? expr_add(value, read_at(bias, TUPLE(channel))) : value;
    node_define(node, result, activates ? expr_mul(value, formula_sigmoid(value)) : value);
    if (node_wants(node, 1)) {
        Stage *state = node_output(node, 1, node->type, tuple_with(shape_of(input), 2, kept));
        node_define(
            node, state,
            read_at(joined, tuple_with(axes_of(state), 2, expr_add(state->axes[2], input->shape[2]))));
    }
    return OK;
}

const Operator attention_operators[] = {
    {"Attention", "FFf|aFfi", import_attention,
     "is_causal:int q_num_heads:int kv_num_heads:int scale:float softcap:float softmax_precision:type "
     "qk_matmul_output_mode:0|1|2|3",
     .extra_outputs = 3},
    {"RotaryEmbedding", "FFF|i", import_rotary_embedding,
     .attributes = "interleaved:int num_heads:int rotary_embedding_dim:int"},
    {"TensorScatter", "AA|i", import_tensor_scatter, .attributes = "axis:int mode:linear|circular"},
    {"CausalConvWithState", "FF|FF", import_causal_convolution, "activation:none|silu|swish",
     .extra_outputs = 1},
    {0},
};
