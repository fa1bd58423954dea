#include "compiler/onnx/fixed_batch.h"

#include <string.h>

enum { NO_AXIS = -1 };

static int find_rows(const FixedBatch *batch, Tuple shape)
{
    for (int axis = 0; axis < shape.count; axis++)
        if (expr_uses(shape.at[axis], batch->rows))
            return axis;
    return NO_AXIS;
}

static int64_t count_before(const Node *node, Tuple shape, int end)
{
    return graph_value(tuple_product(node->pool, tuple_part(shape, 0, end)));
}

/* Of a size that grows with the batch. */
static int64_t as_declared(const FixedBatch *batch, int64_t size)
{
    return size / graph_value(batch->rows) * batch->declared_rows;
}

/* An axis of just the declared rows, about where the input has them; or else the one that they merge into,
 * which is seldom the last. */
static int guess_axis(const Node *node, const FixedBatch *batch, int inferred, Tuple target)
{
    Tuple source = shape_of(node->inputs[0]);
    int source_axis = find_rows(batch, source);
    int64_t known = count_before(node, target, target.count);
    if (source_axis == NO_AXIS || find_rows(batch, target) != NO_AXIS || known == 0)
        return NO_AXIS;
    if (inferred >= 0)
        target.at[inferred] =
            expr_index(node->pool, as_declared(batch, count_before(node, source, source.count)) / known);
    int64_t earliest = count_before(node, source, source_axis);
    int64_t latest = count_before(node, source, source_axis + 1) / graph_value(batch->rows);
    int merged = NO_AXIS;
    for (int axis = 0; axis < target.count; axis++) {
        int64_t before = count_before(node, target, axis), size = graph_value(target.at[axis]);
        if (size == batch->declared_rows && before >= earliest && before <= latest)
            return axis;
        bool is_likelier = merged == NO_AXIS || (before <= earliest && axis + 1 < target.count);
        if (is_likelier && size % batch->declared_rows == 0)
            merged = axis;
    }
    return merged;
}

static int row_axis(const Node *node, FixedBatch *batch, int inferred, Tuple target)
{
    FOR_EACH (known, batch->row_axes)
        if (strcmp(known->output, node_name(node)) == 0)
            return known->axis;
    int axis = batch->is_trial ? guess_axis(node, batch, inferred, target) : NO_AXIS;
    if (axis != NO_AXIS)
        LIST_PUSH(node->arena, batch->row_axes, (RowAxis){node_name(node), axis});
    return axis;
}

void fixed_batch_resize(const Node *node, FixedBatch *batch, int inferred, Tuple *target)
{
    int axis = row_axis(node, batch, inferred, *target);
    if (axis == NO_AXIS || axis == inferred || axis >= target->count)
        return;
    const Expr *declared = expr_index(node->pool, batch->declared_rows);
    if (node_is(node, expr_mod(target->at[axis], declared), 0))
        target->at[axis] = expr_mul(expr_div(target->at[axis], declared), batch->rows);
}
