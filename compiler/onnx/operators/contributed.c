/* The fused operators that ONNX Runtime's optimisers write into models. */
#include <float.h>

#include "compiler/onnx/support/broadcast.h"
#include "compiler/onnx/support/compose.h"
#include "compiler/onnx/support/formula.h"
#include "compiler/onnx/support/heads.h"

static const double DEFAULT_EPSILON = 1e-12, DEFAULT_MASK_FILTER = -10000;

/* Does nothing if there is no addend. */
static Status add_to(Node *node, Stage **sum, Stage *addend, const char *result)
{
    if (!addend)
        return OK;
    TRY(broadcast_check(node, addend, shape_of(*sum)));
    return compose(node, sum, OPERANDS(*sum, addend), "%s = Add", result);
}

static Status add_gelu(Node *node, Stage *bias, const char *approximation)
{
    Stage *input = node->inputs[0];
    TRY(add_to(node, &input, bias, "biased"));
    return compose(node, NULL, OPERANDS(input), "0 = Gelu approximate=%s", approximation);
}

static Status import_gelu(Node *node)
{
    return add_gelu(node, node->input_count > 1 ? node->inputs[1] : NULL, "none");
}

static Status import_fast_gelu(Node *node)
{
    return add_gelu(node, node->inputs[1], "tanh");
}

static Status import_quick_gelu(Node *node)
{
    return compose(node, NULL, OPERANDS(node->inputs[0]), "0 = Swish alpha=%a",
                   node_real(node, "alpha", 1.702));
}

static Status import_skip_normalization(Node *node)
{
    enum { INPUT, SKIP, SCALE, SHIFT, BIAS };
    Stage *const *inputs = node->inputs, *sum = inputs[INPUT];
    TRY(add_to(node, &sum, inputs[BIAS], "biased"));
    TRY(add_to(node, &sum, inputs[SKIP], "3"));
    return compose(node, NULL, OPERANDS(sum, inputs[SCALE], inputs[SHIFT]),
                   "0 1 2 = LayerNormalization epsilon=%a", node_real(node, "epsilon", DEFAULT_EPSILON));
}

enum {
    WORD_IDS,
    SEGMENT_IDS,
    WORDS,
    POSITIONS,
    SEGMENTS,
    EMBEDDING_SCALE,
    EMBEDDING_SHIFT,
    WORD_MASK,
    POSITION_IDS
};

static Status add_embedding(Node *node, Stage *table, const Expr *id, const Stage *sum, const Expr **total)
{
    TRY(node_expect_rank(table, 2));
    TRY(node_expect_shape(node, table, TUPLE(table->shape[0], sum->shape[2])));
    const Expr *row = expr_checked(expr_cast(DTYPE_I64, id), table->shape[0], false);
    const Expr *element = read_at(table, TUPLE(row, sum->axes[2]));
    *total = *total ? expr_add(*total, element) : element;
    return OK;
}

static Status sum_embeddings(Node *node, Tuple words, Stage **out_sum)
{
    Stage *const *inputs = node->inputs, *position_ids = inputs[POSITION_IDS];
    TRY(node_expect_rank(inputs[WORDS], 2));
    Tuple shape = tuple_join(words, TUPLE(inputs[WORDS]->shape[1]));
    Stage *sum = node_wants(node, 2) ? node_output(node, 2, node->type, shape)
                                     : node_helper(node, "sum", node->type, shape);
    Tuple word = tuple_part(axes_of(sum), 0, 2);
    const Expr *total = NULL, *position = word.at[1];
    if (position_ids) {
        TRY(broadcast_check(node, position_ids, words));
        position = read_at(position_ids, broadcast_position(node, shape_of(position_ids), words, word));
    }
    TRY(add_embedding(node, inputs[WORDS], read_at(inputs[WORD_IDS], word), sum, &total));
    TRY(add_embedding(node, inputs[POSITIONS], position, sum, &total));
    if (inputs[SEGMENT_IDS]) {
        TRY(node_expect_shape(node, inputs[SEGMENT_IDS], words));
        TRY(add_embedding(node, inputs[SEGMENTS], read_at(inputs[SEGMENT_IDS], word), sum, &total));
    }
    *out_sum = node_define(node, sum, total);
    return OK;
}

