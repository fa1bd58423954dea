#include "daemon/service/carried.h"

#include <string.h>

#include "backends/buffer.h"
#include "daemon/service/cargo.h"

/* A GPU sends all of a run's rows back, however few turns it had time for. */
enum { ROW_BYTES_OF_RUN = 4 << 20 };

static char *data_at(const Execution *execution, int64_t offset)
{
    return (char *)execution->region->memory.data + offset;
}

void carried_complete_call(Arena *arena, const Execution *execution, FunctionCall *call)
{
    const FunctionCall *own = &execution->invocation.call;
    call->carried_count = execution->carried.tensors.count;
    call->input_count = own->input_count + call->carried_count;
    call->inputs = own->inputs;
    if (call->carried_count == 0)
        return;
    Tensor *inputs = NEW_ARRAY(arena, Tensor, call->input_count), *next = inputs;
    for (int i = 0; i < own->input_count; i++)
        *next++ = own->inputs[i];
    FOR_EACH (carried, execution->carried.tensors) {
        size_t bytes = (size_t)tensor_bytes(&carried->tensor);
        *next = carried->tensor;
        if (bytes <= SMALL_TENSOR_BYTES)
            next->data = arena_copy(arena, data_at(execution, carried->offset), bytes);
        next++;
    }
    call->inputs = inputs;
}

void carried_clear(Carried *carried)
{
    arena_free(&carried->arena);
    *carried = (Carried){0};
}

/* ---- Outputs ---- */

static const char *keep_name(Carried *carried, const char *name)
{
    int place = names_position(carried->names, name);
    if (place >= 0)
        return carried->names.items[place];
    LIST_PUSH(&carried->arena, carried->names, arena_string(&carried->arena, name, strlen(name)));
    return carried->names.items[carried->names.count - 1];
}

/* As that turn of the run wrote it. */
static CarriedTensor output_of_turn(Execution *execution, int output, int turn)
{
    const Program *program = execution_program(execution);
    int slot = program->input_count + output;
    CarriedTensor carried = {execution->slots[slot],
                             .room = buffer_align(tensor_bytes(&execution->slots[slot]))};
    carried.tensor.name = keep_name(&execution->carried, program->part.outputs.items[output]);
    carried.offset = execution->offsets[slot] + turn % loop_copies(&execution->loop, output) * carried.room;
    return carried;
}

static bool have_one_shape(const Tensor *a, int first_axis, const Tensor *b)
{
    return a->type == b->type && a->rank - first_axis == b->rank &&
           memcmp(a->shape + first_axis, b->shape, (size_t)b->rank * sizeof *b->shape) == 0;
}

/* ---- Loops ---- */

static OpenLoop innermost_loop(const Carried *carried)
{
    return carried->loops.items[carried->loops.count - 1];
}

static int64_t turns_left(const Execution *execution)
{
    const CarriedTensor *limit = &execution->carried.tensors.items[innermost_loop(&execution->carried).limit];
    int64_t most, taken;
    memcpy(&most, data_at(execution, limit[0].offset), sizeof most);
    memcpy(&taken, data_at(execution, limit[1].offset), sizeof taken);
    return most > taken ? most - taken : 0;
}

static void close_loop(Carried *carried)
{
    OpenLoop loop = innermost_loop(carried);
    CarriedTensor *limit = &carried->tensors.items[loop.limit];
    memmove(limit, limit + 1, (size_t)loop.state_count * sizeof *limit);
    carried->tensors.count--;
    for (int i = loop.first_stack; i < carried->stacks.count; i++)
        LIST_PUSH(&carried->arena, carried->tensors, carried->stacks.items[i]);
    carried->stacks.count = loop.first_stack;
    carried->loops.count--;
}

/* Only the last part of a turn that has several could be repeated, and a new shape needs new sizes. */
static bool repeats_as_it_is(const Execution *execution)
{
    const Program *program = execution_program(execution);
    if (!program->part.is_steady || program->segments.count > 1 || execution->invocation.dumps)
        return false;
    OpenLoop loop = innermost_loop(&execution->carried);
    if (execution->carried.tensors.count != loop.limit + 1 + loop.state_count)
        return false;
    const Tensor *next = &execution->slots[program->input_count], *state = next - loop.state_count;
    for (int i = 0; i < loop.state_count; i++)
        if (!have_one_shape(&state[i], 0, &next[i]))
            return false;
    return true;
}

