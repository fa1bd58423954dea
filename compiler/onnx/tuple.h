/* One index for each axis: a shape, or a position in one. Tuples are passed by value. */
#pragma once

#include "compiler/graph/stage.h"

typedef struct {
    int count;
    const Expr *at[MAX_RANK];
} Tuple;

#define TUPLE(...) ((Tuple){COUNT_OF(((const Expr *[]){__VA_ARGS__})), {__VA_ARGS__}})

Tuple shape_of(const Stage *stage);
Tuple axes_of(const Stage *stage);

/* The stage's element there, widened to the type that arithmetic uses. */
const Expr *read_at(Stage *stage, Tuple position);

/* The caller sees to it that the result has at most MAX_RANK items. */
void tuple_push(Tuple *tuple, const Expr *item);
Tuple tuple_join(Tuple first, Tuple second);

/* Items [begin, end), items from `begin` on, and a copy with one item changed. */
Tuple tuple_part(Tuple tuple, int begin, int end);
Tuple tuple_from(Tuple tuple, int begin);
Tuple tuple_with(Tuple tuple, int axis, const Expr *item);

/* Copies with one item fewer, with one more, and with two exchanged. */
Tuple tuple_without(Tuple tuple, int axis);
Tuple tuple_inserting(Tuple tuple, int axis, const Expr *item);
Tuple tuple_swapping(Tuple tuple, int first, int second);

const Expr *tuple_product(ExprPool *pool, Tuple tuple);

/* Between a position in a shape, and its number in row-major order. */
const Expr *tuple_ravel(ExprPool *pool, Tuple shape, Tuple position);
Tuple tuple_unravel(Tuple shape, const Expr *number);

/* "[2, 3]": the sizes in the request being planned, for a message. */
const char *tuple_text(Arena *arena, Tuple shape);
