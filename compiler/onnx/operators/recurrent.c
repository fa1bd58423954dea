/* RNN, GRU and LSTM. The input's part of every gate is one product for all steps, before the loop. One turn
 * then takes a step in each direction, so every tensor of a turn is [direction, batch, unit]. */
#include <inttypes.h>

#include "compiler/onnx/recurrence.h"
#include "compiler/onnx/support/formula.h"
#include "compiler/onnx/support/gate_activation.h"

enum { X, W, R, BIAS, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES };
enum { MAX_DIRECTIONS = 2, MAX_ACTIVATIONS = 3 };

typedef struct Cell Cell;

typedef struct {
    int gate_count, state_count;
    const char *activations[MAX_ACTIVATIONS]; /* the defaults */
    /* Gives the next state. */
    void (*step)(const Cell *cell, Stage *const *state, Stage **out_next);
} CellKind;

struct Cell {
    const CellKind *kind;
    Node *node;
    DType type; /* of the arithmetic, and of the state */
    bool is_batch_first;
    int directions;
    const Expr *steps, *batch, *units;
    GateActivation activations[MAX_DIRECTIONS][MAX_ACTIVATIONS];
    Stage *projected; /* [step, direction, batch, gates' units] */
    const Expr *turn;
};

/* ---- Activations ---- */

static Status read_activations(Cell *cell)
{
    const Node *node = cell->node;
    const Onnx__Attribute *given = node_attribute(node, "activations");
    size_t used[2] = {0}, count = 0;
    while (count < MAX_ACTIVATIONS && cell->kind->activations[count])
        count++;
    if (given && given->n_texts < count * (size_t)cell->directions)
        return node_invalid("activations: expected %zu, got %zu", count * (size_t)cell->directions,
                            given->n_texts);
    for (size_t i = 0; i < count * (size_t)cell->directions; i++) {
        const char *name =
            given ? arena_string(node->arena, (const char *)given->texts[i].data, given->texts[i].len)
                  : cell->kind->activations[i % count];
        TRY(gate_activation_read(node, name, used, &cell->activations[i / count][i % count]));
    }
    return OK;
}

/* In what follows `at` is a position in a tensor of a turn. */
static const Expr *activate(const Cell *cell, int which, Tuple at, const Expr *x)
{
    const Expr *first = gate_activation_apply(cell->node, &cell->activations[0][which], x);
    const Expr *last = gate_activation_apply(cell->node, &cell->activations[cell->directions - 1][which], x);
    return first == last ? first : expr_select(expr_less(at.at[0], expr_index(x->pool, 1)), first, last);
}

static const Expr *activate_gate(const Cell *cell, int which, Tuple at, const Expr *x)
{
    if (node_attribute(cell->node, "clip")) {
        double limit = node_real(cell->node, "clip", 0);
        x = expr_min(expr_max(x, number_like(x, -limit)), number_like(x, limit));
    }
    return activate(cell, which, at, x);
}

/* ---- Steps ---- */

static Stage *declare_units(const Cell *cell, const char *role, int gate_count)
{
    const Expr *directions = expr_index(cell->node->pool, cell->directions);
    return node_helper(cell->node, role, cell->type,
                       TUPLE(directions, cell->batch, expr_mul_by(cell->units, gate_count)));
}

static Tuple in_gate(const Cell *cell, Tuple at, int gate)
{
    return tuple_with(at, 2, expr_add(at.at[2], expr_mul_by(cell->units, gate)));
}

static const Expr *read_or_zero(const Cell *cell, int input, Tuple at)
{
    Stage *stage = cell->node->inputs[input];
    return stage ? read_at(stage, at) : expr_real(cell->node->pool, cell->type, 0);
}

static const Expr *recurrent_bias(const Cell *cell, const Expr *direction, const Expr *unit)
{
    return read_or_zero(cell, BIAS,
                        TUPLE(direction, expr_add(unit, expr_mul_by(cell->units, cell->kind->gate_count))));
}

/* The step of the sequence that a turn takes, or the turn that takes a step. */
static const Expr *in_direction(const Cell *cell, const Expr *direction, const Expr *turn)
{
    const Expr *backwards = expr_sub(expr_add_by(cell->steps, -1), turn);
    if (cell->directions == 1)
        return node_says(cell->node, "direction", "reverse") ? backwards : turn;
    return expr_add(turn, expr_mul(direction, expr_sub(backwards, turn)));
}

