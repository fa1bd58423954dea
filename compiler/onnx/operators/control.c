/* If, Loop and Scan. */
#include <inttypes.h>

#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/parts.h"
#include "compiler/onnx/recurrence.h"
#include "compiler/onnx/sequence.h"
#include "compiler/onnx/subgraph.h"

static Status find_subgraph(const Node *node, const char *name, int output_count,
                            const Onnx__Graph **out_graph)
{
    const Onnx__Attribute *attribute = node_attribute(node, name);
    if (!attribute)
        return node_invalid("%s is required", name);
    *out_graph = attribute->graph;
    if (attribute->graph->n_outputs != (size_t)output_count)
        return node_invalid("%s: expected %d outputs, got %zu", name, output_count,
                            attribute->graph->n_outputs);
    return OK;
}

static Status gather_inputs(const Node *node, int begin, int end, Stages *stages)
{
    for (int i = begin; i < end; i++) {
        if (!node->inputs[i])
            return node_invalid("input %d is required", i);
        LIST_PUSH(node->arena, *stages, node->inputs[i]);
    }
    return OK;
}

static void set_outputs(Node *node, Stages first, Stages rest)
{
    Stage **output = node->outputs;
    FOR_EACH (stage, first)
        *output++ = *stage;
    FOR_EACH (stage, rest)
        *output++ = *stage;
}

/* Shares out a body's outputs, from `first` on. */
static void end_turn(Node *node, Turn *turn, Stages outputs, int first)
{
    for (int i = first; i < outputs.count; i++) {
        if (i - first < turn->state.count)
            turn->state.items[i - first] = outputs.items[i];
        else
            LIST_PUSH(node->arena, turn->rows, outputs.items[i]);
    }
}

/* ---- If ---- */

static Status import_if(Node *node)
{
    const Onnx__Graph *then_branch, *else_branch;
    TRY(find_subgraph(node, "then_branch", node->output_count, &then_branch));
    TRY(find_subgraph(node, "else_branch", node->output_count, &else_branch));
    bool holds = false;
    Stages outputs;
    TRY(evaluate_condition(node, node->inputs[0], &holds));
    TRY(subgraph_import(node, holds ? then_branch : else_branch, (Stages){0}, &outputs));
    set_outputs(node, outputs, (Stages){0});
    return OK;
}

/* ---- Loop ---- */

static Status take_loop_turn(Node *node, Turn *turn, void *body)
{
    Tuple condition_shape = node->inputs[1] ? shape_of(node->inputs[1]) : (Tuple){0};
    Stage *holds = node_helper(node, "condition", DTYPE_BOOL, condition_shape);
    Stages inputs = {0}, outputs;
    LIST_PUSH(node->arena, inputs, turn->counter);
    LIST_PUSH(node->arena, inputs, node_define(node, holds, expr_bool(node->pool, true)));
    FOR_EACH (state, turn->state)
        LIST_PUSH(node->arena, inputs, *state);
    TRY(subgraph_import(node, body, inputs, &outputs));
    turn->condition = outputs.items[0];
    if (turn->condition->type != DTYPE_BOOL || sequence_items(turn->condition))
        return node_invalid("the body's first output: expected bool, got %s",
                            dtype_name(turn->condition->type));
    end_turn(node, turn, outputs, 1);
    return OK;
}

/* The body's condition counts even if the node has none to start with, as it does in other runtimes. */
static Status find_most_turns(Node *node, const Expr **out_turns)
{
    const Expr *count = expr_index(node->pool, INT64_MAX), *starts = expr_bool(node->pool, true);
    if (node->inputs[0])
        TRY(read_scalar(node, node->inputs[0], &count));
    if (node->inputs[1])
        TRY(read_scalar(node, node->inputs[1], &starts));
    const Expr *turns = expr_select(starts, expr_cast(DTYPE_I64, count), expr_index(node->pool, 0));
    Stage *most = node_define(node, node_helper(node, "most_turns", DTYPE_I64, (Tuple){0}), turns);
    *out_turns = read_at(most, (Tuple){0});
    if (!node->graph->is_differentiated || parts_reads_data(node->parts, most))
        return OK;
    TRY(evaluate_index(node, most, &turns)); /* only a size can be unrolled */
    if (graph_value(turns) >= 0 && graph_value(turns) <= MAX_ELEMENTS)
        *out_turns = turns;
    return OK;
}