LoopCommand carried_plan_turns(Arena *arena, const Execution *execution)
{
    if (!repeats_as_it_is(execution))
        return (LoopCommand){0};
    const Program *program = execution_program(execution);
    int state_count = program->part.state_count;
    int64_t *feeds = NEW_ARRAY(arena, int64_t, program->output_count),
            row_bytes = ROW_BYTES_OF_RUN / MAX_TURNS;
    for (int i = 0; i < program->output_count; i++) {
        feeds[i] = i < state_count ? program->input_count - state_count + i : FEEDS_NO_INPUT;
        if (i >= state_count)
            buffer_place(&row_bytes, tensor_bytes(&execution->slots[program->input_count + i]));
    }
    int64_t turns = turns_left(execution), fitting = ROW_BYTES_OF_RUN / row_bytes;
    turns = turns < fitting ? turns : fitting;
    return turns > 1 ? (LoopCommand){(int)turns, feeds, program->output_count} : (LoopCommand){0};
}

/* ---- Rows ---- */

static CarriedTensor start_stack(const Tensor *row)
{
    CarriedTensor stack = {.tensor = {.name = row->name, .type = row->type, .rank = row->rank + 1}};
    memcpy(stack.tensor.shape + 1, row->shape, (size_t)row->rank * sizeof *row->shape);
    return stack;
}

static Status refuse_row(const Tensor *stack, const Tensor *row)
{
    Arena arena = {0};
    Text text = {.arena = &arena};
    tensor_print_type(&text, stack);
    text_format(&text, " so far, and the next is ");
    tensor_print_type(&text, row);
    Status status = status_error(STATUS_INVALID_ARGUMENT,
                                 "\"%s\": each turn of a loop must give rows of one shape, but they are %s",
                                 row->name, text_string(&text));
    arena_free(&arena);
    return status;
}

/* A stack that is full moves to twice the room, unless the loop's limit says that less will do. */
static Status make_room(Execution *execution, CarriedTensor *stack, int64_t row_bytes, int turns)
{
    int64_t held = stack->tensor.shape[0], left = turns_left(execution);
    if ((held + turns) * row_bytes <= stack->room)
        return OK;
    int64_t more = held + turns < left ? held + turns : left, offset = 0;
    int64_t room = buffer_align((held + more) * row_bytes);
    TRY(cargo_extend(execution, room, &offset));
    memcpy(data_at(execution, offset), data_at(execution, stack->offset), (size_t)(held * row_bytes));
    stack->offset = offset;
    stack->room = room;
    return OK;
}

static Status stack_rows(Execution *execution, int output, int turns)
{
    Carried *carried = &execution->carried;
    OpenLoop loop = innermost_loop(carried);
    CarriedTensor rows = output_of_turn(execution, output, 0);
    int place = loop.first_stack + output - loop.state_count;
    if (place == carried->stacks.count)
        LIST_PUSH(&carried->arena, carried->stacks, start_stack(&rows.tensor));
    CarriedTensor *stack = &carried->stacks.items[place];
    if (!have_one_shape(&stack->tensor, 1, &rows.tensor))
        return refuse_row(&stack->tensor, &rows.tensor);
    int64_t row_bytes = tensor_bytes(&rows.tensor);
    TRY(make_room(execution, stack, row_bytes, turns));
    for (int turn = 0; turn < turns; turn++)
        memcpy(data_at(execution, stack->offset + stack->tensor.shape[0]++ * row_bytes),
               data_at(execution, rows.offset + turn * rows.room), (size_t)row_bytes);
    return OK;
}

/* ---- Parts ---- */

static Status end_turns(Execution *execution, int turns)
{
    Carried *carried = &execution->carried;
    const Program *program = execution_program(execution);
    OpenLoop loop = innermost_loop(carried);
    int rows_end = program->output_count - program->part.has_condition;
    for (int output = loop.state_count; output < rows_end; output++)
        TRY(stack_rows(execution, output, turns));
    carried->tensors.count = loop.limit + 1;
    for (int output = 0; output < loop.state_count; output++)
        LIST_PUSH(&carried->arena, carried->tensors, output_of_turn(execution, output, turns - 1));
    bool is_stopped =
        program->part.has_condition && !*data_at(execution, output_of_turn(execution, rows_end, 0).offset);
    if (is_stopped || turns_left(execution) == 0)
        close_loop(carried);
    return OK;
}

Status carried_take_outputs(Execution *execution, int turns)
{
    Carried *carried = &execution->carried;
    const Program *program = execution_program(execution);
    if (program->part.kind == PART_TURN)
        return end_turns(execution, turns > 1 ? turns : 1);
    for (int output = 0; output < program->output_count; output++)
        LIST_PUSH(&carried->arena, carried->tensors, output_of_turn(execution, output, 0));
    if (program->part.kind != PART_BEFORE_LOOP)
        return OK;
    int state_count = program->part.state_count;
    LIST_PUSH(&carried->arena, carried->loops,
              (OpenLoop){carried->tensors.count - state_count - 1, state_count, carried->stacks.count});
    if (turns_left(execution) == 0)
        close_loop(carried);
    return OK;
}