static const Expr *from_input(const Cell *cell, Tuple at, int gate)
{
    return read_at(cell->projected,
                   tuple_join(TUPLE(in_direction(cell, at.at[0], cell->turn)), in_gate(cell, at, gate)));
}

/* The state's part of gates [first, first + count), with its bias. */
static Stage *multiply_state(const Cell *cell, Stage *state, int first, int count)
{
    Stage *product = declare_units(cell, "gates", count);
    Tuple at = in_gate(cell, axes_of(product), first),
          k = node_reduction_vars(cell->node, TUPLE(cell->units));
    const Expr *term = expr_mul(read_at(state, tuple_with(at, 2, k.at[0])),
                                read_at(cell->node->inputs[R], TUPLE(at.at[0], at.at[2], k.at[0])));
    return node_define(cell->node, product,
                       expr_add(reduce_over(EXPR_ADD, term, k), recurrent_bias(cell, at.at[0], at.at[2])));
}

static const Expr *whole_gate(const Cell *cell, Stage *product, Tuple at, int gate)
{
    return expr_add(from_input(cell, at, gate), read_at(product, in_gate(cell, at, gate)));
}

static const Expr *is_within_length(const Cell *cell, const Expr *row, const Expr *step)
{
    Stage *lengths = cell->node->inputs[LENGTHS];
    if (!lengths)
        return expr_bool(step->pool, true);
    const Expr *length = expr_cast(DTYPE_I64, read_at(lengths, TUPLE(row)));
    return expr_less(step, expr_checked(length, expr_add_by(cell->steps, 1), false));
}

/* A row keeps its state past its length, and so going backwards it starts at its own last step. */
static Stage *define_next(const Cell *cell, Stage *next, Stage *state, const Expr *value)
{
    Tuple at = axes_of(next);
    const Expr *is_live = is_within_length(cell, at.at[1], in_direction(cell, at.at[0], cell->turn));
    return node_define(cell->node, next, expr_select(is_live, value, read_at(state, at)));
}

static void step_rnn(const Cell *cell, Stage *const *state, Stage **out_next)
{
    Stage *product = multiply_state(cell, state[0], 0, 1), *h = declare_units(cell, "h", 1);
    Tuple at = axes_of(h);
    out_next[0] =
        define_next(cell, h, state[0], activate_gate(cell, 0, at, whole_gate(cell, product, at, 0)));
}

static void step_gru(const Cell *cell, Stage *const *state, Stage **out_next)
{
    enum { UPDATE, RESET, HIDDEN };
    bool resets_product = node_integer(cell->node, "linear_before_reset", 0);
    Stage *product = multiply_state(cell, state[0], 0, resets_product ? 3 : 2),
          *h = declare_units(cell, "h", 1);
    Tuple at = axes_of(h);
    const Expr *from_state;
    if (resets_product) {
        const Expr *reset = activate_gate(cell, 0, at, whole_gate(cell, product, at, RESET));
        from_state = expr_mul(reset, read_at(product, in_gate(cell, at, HIDDEN)));
    } else {
        Stage *kept = declare_units(cell, "reset", 1);
        const Expr *reset =
            activate_gate(cell, 0, axes_of(kept), whole_gate(cell, product, axes_of(kept), RESET));
        node_define(cell->node, kept, expr_mul(reset, read_at(state[0], axes_of(kept))));
        from_state = read_at(multiply_state(cell, kept, HIDDEN, 1), at);
    }
    const Expr *update = activate_gate(cell, 0, at, whole_gate(cell, product, at, UPDATE));
    const Expr *candidate = activate_gate(cell, 1, at, expr_add(from_input(cell, at, HIDDEN), from_state));
    out_next[0] = define_next(
        cell, h, state[0],
        expr_add(expr_mul(formula_one_minus(update), candidate), expr_mul(update, read_at(state[0], at))));
}