/* The ones in each row of the mask; 0 if there is none. */
static Status count_words(Node *node, Tuple words)
{
    Stage *mask = node->inputs[WORD_MASK], *counts = node_output(node, 1, DTYPE_I32, TUPLE(words.at[0]));
    const Expr *count = expr_index(node->pool, 0);
    if (mask) {
        TRY(node_expect_shape(node, mask, words));
        Tuple vars = node_reduction_vars(node, TUPLE(words.at[1]));
        const Expr *flag = read_at(mask, tuple_join(axes_of(counts), vars));
        count = reduce_over(EXPR_ADD, expr_cast(DTYPE_I32, expr_equal(flag, number_like(flag, 1))), vars);
    }
    node_define(node, counts, count);
    return OK;
}

static Status import_embedding_normalization(Node *node)
{
    Stage *const *inputs = node->inputs, *sum = NULL;
    if (!inputs[WORDS] || !inputs[POSITIONS] || !inputs[EMBEDDING_SCALE] || !inputs[EMBEDDING_SHIFT])
        return node_invalid("word_embedding, position_embedding, gamma and beta are required");
    if (!inputs[SEGMENT_IDS] != !inputs[SEGMENTS])
        return node_invalid("segment_ids and segment_embedding must be given together");
    TRY(node_expect_rank(inputs[WORD_IDS], 2));
    Tuple words = shape_of(inputs[WORD_IDS]);
    TRY(sum_embeddings(node, words, &sum));
    if (node_wants(node, 1))
        TRY(count_words(node, words));
    return compose(node, NULL, OPERANDS(sum, inputs[EMBEDDING_SCALE], inputs[EMBEDDING_SHIFT]),
                   "0 = LayerNormalization epsilon=%a", node_real(node, "epsilon", DEFAULT_EPSILON));
}

enum { HIDDEN, PROJECTION, PROJECTION_BIAS, KEY_MASK, PAST, SCORE_BIAS };
enum { QUERIES, KEYS, VALUES, PART_COUNT };

static Status project_heads(Node *node, Stage *out_parts[PART_COUNT])
{
    static const char *const roles[] = {"queries", "keys", "values"};
    Stage *projected = NULL, *widths = NULL;
    const Onnx__Attribute *given = node_attribute(node, "qkv_hidden_sizes");
    if (given && given->n_integers != PART_COUNT)
        return node_invalid("qkv_hidden_sizes: expected 3 sizes, got %zu", given->n_integers);
    if (given)
        widths =
            graph_constant(node->graph, &(Tensor){"widths", DTYPE_I64, 1, {PART_COUNT}, given->integers});
    TRY(compose(node, &projected, OPERANDS(node->inputs[HIDDEN], node->inputs[PROJECTION]),
                "product = MatMul"));
    TRY(add_to(node, &projected, node->inputs[PROJECTION_BIAS], "projected"));
    TRY(compose(node, out_parts, OPERANDS(projected, widths), "q k v = Split axis=-1"));
    for (int part = 0; part < PART_COUNT; part++)
        TRY(heads_split(node, roles[part], out_parts[part], "num_heads", &out_parts[part]));
    return OK;
}

/* A state holds the keys and then the values, along a first axis of two. */
static Status update_state(Node *node, Stage *parts[PART_COUNT])
{
    Stage *past = node->inputs[PAST], *present = NULL, *halves[2] = {0};
    if (!past && !node_wants(node, 1))
        return OK;
    TRY(compose(node, &halves[0], OPERANDS(parts[KEYS]), "new_keys = Unsqueeze axes=0"));
    TRY(compose(node, &halves[1], OPERANDS(parts[VALUES]), "new_values = Unsqueeze axes=0"));
    TRY(compose(node, &present, OPERANDS(halves[0], halves[1]), "%s = Concat axis=0", past ? "new" : "1"));
    if (!past)
        return OK;
    TRY(compose(node, &present, OPERANDS(past, present), "1 = Concat axis=3"));
    TRY(compose(node, halves, OPERANDS(present), "key_state value_state = Split"));
    TRY(compose(node, &parts[KEYS], OPERANDS(halves[0]), "all_keys = Squeeze axes=0"));
    return compose(node, &parts[VALUES], OPERANDS(halves[1]), "all_values = Squeeze axes=0");
}

