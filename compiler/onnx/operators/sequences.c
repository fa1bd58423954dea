/* Sequences that stay inside a model. Their lengths and positions are fixed at import, under guards. */
#include <inttypes.h>

#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/model/elements.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/sequence.h"
#include "compiler/onnx/support/compose.h"

enum { MAX_SEQUENCE_LENGTH = 4096 };

static Status check_length(int64_t length)
{
    return length > MAX_SEQUENCE_LENGTH ? node_lacks("sequences of more than %d tensors", MAX_SEQUENCE_LENGTH)
                                        : OK;
}

static Status give_sequence(Node *node, DType type, Stages items)
{
    node->outputs[0] = sequence_new(node->arena, node_name(node), type, items);
    return check_length(items.count);
}

/* From the input at `input`, or else `last`, which is also the most that it may be. */
static Status read_position(Node *node, int input, int last, int *out_position)
{
    int count = sequence_items(node->inputs[0])->count;
    const Expr *given = expr_index(node->pool, last);
    if (node->inputs[input])
        TRY(evaluate_index(node, node->inputs[input], &given));
    int64_t position = graph_fix(node->graph, given);
    if (position < -count || position > last)
        return node_invalid("position %" PRId64 " is out of range for a sequence of %d", position, count);
    *out_position = (int)(position < 0 ? position + count : position);
    return OK;
}

static Status import_empty(Node *node)
{
    DType type = DTYPE_F32;
    if (node_attribute(node, "dtype"))
        TRY(onnx_element_type(node_integer(node, "dtype", 0), &type));
    return give_sequence(node, type, (Stages){0});
}

static Status import_construct(Node *node)
{
    return give_sequence(node, node->type, (Stages){.items = node->inputs, .count = node->input_count});
}

static Status import_insert(Node *node)
{
    Stages old = *sequence_items(node->inputs[0]), items = {0};
    int position = 0;
    TRY(read_position(node, 2, old.count, &position));
    for (int i = 0; i <= old.count; i++)
        LIST_PUSH(node->arena, items, i == position ? node->inputs[1] : old.items[i - (i > position)]);
    return give_sequence(node, node->type, items);
}

static Status import_erase(Node *node)
{
    Stages old = *sequence_items(node->inputs[0]), items = {0};
    int position = 0;
    TRY(read_position(node, 1, old.count - 1, &position));
    for (int i = 0; i < old.count; i++)
        if (i != position)
            LIST_PUSH(node->arena, items, old.items[i]);
    return give_sequence(node, node->type, items);
}

static Status import_at(Node *node)
{
    const Stages *items = sequence_items(node->inputs[0]);
    int position = 0;
    TRY(read_position(node, 1, items->count - 1, &position));
    node->outputs[0] = items->items[position];
    return OK;
}

static Status import_length(Node *node)
{
    compose_scalar(node, NULL, DTYPE_I64, expr_index(node->pool, sequence_items(node->inputs[0])->count));
    return OK;
}

/* ---- Splitting and joining ---- */

/* One length stands for as many parts as it takes, of which the last may be shorter. */
static Status read_lengths(Node *node, const Expr *size, Exprs *out_lengths)
{
    Stage *split = node->inputs[1];
    if (split && split->rank > 0)
        return evaluate_list(node, "split", 1, out_lengths);
    const Expr *given = expr_index(node->pool, 1);
    if (split)
        TRY(evaluate_index(node, split, &given));
    int64_t length = graph_fix(node->graph, given);
    if (length < 1 || length > MAX_ELEMENTS)
        return node_invalid("split: expected a positive length, got %" PRId64, length);
    int64_t count = graph_fix(node->graph, expr_ceil_div_by(size, length));
    TRY(check_length(count));
    for (int64_t i = 0; i < count; i++)
        LIST_PUSH(node->arena, *out_lengths,
                  i + 1 < count || length == 1 ? expr_index(node->pool, length)
                                               : expr_add_by(size, -i * length));
    return OK;
}

static Stage *define_item(Node *node, int axis, const Expr *start, const Expr *length)
{
    Stage *input = node->inputs[0];
    if (!node->inputs[1] && !node_integer(node, "keepdims", 1)) {
        Stage *item = node_helper(node, "item", node->type, tuple_without(shape_of(input), axis));
        return node_define(node, item, read_at(input, tuple_inserting(axes_of(item), axis, start)));
    }
    Stage *item = node_helper(node, "item", node->type, tuple_with(shape_of(input), axis, length));
    return node_define(node, item,
                       read_at(input, tuple_with(axes_of(item), axis, expr_add(start, item->axes[axis]))));
}

static Status import_split(Node *node)
{
    const Stage *input = node->inputs[0];
    int axis = 0;
    Exprs lengths = {0};
    Stages items = {0};
    TRY(resolve_axis(node_integer(node, "axis", 0), input->rank, &axis));
    TRY(read_lengths(node, input->shape[axis], &lengths));
    const Expr *start = expr_index(node->pool, 0);
    FOR_EACH (length, lengths) {
        TRY(node_check_shape(node, tuple_with(shape_of(input), axis, *length)));
        LIST_PUSH(node->arena, items, define_item(node, axis, start, *length));
        start = expr_add(start, *length);
    }
    if (!node_equal(node, start, input->shape[axis]))
        return node_invalid("the parts add up to %" PRId64 ", but axis %d has size %" PRId64,
                            graph_value(start), axis, graph_value(input->shape[axis]));
    return give_sequence(node, node->type, items);
}

static Status import_concat(Node *node)
{
    TRY(node_require(node, "axis"));
    const Stages *items = sequence_items(node->inputs[0]);
    if (items->count == 0)
        return node_invalid("the sequence is empty");
    Stages parts = {0};
    FOR_EACH (item, *items) {
        Stage *part = *item;
        if (node_integer(node, "new_axis", 0))
            TRY(compose(node, &part, OPERANDS(part), "part = Unsqueeze axes=%" PRId64,
                        node_integer(node, "axis", 0)));
        LIST_PUSH(node->arena, parts, part);
    }
    return compose(node, NULL, parts, "0 = Concat axis=@");
}

const Operator sequences_operators[] = {
    {"SequenceEmpty", "", import_empty, .attributes = "dtype:type"},
    {"SequenceConstruct", "A*", .import = import_construct},
    {"SequenceInsert", "SA|i", .import = import_insert},
    {"SequenceErase", "S|i", .import = import_erase},
    {"SequenceAt", "Si", .import = import_at},
    {"SequenceLength", "S", .import = import_length},
    {"SplitToSequence", "A|i", import_split, .attributes = "axis:int keepdims:int"},
    {"ConcatFromSequence", "S", import_concat, .attributes = "axis:int new_axis:int"},
    {0},
};
