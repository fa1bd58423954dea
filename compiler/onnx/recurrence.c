#include "compiler/onnx/recurrence.h"

#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/model/elements.h"
#include "compiler/onnx/parts.h"
#include "compiler/onnx/sequence.h"
#include "compiler/onnx/subgraph.h"

enum { MOST_UNROLLED_TURNS = 128 };

typedef struct {
    Node *node;
    Recurrence *recurrence;
    Stages initial; /* the counter, and then the state */

    /* What its tensors are carried as */
    const char *limit_name;
    Names state_names, row_names;
} Loop;

static Stage *define_scalar(Node *node, const char *role, const Expr *value)
{
    return node_define(node, node_helper(node, role, value->type, (Tuple){0}), value);
}

static Loop start_loop(Node *node, Recurrence *recurrence)
{
    Loop loop = {node, recurrence, .limit_name = parts_name(node, "limit")};
    LIST_PUSH(node->arena, loop.initial, define_scalar(node, "first_turn", expr_index(node->pool, 0)));
    LIST_PUSH(node->arena, loop.state_names, parts_name(node, "turn"));
    FOR_EACH (state, recurrence->state) {
        LIST_PUSH(node->arena, loop.initial, *state);
        LIST_PUSH(node->arena, loop.state_names, parts_name(node, "state"));
    }
    for (int i = 0; i < recurrence->row_count; i++)
        LIST_PUSH(node->arena, loop.row_names, parts_name(node, "rows"));
    return loop;
}

static Stages room_for_state(const Loop *loop)
{
    return (Stages){NEW_ARRAY(loop->node->arena, Stage *, loop->initial.count),
                    .capacity = loop->initial.count};
}

static Stages without_counter(Arena *arena, Stages all)
{
    Stages state = {0};
    for (int i = 1; i < all.count; i++)
        LIST_PUSH(arena, state, all.items[i]);
    return state;
}

static Status check_tensors(Stages values)
{
    FOR_EACH (value, values)
        if (sequence_items(*value))
            return node_lacks("a loop that carries a sequence, as \"%s\" is", (*value)->name);
    return OK;
}

/* `given` is like `Loop.initial`. */
static Status take_turn(const Loop *loop, Stages given, Turn *out_turn)
{
    Node *node = loop->node;
    const Recurrence *recurrence = loop->recurrence;
    *out_turn = (Turn){.counter = given.items[0], .state = without_counter(node->arena, given)};
    const Expr *known = out_turn->counter->kind == STAGE_COMPUTED ? out_turn->counter->body : NULL;
    if (known && known->kind == EXPR_CONSTANT)
        out_turn->number = expr_index(node->pool, known->value.integer);
    else if (!recurrence->turns->has_loads)
        out_turn->number = expr_checked(read_at(out_turn->counter, (Tuple){0}), recurrence->turns, false);
    Stages *counters = &node->importer->common.turn_counters;
    LIST_PUSH(node->arena, *counters, out_turn->counter);
    Status status = recurrence->take_turn(node, out_turn, recurrence->context);
    counters->count--;
    TRY(status);
    TRY(check_tensors(out_turn->state));
    TRY(check_tensors(out_turn->rows));
    for (int i = 0; i < out_turn->state.count; i++)
        if (out_turn->state.items[i]->type != given.items[i + 1]->type)
            return node_invalid("\"%s\" must be %s, as the state that it replaces is",
                                out_turn->state.items[i]->name, dtype_name(given.items[i + 1]->type));
    FOR_EACH (row, out_turn->rows)
        TRY(check_rank((*row)->rank + 1));
    return OK;
}

/* ---- Before the loop ---- */

static Stage *define_copy(Node *node, Stage *source)
{
    Stage *copy = node_helper(node, "initial", source->type, shape_of(source));
    return node_define(node, copy, read_at(source, axes_of(copy)));
}

static Status cut_before_loop(const Loop *loop)
{
    Node *node = loop->node;
    parts_want(node->parts, loop->limit_name, define_scalar(node, "turns", loop->recurrence->turns));
    for (int i = 0; i < loop->initial.count; i++)
        parts_want(node->parts, loop->state_names.items[i], define_copy(node, loop->initial.items[i]));
    return parts_cut(node->parts, (Part){.kind = PART_BEFORE_LOOP, .state_count = loop->initial.count});
}

/* ---- In a turn ---- */

