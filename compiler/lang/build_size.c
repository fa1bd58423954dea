/* Sizes and indices. The compiler reasons about them as whole numbers, and its proofs would be worthless if
 * they wrapped, so arithmetic that could overflow is refused here. */
#include <math.h>

#include "compiler/graph/scalar.h"
#include "compiler/lang/builder.h"

#define LARGEST_INDEX (INT64_C(1) << 62)

Builder builder_start(Graph *graph)
{
    return (Builder){.graph = graph, .dim_limit = LARGEST_INDEX, .magnitudes = {.arena = graph->arena}};
}

static int64_t largest_dim(const Builder *builder, const Expr *dim)
{
    return dim->value.integer > builder->dim_limit ? dim->value.integer : builder->dim_limit;
}

Status builder_finish(Builder *builder)
{
    Graph *graph = builder->graph;
    FOR_EACH (dim, graph->dims)
        graph_decide(graph, expr_less_equal(*dim, expr_index(graph->pool, largest_dim(builder, *dim))));
    return builder->failure;
}

static double combine_magnitudes(ExprKind kind, double a, double b)
{
    return kind == EXPR_MUL ? a * b : kind == EXPR_ADD || kind == EXPR_SUB ? a + b : fmax(a, b);
}

/* A bound on the absolute value of an index, and of each of its parts. */
static double magnitude(Builder *builder, const Expr *index)
{
    switch (index->kind) {
    case EXPR_CONSTANT: return fabs((double)index->value.integer);
    case EXPR_DIM: return (double)largest_dim(builder, index);
    case EXPR_VAR: return magnitude(builder, index->extent);
    default: break;
    }
    const double *known = expr_map_get(&builder->magnitudes, index);
    if (known)
        return *known;
    double bound = combine_magnitudes(index->kind, magnitude(builder, index->args[0]),
                                      magnitude(builder, index->args[1]));
    expr_map_put(&builder->magnitudes, index, arena_copy(builder->graph->arena, &bound, sizeof bound));
    return bound;
}

void check_overflow(Builder *builder, const Node *node, ExprKind kind, const Expr *a, const Expr *b)
{
    enum { LIMIT_STEP = 1024 };
    if (!a->is_index || !b->is_index || (a->kind == EXPR_CONSTANT && b->kind == EXPR_CONSTANT))
        return;
    while (combine_magnitudes(kind, magnitude(builder, a), magnitude(builder, b)) > (double)LARGEST_INDEX) {
        if (builder->dim_limit == 0) {
            build_fail(builder, DTYPE_I64,
                       source_error(node->place, "this arithmetic on sizes or indices could pass 2^62; if it "
                                                 "is meant to wrap, do it in u64"));
            return;
        }
        builder->dim_limit /= LIMIT_STEP;
        builder->magnitudes = (ExprMap){.arena = builder->graph->arena};
    }
}

/* The operands are settled already, so each is a constant or an index. */
static const Expr *settle_node(const Expr *expr, void *context)
{
    Graph *graph = context;
    if (expr->kind == EXPR_CONSTANT || expr->is_index)
        return expr;
    if (expr->kind == EXPR_LOAD) { /* of a float attribute */
        expr->stage->is_pinned = expr->stage->kind == STAGE_INPUT;
        return expr_constant(graph->pool, expr->type, scalar_read(expr->type, expr->stage->data, 0));
    }
    if (expr->type == DTYPE_BOOL && expr_is_operator(expr->kind))
        return expr_bool(graph->pool, graph_decide(graph, expr));
    const Expr **args = NEW_ARRAY(graph->arena, const Expr *, expr->count);
    for (int i = 0; i < expr->count; i++) {
        const Expr *arg = expr->args[i];
        args[i] = arg->is_index ? expr_index(graph->pool, graph_fix(graph, arg)) : arg;
    }
    return expr_rebuild(expr, args);
}

const Expr *build_size(Builder *builder, const Node *node)
{
    return expr_rewrite(build_value(builder, node, DTYPE_I64), settle_node, builder->graph);
}

bool build_decision(Builder *builder, const Node *condition)
{
    return expr_is(expr_rewrite(build_value(builder, condition, DTYPE_BOOL), settle_node, builder->graph),
                   true);
}
