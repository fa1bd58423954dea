#include "compiler/onnx/tuple.h"

#include <assert.h>
#include <inttypes.h>

#include "compiler/graph/graph.h"

static Tuple tuple_of(const Expr *const *items, int count)
{
    Tuple tuple = {0};
    for (int i = 0; i < count; i++)
        tuple_push(&tuple, items[i]);
    return tuple;
}

Tuple shape_of(const Stage *stage)
{
    return tuple_of(stage->shape, stage->rank);
}

Tuple axes_of(const Stage *stage)
{
    return tuple_of(stage->axes, stage->rank);
}

const Expr *read_at(Stage *stage, Tuple position)
{
    assert(position.count == stage->rank);
    return stage_read(stage, position.at);
}

void tuple_push(Tuple *tuple, const Expr *item)
{
    assert(tuple->count < MAX_RANK);
    tuple->at[tuple->count++] = item;
}

Tuple tuple_join(Tuple first, Tuple second)
{
    for (int i = 0; i < second.count; i++)
        tuple_push(&first, second.at[i]);
    return first;
}

Tuple tuple_part(Tuple tuple, int begin, int end)
{
    return tuple_of(tuple.at + begin, end - begin);
}

Tuple tuple_from(Tuple tuple, int begin)
{
    return tuple_part(tuple, begin, tuple.count);
}

Tuple tuple_with(Tuple tuple, int axis, const Expr *item)
{
    tuple.at[axis] = item;
    return tuple;
}

Tuple tuple_without(Tuple tuple, int axis)
{
    return tuple_join(tuple_part(tuple, 0, axis), tuple_from(tuple, axis + 1));
}

Tuple tuple_inserting(Tuple tuple, int axis, const Expr *item)
{
    return tuple_join(tuple_join(tuple_part(tuple, 0, axis), TUPLE(item)), tuple_from(tuple, axis));
}

Tuple tuple_swapping(Tuple tuple, int first, int second)
{
    return tuple_with(tuple_with(tuple, first, tuple.at[second]), second, tuple.at[first]);
}

const Expr *tuple_product(ExprPool *pool, Tuple tuple)
{
    const Expr *product = expr_index(pool, 1);
    for (int i = 0; i < tuple.count; i++)
        product = expr_mul(product, tuple.at[i]);
    return product;
}

const Expr *tuple_ravel(ExprPool *pool, Tuple shape, Tuple position)
{
    const Expr *number = expr_index(pool, 0);
    for (int axis = 0; axis < shape.count; axis++)
        number = expr_add(expr_mul(number, shape.at[axis]), position.at[axis]);
    return number;
}

Tuple tuple_unravel(Tuple shape, const Expr *number)
{
    Tuple position = {0};
    for (int axis = 0; axis < shape.count; axis++) {
        const Expr *index = expr_div(number, tuple_product(number->pool, tuple_from(shape, axis + 1)));
        tuple_push(&position, axis == 0 ? index : expr_mod(index, shape.at[axis]));
    }
    return position;
}

const char *tuple_text(Arena *arena, Tuple shape)
{
    Text text = {.arena = arena};
    for (int axis = 0; axis < shape.count; axis++)
        text_format(&text, "%s%" PRId64, axis ? ", " : "", graph_value(shape.at[axis]));
    return arena_format(arena, "[%s]", text_string(&text));
}