static Stages take_state(const Loop *loop)
{
    Parts *parts = loop->node->parts;
    Stages state = room_for_state(loop);
    for (int i = 0; i < loop->initial.count; i++)
        LIST_PUSH(loop->node->arena, state,
                  parts_take(parts, parts_find(parts, loop->state_names.items[i]),
                             shape_of(loop->initial.items[i])));
    return state;
}

static bool decides_a_size(const Stage *input)
{
    int64_t count = input->element_sizes ? graph_value(stage_count(input, input->pool)) : 0;
    for (int64_t i = 0; i < count; i++)
        if (input->element_sizes[i])
            return true;
    return input->is_pinned;
}

/* Gives NULL for one that always holds. */
static Status settle_condition(Node *node, Stage **condition)
{
    const Expr *value;
    bool always_holds = false;
    TRY(read_scalar(node, *condition, &value));
    if (!parts_reads_data(node->parts, *condition))
        TRY(evaluate_condition(node, *condition, &always_holds));
    *condition = always_holds ? NULL : define_scalar(node, "goes_on", expr_cast(DTYPE_BOOL, value));
    return OK;
}

static Status cut_after_turn(const Loop *loop)
{
    Node *node = loop->node;
    Stages given = take_state(loop);
    Turn turn;
    TRY(take_turn(loop, given, &turn));
    if (turn.condition)
        TRY(settle_condition(node, &turn.condition));

    const Expr *next = expr_add_by(read_at(turn.counter, (Tuple){0}), 1);
    parts_want(node->parts, loop->state_names.items[0], define_scalar(node, "next_turn", next));
    for (int i = 0; i < turn.state.count; i++)
        parts_want(node->parts, loop->state_names.items[i + 1], turn.state.items[i]);
    for (int i = 0; i < turn.rows.count; i++)
        parts_want(node->parts, loop->row_names.items[i], turn.rows.items[i]);
    if (turn.condition)
        parts_want(node->parts, turn.condition->name, turn.condition);

    Part part = {PART_TURN, .state_count = given.count, .has_condition = turn.condition != NULL};
    part.is_steady = !part.has_condition;
    FOR_EACH (input, given)
        part.is_steady &= !decides_a_size(*input);
    return parts_cut(node->parts, part);
}

/* ---- After the loop ---- */

/* Imports a turn only for the types and shapes of its rows, which no other stage may read. */
static Status try_turn(const Loop *loop, Stages *out_rows)
{
    Node *node = loop->node;
    Stages unknown = room_for_state(loop);
    FOR_EACH (initial, loop->initial) {
        Stage *stage = node_helper(node, "unknown", (*initial)->type, shape_of(*initial));
        stage->kind = STAGE_INPUT;
        LIST_PUSH(node->arena, unknown, stage);
    }
    int stage_count = node->graph->stages.count;
    bool was_trial = node->parts->is_trial;
    Turn turn;
    node->parts->is_trial = true;
    Status status = take_turn(loop, unknown, &turn);
    node->parts->is_trial = was_trial;
    node->graph->stages.count = stage_count;
    *out_rows = status ? (Stages){0} : turn.rows;
    return status;
}

static Stage *define_empty(Node *node, DType type, Tuple row_shape)
{
    const Expr *zero = expr_index(node->pool, 0);
    return node_define(node, node_helper(node, "no_rows", type, tuple_join(TUPLE(zero), row_shape)), zero);
}

static Status define_as_declared(Node *node, const Onnx__Value *row, Stage **out_stack)
{
    const Onnx__TensorType *declared = row->type ? row->type->tensor : NULL;
    if (!declared)
        return node_invalid("the loop took no turn, so its body must declare the type of \"%s\"", row->name);
    DType type;
    TRY(onnx_element_type(declared->element_type, &type));
    Tuple shape = {0};
    for (size_t axis = 0; declared->shape && axis < declared->shape->n_dims; axis++) {
        int64_t size = declared->shape->dims[axis]->value;
        TRY(check_rank(shape.count + 2));
        tuple_push(&shape, expr_index(node->pool, size > 0 ? size : 0));
    }
    *out_stack = define_empty(node, type, shape);
    return OK;
}

/* `row` is from a trial, or NULL. */
static Status find_stack(const Loop *loop, int place, const Stage *row, Stage **out_stack)
{
    Node *node = loop->node;
    const Recurrence *recurrence = loop->recurrence;
    const Tensor *carried = parts_find(node->parts, loop->row_names.items[place]);
    const Expr *turns = recurrence->turns->has_loads ? NULL : recurrence->turns;
    if (carried)
        *out_stack =
            parts_take(node->parts, carried, row ? tuple_join(TUPLE(turns), shape_of(row)) : (Tuple){0});
    else if (row)
        *out_stack = define_empty(node, row->type, shape_of(row));
    else
        TRY(define_as_declared(node, recurrence->declared_rows[place], out_stack));
    return OK;
}