static Status import_loop(Node *node)
{
    const Onnx__Graph *body;
    TRY(find_subgraph(node, "body", node->output_count + 1, &body));
    Recurrence loop = {.take_turn = take_loop_turn, .context = (void *)body};
    TRY(gather_inputs(node, 2, node->input_count, &loop.state));
    if (node->output_count < loop.state.count)
        return node_invalid("expected an output for each of %d carried values, got %d", loop.state.count,
                            node->output_count);
    loop.row_count = node->output_count - loop.state.count;
    loop.declared_rows = body->outputs + 1 + loop.state.count;
    TRY(find_most_turns(node, &loop.turns));
    TRY(recurrence_import(node, &loop));
    set_outputs(node, loop.state, loop.stacks);
    return OK;
}

/* ---- Scan ---- */

typedef struct {
    int axis;
    bool is_reversed;
} Course;

typedef struct {
    const Onnx__Graph *body;
    Stages state, scanned;
    Course *courses; /* through each of `scanned` */
    const Expr *length;
} Scan;

static Status read_item(const Node *node, const char *name, int place, int count, int64_t *out_item)
{
    const Onnx__Attribute *list = node_attribute(node, name);
    if (list && list->n_integers != (size_t)count)
        return node_invalid("%s: expected %d items, got %zu", name, count, list->n_integers);
    *out_item = list ? list->integers[place] : 0;
    return OK;
}

/* Through one of `count` tensors. `side` is "input" or "output". */
static Status read_course(const Node *node, const char *side, int place, int count, int rank,
                          Course *out_course)
{
    bool is_old_input = node->opset < 9 && *side == 'i';
    const char *directions =
        is_old_input ? "directions" : arena_format(node->arena, "scan_%s_directions", side);
    int64_t axis = 0, direction = 0;
    TRY(read_item(node, arena_format(node->arena, "scan_%s_axes", side), place, count, &axis));
    TRY(read_item(node, directions, place, count, &direction));
    if (direction != 0 && direction != 1)
        return node_invalid("%s: expected 0 or 1, got %" PRId64, directions, direction);
    out_course->is_reversed = direction;
    return resolve_axis(axis, rank, &out_course->axis);
}

static const Expr *along(Course course, const Expr *length, const Expr *turn)
{
    return course.is_reversed ? expr_sub(expr_add_by(length, -1), turn) : turn;
}

static Stage *define_slice(Node *node, Stage *source, int axis, const Expr *index)
{
    Stage *slice = node_helper(node, "slice", source->type, tuple_without(shape_of(source), axis));
    return node_define(node, slice, read_at(source, tuple_inserting(axes_of(slice), axis, index)));
}

static Status take_scan_turn(Node *node, Turn *turn, void *context)
{
    const Scan *scan = context;
    Stages inputs = {0}, outputs;
    FOR_EACH (state, turn->state)
        LIST_PUSH(node->arena, inputs, *state);
    for (int i = 0; i < scan->scanned.count; i++)
        LIST_PUSH(node->arena, inputs,
                  define_slice(node, scan->scanned.items[i], scan->courses[i].axis,
                               along(scan->courses[i], scan->length, turn->number)));
    TRY(subgraph_import(node, scan->body, inputs, &outputs));
    end_turn(node, turn, outputs, 0);
    return OK;
}

static Status find_courses(Node *node, Scan *scan)
{
    scan->courses = NEW_ARRAY(node->arena, Course, scan->scanned.count);
    for (int i = 0; i < scan->scanned.count; i++) {
        const Stage *input = scan->scanned.items[i];
        TRY(read_course(node, "input", i, scan->scanned.count, input->rank, &scan->courses[i]));
        const Expr *length = input->shape[scan->courses[i].axis];
        if (i > 0 && !node_equal(node, length, scan->length))
            return node_invalid("input \"%s\": expected %" PRId64 " steps, got %" PRId64, input->name,
                                graph_value(scan->length), graph_value(length));
        scan->length = length;
    }
    return OK;
}