static const Expr *lstm_gate(const Cell *cell, Stage *product, Tuple at, int gate, Stage *memory)
{
    const Expr *x = whole_gate(cell, product, at, gate);
    Stage *peepholes = cell->node->inputs[PEEPHOLES];
    if (peepholes)
        x = expr_add(x, expr_mul(read_at(peepholes, TUPLE(at.at[0], in_gate(cell, at, gate).at[2])),
                                 read_at(memory, at)));
    return activate_gate(cell, 0, at, x);
}

static void step_lstm(const Cell *cell, Stage *const *state, Stage **out_next)
{
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    Stage *product = multiply_state(cell, state[0], 0, 4), *c = declare_units(cell, "c", 1);
    Tuple at = axes_of(c);
    const Expr *input = lstm_gate(cell, product, at, INPUT, state[1]);
    const Expr *forget = node_integer(cell->node, "input_forget", 0)
                             ? formula_one_minus(input)
                             : lstm_gate(cell, product, at, FORGET, state[1]);
    const Expr *candidate = activate_gate(cell, 1, at, whole_gate(cell, product, at, CANDIDATE));
    out_next[1] = define_next(cell, c, state[1],
                              expr_add(expr_mul(forget, read_at(state[1], at)), expr_mul(input, candidate)));

    Stage *h = declare_units(cell, "h", 1);
    at = axes_of(h);
    out_next[0] =
        define_next(cell, h, state[0],
                    expr_mul(lstm_gate(cell, product, at, OUTPUT, c), activate(cell, 2, at, read_at(c, at))));
}

static Status take_turn(Node *node, Turn *turn, void *context)
{
    Cell *cell = context;
    Stage *next[2];
    cell->turn = turn->number;
    cell->kind->step(cell, turn->state.items, next);
    for (int i = 0; i < turn->state.count; i++)
        turn->state.items[i] = next[i];
    if (node_wants(node, 0))
        LIST_PUSH(node->arena, turn->rows, next[0]);
    return OK;
}

/* ---- Around the loop ---- */

/* Between the order of the node's layout and ours, either way. */
static Tuple in_layout(const Cell *cell, Tuple at)
{
    return cell->is_batch_first ? TUPLE(at.at[1], at.at[0], at.at[2]) : at;
}

static Status expect_shape(const Node *node, int input, Tuple shape)
{
    return input < node->input_count && node->inputs[input]
               ? node_expect_shape(node, node->inputs[input], shape)
               : OK;
}

static Status read_sizes(Cell *cell)
{
    const Node *node = cell->node;
    if (node->inputs[X]->rank != 3 || node->inputs[R]->rank != 3)
        return node_invalid("expected X and R of rank 3, got %d and %d", node->inputs[X]->rank,
                            node->inputs[R]->rank);
    Tuple x = in_layout(cell, shape_of(node->inputs[X]));
    cell->steps = x.at[0];
    cell->batch = x.at[1];
    cell->units = node->inputs[R]->shape[2];
    if (node_attribute(node, "hidden_size") &&
        !node_is(node, cell->units, node_integer(node, "hidden_size", 0)))
        return node_invalid("hidden_size is %" PRId64 ", but R has %" PRId64,
                            node_integer(node, "hidden_size", 0), graph_value(cell->units));
    const Expr *directions = expr_index(node->pool, cell->directions);
    const Expr *gates = expr_mul_by(cell->units, cell->kind->gate_count);
    TRY(expect_shape(node, W, TUPLE(directions, gates, x.at[2])));
    TRY(expect_shape(node, R, TUPLE(directions, gates, cell->units)));
    TRY(expect_shape(node, BIAS, TUPLE(directions, expr_mul_by(gates, 2))));
    TRY(expect_shape(node, LENGTHS, TUPLE(cell->batch)));
    for (int input = INITIAL_H; input <= INITIAL_C; input++)
        TRY(expect_shape(node, input, in_layout(cell, TUPLE(directions, cell->batch, cell->units))));
    return expect_shape(node, PEEPHOLES, TUPLE(directions, expr_mul_by(cell->units, 3)));
}