static Status end_loop(const Loop *loop, Stages state)
{
    Recurrence *recurrence = loop->recurrence;
    Stages rows = {0};
    Status untried = recurrence->row_count ? try_turn(loop, &rows) : OK;
    if (!recurrence->declared_rows)
        TRY(untried);
    status_free(untried);
    for (int i = 0; i < recurrence->row_count; i++) {
        Stage *stack = NULL;
        TRY(find_stack(loop, i, rows.count ? rows.items[i] : NULL, &stack));
        LIST_PUSH(loop->node->arena, recurrence->stacks, stack);
    }
    recurrence->state = without_counter(loop->node->arena, state);
    return OK;
}

/* ---- Unrolled ---- */

/* That of `rows[first .. first + count)` which the stack's first axis picks. */
static const Expr *pick_row(Stage *stack, Stage *const *rows, int first, int count)
{
    if (count == 1)
        return read_at(rows[first], tuple_from(axes_of(stack), 1));
    int half = count / 2;
    const Expr *earlier = pick_row(stack, rows, first, half);
    const Expr *later = pick_row(stack, rows, first + half, count - half);
    return expr_select(expr_less(stack->axes[0], expr_index(stack->pool, first + half)), earlier, later);
}

static Status stack_rows(const Loop *loop, const Turn *turns, int count, int place)
{
    Node *node = loop->node;
    Stage **rows = NEW_ARRAY(node->arena, Stage *, count);
    for (int i = 0; i < count; i++) {
        rows[i] = turns[i].rows.items[place];
        TRY(node_expect_shape(node, rows[i], shape_of(rows[0])));
    }
    Tuple shape = tuple_join(TUPLE(expr_index(node->pool, count)), shape_of(rows[0]));
    Stage *stack = node_helper(node, "stack", rows[0]->type, shape);
    LIST_PUSH(node->arena, loop->recurrence->stacks,
              node_define(node, stack, pick_row(stack, rows, 0, count)));
    return OK;
}

static Status unroll(const Loop *loop, int count)
{
    Node *node = loop->node;
    Turn *turns = NEW_ARRAY(node->arena, Turn, count);
    TRY(take_turn(loop, loop->initial, &turns[0]));
    for (int i = 1; i < count; i++) {
        Turn *last = &turns[i - 1];
        if (last->condition)
            TRY(settle_condition(node, &last->condition));
        if (last->condition)
            return node_lacks("gradients through loops that may end early");
        Stages given = room_for_state(loop);
        LIST_PUSH(node->arena, given, define_scalar(node, "turn", expr_index(node->pool, i)));
        FOR_EACH (state, last->state)
            LIST_PUSH(node->arena, given, *state);
        TRY(take_turn(loop, given, &turns[i]));
    }
    for (int place = 0; place < turns[0].rows.count; place++)
        TRY(stack_rows(loop, turns, count, place));
    loop->recurrence->state = turns[count - 1].state;
    return OK;
}

/* ---- The whole ---- */

/* A decoder's usual step needs no loop, and so no cut. A gradient needs every turn's stages. */
static bool is_unrolled(const Node *node, const Expr *turns)
{
    if (node_is(node, turns, 1))
        return true;
    return node->graph->is_differentiated && !node_is_negative(node, turns) &&
           node_less(node, turns, expr_index(node->pool, MOST_UNROLLED_TURNS + 1));
}

Status recurrence_import(Node *node, Recurrence *recurrence)
{
    TRY(check_tensors(recurrence->state));
    Loop loop = start_loop(node, recurrence);
    bool is_counted = !recurrence->turns->has_loads;
    if (is_counted && node_is(node, recurrence->turns, 0))
        return end_loop(&loop, loop.initial);
    if (is_counted && is_unrolled(node, recurrence->turns))
        return unroll(&loop, (int)graph_fix(node->graph, recurrence->turns));
    if (parts_find(node->parts, loop.limit_name))
        return cut_after_turn(&loop);
    if (parts_find(node->parts, loop.state_names.items[0]))
        return end_loop(&loop, take_state(&loop));
    return cut_before_loop(&loop);
}
