/* LinearAttention: each head keeps a matrix from keys' features to values', which every position updates and
 * then queries. */
#include "compiler/onnx/operator.h"
#include "compiler/onnx/recurrence.h"
#include "compiler/onnx/support/compose.h"
#include "compiler/onnx/support/formula.h"
#include "compiler/onnx/support/heads.h"

enum { QUERIES, KEYS, VALUES, PAST_STATE, DECAY, RATE };

/* All by heads. The last two are NULL unless the update rule uses them. */
typedef struct {
    Stage *queries, *keys, *values, *decay, *rate;
} Operands;

/* `at` starts with a batch and a head. An operand may have one number for all heads, or all features. */
static const Expr *read_turn(Stage *operand, Tuple at, const Turn *turn, const Expr *feature)
{
    Tuple position = TUPLE(at.at[AXIS_BATCH], at.at[AXIS_HEAD], turn->number, feature);
    for (int axis = 0; axis < position.count; axis++)
        if (expr_is(operand->shape[axis], 1))
            position.at[axis] = expr_index(operand->pool, 0);
    return read_at(operand, position);
}

static Stage *decay_state(Node *node, const Operands *operands, const Turn *turn, Stage *state)
{
    Stage *decayed = node_helper(node, "decayed", state->type, shape_of(state));
    const Expr *gate =
        expr_unary(EXPR_EXP, read_turn(operands->decay, axes_of(decayed), turn, decayed->axes[2]));
    return node_define(node, decayed, expr_mul(read_at(state, axes_of(decayed)), gate));
}

/* What the state gives for this turn's keys or queries, for the element that `result` is computing. */
static const Expr *recall(const Node *node, Stage *state, Stage *cues, const Turn *turn, const Stage *result)
{
    Tuple vars = node_reduction_vars(node, TUPLE(state->shape[2]));
    const Expr *head =
        expr_div(result->axes[AXIS_HEAD], expr_div(cues->shape[AXIS_HEAD], state->shape[AXIS_HEAD]));
    const Expr *held = read_at(state, TUPLE(result->axes[AXIS_BATCH], head, vars.at[0], result->axes[2]));
    return reduce_over(EXPR_ADD, expr_mul(held, read_turn(cues, axes_of(result), turn, vars.at[0])), vars);
}

/* Under the delta rule, only a part of what the state does not yet hold is written. */
static Stage *write_state(Node *node, const Operands *operands, const Turn *turn, Stage *state)
{
    Stage *news = node_helper(node, "news", state->type, tuple_without(shape_of(state), 2));
    const Expr *value = read_turn(operands->values, axes_of(news), turn, news->axes[2]);
    if (operands->rate)
        value = expr_mul(read_turn(operands->rate, axes_of(news), turn, news->axes[2]),
                         expr_sub(value, recall(node, state, operands->keys, turn, news)));
    node_define(node, news, value);
    Stage *next = node_helper(node, "next", state->type, shape_of(state));
    const Expr *key = read_turn(operands->keys, axes_of(next), turn, next->axes[2]);
    return node_define(node, next,
                       expr_add(read_at(state, axes_of(next)),
                                expr_mul(key, read_at(news, tuple_without(axes_of(next), 2)))));
}

static Status take_turn(Node *node, Turn *turn, void *context)
{
    const Operands *operands = context;
    Stage *state = turn->state.items[0];
    if (operands->decay)
        state = decay_state(node, operands, turn, state);
    state = turn->state.items[0] = write_state(node, operands, turn, state);
    Tuple shape = TUPLE(state->shape[AXIS_BATCH], operands->queries->shape[AXIS_HEAD], state->shape[3]);
    Stage *answer = node_helper(node, "answer", node->type, shape);
    const Expr *sum = recall(node, state, operands->queries, turn, answer);
    const Expr *scale = heads_scale(sum->type, node_real(node, "scale", 0), state->shape[2]);
    LIST_PUSH(node->arena, turn->rows, node_define(node, answer, expr_mul(sum, scale)));
    return OK;
}