static Stage *project_inputs(const Cell *cell)
{
    Node *node = cell->node;
    Stage *weights = node->inputs[W];
    Stage *result = node_helper(node, "projected", cell->type,
                                TUPLE(cell->steps, weights->shape[0], cell->batch, weights->shape[1]));
    const Expr *step = result->axes[0], *direction = result->axes[1], *row = result->axes[2],
               *unit = result->axes[3];
    Tuple k = node_reduction_vars(node, TUPLE(weights->shape[2]));
    const Expr *term = expr_mul(read_at(node->inputs[X], in_layout(cell, TUPLE(step, row, k.at[0]))),
                                read_at(weights, TUPLE(direction, unit, k.at[0])));
    return node_define(
        node, result,
        expr_add(reduce_over(EXPR_ADD, term, k), read_or_zero(cell, BIAS, TUPLE(direction, unit))));
}

static Stage *define_initial(const Cell *cell, int input)
{
    Stage *state = declare_units(cell, "start", 1);
    return node_define(cell->node, state, read_or_zero(cell, input, in_layout(cell, axes_of(state))));
}

/* All outputs are zero past a row's length. */
static void define_within(const Cell *cell, Stage *output, const Expr *row, const Expr *step,
                          const Expr *value)
{
    node_define(cell->node, output,
                expr_select(is_within_length(cell, row, step), value, number_like(value, 0)));
}

static void define_sequence(const Cell *cell, Stage *stack)
{
    Node *node = cell->node;
    const Expr *directions = expr_index(node->pool, cell->directions);
    bool flips = cell->is_batch_first;
    Stage *y = node_output(node, 0, node->type,
                           flips ? TUPLE(cell->batch, cell->steps, directions, cell->units)
                                 : TUPLE(cell->steps, directions, cell->batch, cell->units));
    const Expr *step = y->axes[flips], *direction = y->axes[1 + flips], *row = y->axes[flips ? 0 : 2];
    define_within(cell, y, row, step,
                  read_at(stack, TUPLE(in_direction(cell, direction, step), direction, row, y->axes[3])));
}

static void define_final(const Cell *cell, int position, Stage *state)
{
    Stage *output = node_output(cell->node, position, cell->node->type, in_layout(cell, shape_of(state)));
    Tuple at = in_layout(cell, axes_of(output));
    define_within(cell, output, at.at[1], expr_index(state->pool, 0), read_at(state, at));
}

static Status import_cell(Node *node, const CellKind *kind)
{
    Cell cell = {kind, node, dtype_widened(node->type), .is_batch_first = node_integer(node, "layout", 0),
                 .directions = node_says(node, "direction", "bidirectional") ? 2 : 1};
    TRY(read_sizes(&cell));
    TRY(read_activations(&cell));
    cell.projected = project_inputs(&cell);
    Recurrence loop = {
        .turns = cell.steps, .row_count = node_wants(node, 0), .take_turn = take_turn, .context = &cell};
    for (int i = 0; i < kind->state_count; i++)
        LIST_PUSH(node->arena, loop.state, define_initial(&cell, INITIAL_H + i));
    TRY(recurrence_import(node, &loop));
    if (node_wants(node, 0))
        define_sequence(&cell, loop.stacks.items[0]);
    for (int i = 0; i < kind->state_count; i++)
        if (node_wants(node, 1 + i))
            define_final(&cell, 1 + i, loop.state.items[i]);
    return OK;
}

static Status import_rnn(Node *node)
{
    return import_cell(node, &(CellKind){1, 1, {"Tanh"}, step_rnn});
}

static Status import_gru(Node *node)
{
    return import_cell(node, &(CellKind){3, 1, {"Sigmoid", "Tanh"}, step_gru});
}

static Status import_lstm(Node *node)
{
    return import_cell(node, &(CellKind){4, 2, {"Sigmoid", "Tanh", "Tanh"}, step_lstm});
}

#define CELL_ATTRIBUTES                                                              \
    "activation_alpha:floats activation_beta:floats activations:strings clip:float " \
    "direction:forward|reverse|bidirectional hidden_size:int layout:0|1 output_sequence:int"

const Operator recurrent_operators[] = {
    {"RNN", "FFF|FiF", import_rnn, CELL_ATTRIBUTES, 1, .may_omit_first = true},
    {"GRU", "FFF|FiF", import_gru, CELL_ATTRIBUTES " linear_before_reset:int", 1, .may_omit_first = true},
    {"LSTM", "FFF|FiFFF", import_lstm, CELL_ATTRIBUTES " input_forget:int", 2, .may_omit_first = true},
    {0},
};
