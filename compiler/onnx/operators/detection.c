/* NonMaxSuppression: for each image and class, the best boxes that do not overlap better ones too much. */
#include "compiler/graph/routines/routines.h"
#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/support/formula.h"
#include "compiler/onnx/support/partition.h"

enum { BOXES, SCORES, MOST_BOXES, OVERLAP_LIMIT, SCORE_LIMIT };

/* Its extent along each of two directions. */
typedef struct {
    const Expr *low[2], *high[2];
} Box;

static Box read_box(const Node *node, const Expr *image, const Expr *number)
{
    bool has_centre = node_integer(node, "center_point_box", 0);
    Box box;
    for (int side = 0; side < 2; side++) {
        const Expr *a = read_at(node->inputs[BOXES], TUPLE(image, number, expr_index(node->pool, side)));
        const Expr *b = read_at(node->inputs[BOXES], TUPLE(image, number, expr_index(node->pool, side + 2)));
        const Expr *half = expr_mul(b, number_like(b, 0.5));
        box.low[side] = has_centre ? expr_sub(a, half) : expr_min(a, b);
        box.high[side] = has_centre ? expr_add(a, half) : expr_max(a, b);
    }
    return box;
}

static const Expr *box_area(Box box)
{
    const Expr *zero = number_like(box.low[0], 0);
    return expr_mul(expr_max(zero, expr_sub(box.high[0], box.low[0])),
                    expr_max(zero, expr_sub(box.high[1], box.low[1])));
}

/* Their intersection, as a share of their union. Two empty boxes give NaN, which exceeds no limit. */
static const Expr *box_overlap(Box a, Box b)
{
    Box common;
    for (int side = 0; side < 2; side++) {
        common.low[side] = expr_max(a.low[side], b.low[side]);
        common.high[side] = expr_min(a.high[side], b.high[side]);
    }
    return expr_div(box_area(common), expr_sub(expr_add(box_area(a), box_area(b)), box_area(common)));
}

/* Leaves `*value` alone if the node has no such operand. */
static Status read_option(const Node *node, int position, DType type, const Expr **value)
{
    if (!node->inputs[position])
        return OK;
    TRY(read_scalar(node, node->inputs[position], value));
    *value = expr_cast(type, *value);
    return OK;
}

/* `taken` lists places in `order`. */
static Status take_boxes(Node *node, Stage *order, Stage *taken)
{
    DType type = dtype_widened(node->type);
    const Expr *image = taken->axes[0], *kind = taken->axes[1], *length = taken->shape[2];
    const Expr *overlap_limit = expr_real(node->pool, type, 0), *score_limit = NULL;
    Suppression suppression = {expr_var("candidate", length), expr_var("rival", length),
                               .most = expr_index(node->pool, 0)};
    TRY(read_option(node, MOST_BOXES, DTYPE_I64, &suppression.most));
    TRY(read_option(node, OVERLAP_LIMIT, type, &overlap_limit));
    TRY(read_option(node, SCORE_LIMIT, type, &score_limit));
    const Expr *box = read_at(order, TUPLE(image, kind, suppression.candidate));
    const Expr *rival = read_at(order, TUPLE(image, kind, suppression.rival));
    suppression.is_eligible =
        score_limit ? expr_less(score_limit, read_at(node->inputs[SCORES], TUPLE(image, kind, box)))
                    : expr_bool(node->pool, true);
    suppression.clashes =
        expr_less(overlap_limit, box_overlap(read_box(node, image, box), read_box(node, image, rival)));
    graph_suppress(node->graph, taken, suppression);
    return OK;
}

/* One row for each box that was taken: its image, its class and its number. */
static Status list_boxes(Node *node, Stage *order, Stage *taken)
{
    Tuple shape = shape_of(taken);
    Stage *marks = node_helper(node, "marks", DTYPE_BOOL, TUPLE(stage_count(taken, node->pool)));
    const Expr *zero = expr_index(node->pool, 0), *count = NULL;
    node_define(node, marks,
                expr_less_equal(zero, read_at(taken, position_of_element(shape, marks->axes[0]))));
    Partition kept = partition_by(node, marks);
    TRY(evaluate_count(node, kept.count, &count));
    Stage *result = node_output(node, 0, DTYPE_I64, TUPLE(count, expr_index(node->pool, 3)));
    Tuple position = position_of_element(shape, partition_item(&kept, result->axes[0]));
    const Expr *box = read_at(order, tuple_with(position, 2, read_index_at(taken, position, shape.at[2])));
    const Expr *column = result->axes[1], *is_kind = expr_equal(column, expr_index(node->pool, 1));
    node_define(
        node, result,
        expr_select(expr_equal(column, zero), position.at[0], expr_select(is_kind, position.at[1], box)));
    return OK;
}

static Status import_suppression(Node *node)
{
    Stage *scores = node->inputs[SCORES];
    if (scores->rank != 3)
        return node_invalid("scores: expected [images, classes, boxes], got the shape %s",
                            tuple_text(node->arena, shape_of(scores)));
    TRY(node_expect_shape(node, node->inputs[BOXES],
                          TUPLE(scores->shape[0], scores->shape[2], expr_index(node->pool, 4))));
    Stage *order = node_helper(node, "order", DTYPE_I64, shape_of(scores));
    Stage *taken = node_helper(node, "taken", DTYPE_I64, shape_of(scores));
    graph_sort(node->graph, order,
               (Sort){scores, .axis = 2, .is_descending = true, .wanted = scores->shape[2]});
    TRY(take_boxes(node, order, taken));
    return list_boxes(node, order, taken);
}

const Operator detection_operators[] = {
    {"NonMaxSuppression", "FF|iff", import_suppression, .attributes = "center_point_box:int"},
    {0},
};