/* One number for each head, or else `other_width` for each position. */
static Status read_gate(Node *node, int position, const Stage *keys, const Expr *other_width,
                        Stage **out_gate)
{
    Stage *gate = node->inputs[position];
    TRY(node_expect_rank(gate, 3));
    bool is_per_head = node_equal(node, gate->shape[2], keys->shape[AXIS_HEAD]);
    Tuple shape = TUPLE(keys->shape[AXIS_BATCH], keys->shape[AXIS_POSITION],
                        is_per_head ? gate->shape[2] : other_width);
    TRY(node_expect_shape(node, gate, shape));
    if (!is_per_head && position == RATE)
        return compose(node, out_gate, OPERANDS(gate), "rate = Unsqueeze axes=%d", AXIS_HEAD);
    Tuple split = tuple_with(shape_of(keys), AXIS_FEATURE,
                             is_per_head ? expr_index(node->pool, 1) : keys->shape[AXIS_FEATURE]);
    TRY(compose_reshape(node, &gate, gate, "gate", tuple_swapping(split, AXIS_HEAD, AXIS_POSITION)));
    return compose(node, out_gate, OPERANDS(gate), "gates = Transpose perm=0,2,1,3");
}

static Status read_gates(Node *node, Operands *operands)
{
    bool decays = !node_says(node, "update_rule", "linear") && !node_says(node, "update_rule", "delta");
    bool corrects = !node_says(node, "update_rule", "linear") && !node_says(node, "update_rule", "gated");
    if (decays != (node->inputs[DECAY] != NULL) || corrects != (node->inputs[RATE] != NULL))
        return node_invalid("this update_rule takes %s decay and %s beta", decays ? "a" : "no",
                            corrects ? "a" : "no");
    if (decays)
        TRY(read_gate(node, DECAY, operands->keys, node->inputs[KEYS]->shape[2], &operands->decay));
    if (corrects)
        TRY(read_gate(node, RATE, operands->keys, expr_index(node->pool, 1), &operands->rate));
    return OK;
}

static Status read_operands(Node *node, Operands *operands)
{
    TRY(heads_split(node, "queries", node->inputs[QUERIES], "q_num_heads", &operands->queries));
    TRY(heads_split(node, "keys", node->inputs[KEYS], "kv_num_heads", &operands->keys));
    TRY(heads_split(node, "values", node->inputs[VALUES], "kv_num_heads", &operands->values));
    if (node_integer(node, "q_num_heads", 1) % node_integer(node, "kv_num_heads", 1) != 0)
        return node_invalid("q_num_heads must be a multiple of kv_num_heads");
    Tuple shape = tuple_with(shape_of(operands->queries), AXIS_HEAD, operands->keys->shape[AXIS_HEAD]);
    TRY(node_expect_shape(node, operands->keys, shape));
    TRY(node_expect_shape(node, operands->values,
                          tuple_with(shape, AXIS_FEATURE, operands->values->shape[AXIS_FEATURE])));
    return read_gates(node, operands);
}

static Status first_state(Node *node, const Operands *operands, Stage **out_state)
{
    Stage *past = node->inputs[PAST_STATE];
    Tuple shape = tuple_with(shape_of(operands->values), 2, operands->keys->shape[AXIS_FEATURE]);
    TRY(node_check_shape(node, shape));
    if (past)
        TRY(node_expect_shape(node, past, shape));
    Stage *state = node_helper(node, "state", dtype_widened(node->type), shape);
    *out_state = node_define(node, state, past ? read_at(past, axes_of(state)) : expr_index(node->pool, 0));
    return OK;
}

static Status import_linear_attention(Node *node)
{
    Operands operands = {0};
    Stage *state = NULL, *answers = NULL, *past = node->inputs[PAST_STATE];
    TRY(read_operands(node, &operands));
    TRY(first_state(node, &operands, &state));
    Recurrence loop = {operands.keys->shape[AXIS_POSITION], OPERANDS(state), .row_count = 1,
                       .take_turn = take_turn, .context = &operands};
    TRY(recurrence_import(node, &loop));
    TRY(compose(node, &answers, loop.stacks, "answers = Transpose perm=1,2,0,3"));
    heads_pack(node, NULL, node->type, answers);
    return compose(node, NULL, OPERANDS(loop.state.items[0], past ? past : answers), "1 = CastLike");
}

const Operator linear_attention_operators[] = {
    {"LinearAttention", "FFF|fFF", import_linear_attention,
     "q_num_heads:int kv_num_heads:int scale:float chunk_size:int update_rule:linear|gated|delta|gated_delta",
     .extra_outputs = 1},
    {0},
};