/* A list gives where each row's keys end, and may go on to give where they start. */
static Status read_key_range(const Node *node, const Stage *masked, const Expr **out_is_visible)
{
    Stage *mask = node->inputs[KEY_MASK];
    const Expr *rows = masked->shape[AXIS_BATCH], *row = masked->axes[AXIS_BATCH], *key = masked->axes[3];
    *out_is_visible = expr_less(key, expr_cast(DTYPE_I64, read_at(mask, TUPLE(row))));
    if (node_equal(node, mask->shape[0], rows))
        return OK;
    if (!node_equal(node, mask->shape[0], expr_mul_by(rows, 2)))
        return node_lacks("a mask_index with other than one or two numbers for each row");
    const Expr *start = expr_cast(DTYPE_I64, read_at(mask, TUPLE(expr_add(rows, row))));
    *out_is_visible = expr_and(*out_is_visible, expr_less_equal(start, key));
    return OK;
}

static Status read_key_mask(const Node *node, const Stage *masked, const Expr **out_is_visible)
{
    Stage *mask = node->inputs[KEY_MASK];
    if (mask->rank == 1)
        return read_key_range(node, masked, out_is_visible);
    if (mask->rank > 3)
        return node_lacks("a mask_index of more than 3 axes");
    Tuple shape = tuple_without(shape_of(masked), AXIS_HEAD), at = tuple_without(axes_of(masked), AXIS_HEAD);
    if (mask->rank < 3) {
        shape = tuple_without(shape, 1);
        at = tuple_without(at, 1);
    }
    TRY(broadcast_check(node, mask, shape));
    const Expr *flag = read_at(mask, broadcast_position(node, shape_of(mask), shape, at));
    *out_is_visible = expr_less(number_like(flag, 0), flag);
    return OK;
}

static Status mask_scores(Node *node, Stage **scores)
{
    Stage *masked = node_helper(node, "masked", (*scores)->type, shape_of(*scores)),
          *bias = node->inputs[SCORE_BIAS];
    const Expr *score = read_at(*scores, axes_of(masked)), *is_visible = NULL;
    if (bias) {
        TRY(broadcast_check(node, bias, shape_of(masked)));
        score = expr_add(score, broadcast_read(node, bias, masked));
    }
    if (node->inputs[KEY_MASK]) {
        TRY(read_key_mask(node, masked, &is_visible));
        const Expr *filter = number_like(score, node_real(node, "mask_filter_value", DEFAULT_MASK_FILTER));
        score = expr_add(score, expr_select(is_visible, number_like(score, 0), filter));
    }
    if (node_integer(node, "unidirectional", 0)) {
        const Expr *past_length = expr_sub(masked->shape[3], masked->shape[AXIS_POSITION]);
        is_visible = expr_less_equal(masked->axes[3], expr_add(masked->axes[AXIS_POSITION], past_length));
        score = expr_select(is_visible, score, number_like(score, -FLT_MAX));
    }
    *scores = node_define(node, masked, score);
    return OK;
}

static Status import_projected_attention(Node *node)
{
    Stage *parts[PART_COUNT] = {0}, *scores = NULL, *weights = NULL, *mixed = NULL;
    TRY(project_heads(node, parts));
    TRY(update_state(node, parts));
    TRY(heads_score(node, parts[QUERIES], parts[KEYS], node_real(node, "scale", 0), &scores));
    TRY(mask_scores(node, &scores));
    TRY(compose(node, &weights, OPERANDS(scores), "weights = Softmax"));
    TRY(heads_mix(node, "mixed", weights, parts[VALUES], &mixed));
    heads_pack(node, NULL, node->type, mixed);
    return OK;
}

const Operator contributed_operators[] = {
    {"com.microsoft.Gelu", "F", .import = import_gelu},
    {"com.microsoft.BiasGelu", "FF", .import = import_gelu},
    {"com.microsoft.FastGelu", "F|F", .import = import_fast_gelu},
    {"com.microsoft.QuickGelu", "F", import_quick_gelu, .attributes = "alpha:float"},
    {"com.microsoft.SkipLayerNormalization", "FFF|FF", import_skip_normalization, "epsilon:float",
     .extra_outputs = 3},
    {"com.microsoft.EmbedLayerNormalization", "i|iFFFFFii", import_embedding_normalization,
     "epsilon:float mask_index_type:int", .extra_outputs = 2},
    {"com.microsoft.Attention", "FF|FiFF", import_projected_attention,
     "num_heads:int qkv_hidden_sizes:ints scale:float unidirectional:int mask_filter_value:float do_rotary:0 "
     "past_present_share_buffer:0",
     .extra_outputs = 1},
    {0},
};
