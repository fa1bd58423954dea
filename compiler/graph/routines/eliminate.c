/* Gaussian elimination, with the largest element of each column as its pivot. */
#include <string.h>

#include "compiler/graph/routines/routines.h"

typedef struct {
    Arena *arena;
    Stage *result;
    const Expr *side;
    const Expr *turn;  /* the row and column that are being settled */
    const Expr *pivot; /* a counter */
} Eliminator;

static const Expr *element(const Eliminator *eliminator, const Expr *row, const Expr *column)
{
    Stage *result = eliminator->result;
    const Expr *position[MAX_RANK];
    memcpy(position, result->axes, sizeof position);
    position[result->rank - 2] = row;
    position[result->rank - 1] = column;
    return expr_load(result, position);
}

/* A row or column after the turn's, for `for_later` to range over. */
typedef struct {
    const Expr *var, *index;
} Later;

static Later later(const Eliminator *eliminator, const char *name)
{
    const Expr *var = expr_var(name, eliminator->side);
    return (Later){var, expr_add_by(expr_add(eliminator->turn, var), 1)};
}

static const Step *for_later(const Eliminator *eliminator, Later place, const Step *body)
{
    return step_for(place.var, expr_add_by(expr_sub(eliminator->side, eliminator->turn), -1), body);
}

/* A NaN is chosen if there is one, so that it reaches the diagonal. */
static const Step *find_pivot(const Eliminator *eliminator)
{
    Later row = later(eliminator, "row");
    const Expr *size = expr_unary(EXPR_ABS, element(eliminator, row.index, eliminator->turn));
    const Expr *best = expr_unary(EXPR_ABS, element(eliminator, eliminator->pivot, eliminator->turn));
    const Expr *is_better = expr_or(expr_less(best, size), expr_not(expr_equal(size, size)));
    return STEPS(
        eliminator->arena, step_set(eliminator->pivot, eliminator->turn),
        for_later(eliminator, row, step_if(is_better, step_set(eliminator->pivot, row.index), NULL)));
}

/* Exchanging two rows negates the determinant, and so does negating one. */
static const Step *exchange_rows(const Eliminator *eliminator)
{
    const Expr *column = expr_var("column", eliminator->side), *turn = eliminator->turn;
    const Expr *upper = element(eliminator, turn, column),
               *lower = element(eliminator, eliminator->pivot, column);
    const Expr *spare = element(eliminator, eliminator->side, expr_index(turn->pool, 0));
    const Step *exchange = STEPS(eliminator->arena, step_set(spare, upper), step_set(upper, lower),
                                 step_set(lower, expr_unary(EXPR_NEG, spare)));
    return step_if(expr_less(turn, eliminator->pivot), step_for(column, eliminator->side, exchange), NULL);
}

/* Each row's factor takes the place of the element that it clears. */
static const Step *clear_column(const Eliminator *eliminator)
{
    Later row = later(eliminator, "row"), column = later(eliminator, "column");
    const Expr *turn = eliminator->turn, *pivot = element(eliminator, turn, turn);
    const Expr *factor = element(eliminator, row.index, turn),
               *target = element(eliminator, row.index, column.index);
    const Expr *rest = expr_sub(target, expr_mul(factor, element(eliminator, turn, column.index)));
    const Step *subtract = STEPS(eliminator->arena, step_set(factor, expr_div(factor, pivot)),
                                 for_later(eliminator, column, step_set(target, rest)));
    return step_if(expr_equal(pivot, expr_real(turn->pool, pivot->type, 0)), NULL,
                   for_later(eliminator, row, subtract));
}

void graph_eliminate(Graph *graph, Stage *result, Stage *matrices)
{
    Arena *arena = graph->arena;
    const Expr *side = matrices->shape[matrices->rank - 1], *position[MAX_RANK];
    Eliminator eliminator = {arena, result, side, expr_var("turn", side), step_counter(graph->pool, "pivot")};
    memcpy(position, result->axes, sizeof position);
    position[result->rank - 2] = expr_var("row", side);
    const Step *copy = step_set(expr_load(result, position), stage_read(matrices, position));
    Phase phases[] = {
        phase_over(arena, position, NULL, result->rank, copy),
        {.body = step_for(
             eliminator.turn, side,
             STEPS(arena, find_pivot(&eliminator), exchange_rows(&eliminator), clear_column(&eliminator)))},
    };
    for (int axis = 0; axis < result->rank - 2; axis++)
        LIST_PUSH(arena, phases[1].rows, result->axes[axis]);
    graph_run(graph, "eliminate", result, phases, COUNT_OF(phases));
}