static Stage *arrange_stack(Node *node, Stage *stack, Course course)
{
    if (course.axis == 0 && !course.is_reversed)
        return stack;
    Tuple shape = tuple_inserting(tuple_from(shape_of(stack), 1), course.axis, stack->shape[0]);
    Stage *result = node_helper(node, "arranged", stack->type, shape);
    const Expr *turn = along(course, stack->shape[0], result->axes[course.axis]);
    return node_define(node, result,
                       read_at(stack, tuple_join(TUPLE(turn), tuple_without(axes_of(result), course.axis))));
}

/* Gives the final state, and then the scanned outputs. */
static Status run_scan(Node *node, Scan scan, Stages *results)
{
    TRY(find_courses(node, &scan));
    Recurrence loop = {.turns = scan.length,
                       .state = scan.state,
                       .row_count = node->output_count - scan.state.count,
                       .take_turn = take_scan_turn,
                       .context = &scan,
                       .declared_rows = scan.body->outputs + scan.state.count};
    TRY(recurrence_import(node, &loop));
    FOR_EACH (state, loop.state)
        LIST_PUSH(node->arena, *results, *state);
    for (int i = 0; i < loop.row_count; i++) {
        Course course;
        TRY(read_course(node, "output", i, loop.row_count, loop.stacks.items[i]->rank, &course));
        LIST_PUSH(node->arena, *results, arrange_stack(node, loop.stacks.items[i], course));
    }
    return OK;
}

static Stages slice_batch(Node *node, Stages stages, const Expr *row)
{
    Stages slices = {0};
    FOR_EACH (stage, stages)
        LIST_PUSH(node->arena, slices, define_slice(node, *stage, 0, row));
    return slices;
}

static Status take_batch_turn(Node *node, Turn *turn, void *context)
{
    Scan scan = *(const Scan *)context;
    scan.state = slice_batch(node, scan.state, turn->number);
    scan.scanned = slice_batch(node, scan.scanned, turn->number);
    return run_scan(node, scan, &turn->rows);
}

/* In opset 8 every tensor starts with a batch axis, and each row is scanned by itself. */
static Status import_batched_scan(Node *node, Scan scan)
{
    if (node->inputs[0])
        return node_lacks("Scan with sequence_lens (convert the model to opset 9)");
    for (int i = 1; i < node->input_count; i++)
        if (node->inputs[i]->rank == 0 ||
            !node_equal(node, node->inputs[i]->shape[0], node->inputs[1]->shape[0]))
            return node_invalid("input \"%s\": expected the batch as its first axis", node->inputs[i]->name);
    Recurrence batch = {.turns = node->inputs[1]->shape[0],
                        .row_count = node->output_count,
                        .take_turn = take_batch_turn,
                        .context = &scan,
                        .declared_rows = scan.body->outputs};
    TRY(recurrence_import(node, &batch));
    set_outputs(node, batch.stacks, (Stages){0});
    return OK;
}

static Status import_scan(Node *node)
{
    int first = node->opset < 9;
    int64_t scanned_count = node_integer(node, "num_scan_inputs", 0);
    if (scanned_count < 1 || scanned_count > node->input_count - first)
        return node_invalid("num_scan_inputs: expected from 1 to %d, got %" PRId64, node->input_count - first,
                            scanned_count);
    Scan scan = {0};
    TRY(find_subgraph(node, "body", node->output_count, &scan.body));
    TRY(gather_inputs(node, first, node->input_count - (int)scanned_count, &scan.state));
    TRY(gather_inputs(node, node->input_count - (int)scanned_count, node->input_count, &scan.scanned));
    if (node->output_count < scan.state.count)
        return node_invalid("expected an output for each of %d states, got %d", scan.state.count,
                            node->output_count);
    if (node->opset < 9)
        return import_batched_scan(node, scan);
    Stages results = {0};
    TRY(run_scan(node, scan, &results));
    set_outputs(node, results, (Stages){0});
    return OK;
}

const Operator control_operators[] = {
    {"If", "b", import_if, "then_branch:graph else_branch:graph", ANY_NUMBER_OF_OUTPUTS,
     .may_omit_first = true},
    {"Loop", "|ibv*", import_loop, "body:graph", ANY_NUMBER_OF_OUTPUTS, .may_omit_first = true},
    {"Scan", "|a*", import_scan,
     "body:graph num_scan_inputs:int directions:ints scan_input_axes:ints scan_input_directions:ints "
     "scan_output_axes:ints scan_output_directions:ints",
     ANY_NUMBER_OF_OUTPUTS, .may_omit_first = true},
    {0},
};
