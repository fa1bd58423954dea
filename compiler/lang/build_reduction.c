/* Reductions. A stage holds one, and evaluates it unconditionally. So a statement's first unconditional
 * reduction stays in its stage, and each other becomes a stage of its own. */
#include "compiler/graph/indices/bounds.h"
#include "compiler/graph/scalar.h"
#include "compiler/lang/builder.h"
#include "compiler/lang/builtins.h"

const Expr *build_var(Builder *builder, const Node *index, const Expr *extent)
{
    const Expr *var = expr_var(index->kind == NODE_REST ? "rest" : index->name, extent);
    index->symbol->value = var;
    LIST_PUSH(builder->graph->arena, builder->vars, var);
    return var;
}

void check_operation_count(Builder *builder, const Node *node, const Expr *body)
{
    if (expr_nodes(body).count > MAX_STAGE_NODES)
        build_fail(
            builder, body->type,
            source_error(node->place,
                         "this has over %d distinct values and operations; define a part of it separately",
                         MAX_STAGE_NODES));
}

Stage *build_stage(Builder *builder, const char *name, DType type, Exprs vars, const Expr *body)
{
    const Expr *shape[MAX_RANK] = {0};
    const char *axis_names[MAX_RANK] = {0};
    for (int axis = 0; axis < vars.count; axis++) {
        shape[axis] = vars.items[axis]->extent;
        axis_names[axis] = vars.items[axis]->name;
    }
    Stage *stage = graph_declare(builder->graph, name, type, vars.count, shape, axis_names);
    graph_define(builder->graph, stage, expr_substitute(body, vars.items, stage->axes, vars.count));
    return stage;
}

/* A range that depends on indices, as in `k < i + 1`, runs to its greatest end, under a condition. */
static const Expr *build_extent(Builder *builder, const Node *node, const Expr **out_end)
{
    const Expr *end = build_value(builder, node, DTYPE_I64), *zero = expr_index(builder->graph->pool, 0);
    if (!end->has_vars && !end->has_loads)
        end = build_size(builder, node);
    const Expr *extent = bounds_greatest(end);
    *out_end = end;
    if (!extent)
        return build_fail(builder, DTYPE_I64,
                          source_error(node->place,
                                       "a range must be bounded by sizes; to end where data says, "
                                       "range over a size and test the index with ?:"));
    return graph_decide(builder->graph, expr_less_equal(zero, extent)) ? extent : zero;
}

/* Brings the indices into scope, and adds any conditions on them to the facts. */
static void open_ranges(Builder *builder, Ranges ranges)
{
    FOR_EACH (range, ranges) {
        const Expr *end = builder->rest_size;
        const Expr *extent = range->extent ? build_extent(builder, range->extent, &end) : end;
        const Expr *var = build_var(builder, range->index, extent);
        if (end->has_vars)
            LIST_PUSH(builder->graph->arena, builder->facts, expr_less(var, end));
    }
}

/* The body where the facts hold, and elsewhere what the combiner ignores. They are tested outermost first,
 * since one may guard a read in the next. */
static const Expr *under_facts(const Builder *builder, ExprKind combiner, const Expr *body)
{
    const Expr *identity = expr_constant(body->pool, body->type, scalar_identity(combiner, body->type));
    for (int i = builder->facts.count - 1; i >= 0; i--)
        body = expr_select(builder->facts.items[i], body, identity);
    return body;
}

/* Over the innermost `var_count` variables. */
static const Expr *reduce(const Builder *builder, ExprKind combiner, const Expr *body, int var_count)
{
    return expr_reduce(combiner, under_facts(builder, combiner, body),
                       builder->vars.items + builder->vars.count - var_count, var_count);
}

/* Gives the value a stage, with an axis for each variable that it uses but the innermost `bound_count`, and
 * reads that. */
static const Expr *hoist(Builder *builder, const Node *node, const char *role, const Expr *value,
                         int bound_count)
{
    check_operation_count(builder, node, value);
    Exprs axes = {0};
    for (int i = 0; i < builder->vars.count - bound_count; i++) {
        if (expr_uses(value, builder->vars.items[i]))
            LIST_PUSH(builder->graph->arena, axes, builder->vars.items[i]);
    }
    if (axes.count > MAX_RANK)
        return build_fail(
            builder, value->type,
            source_error(node->place,
                         "this needs a tensor of more than %d axes, one for each index that it uses",
                         MAX_RANK));
    const char *name = arena_format(builder->graph->arena, "%s/%s", builder->tensor, role);
    return expr_load(build_stage(builder, name, value->type, axes, value), axes.items);
}

/* The least index at which the body has its extreme value. A NaN is more extreme than any number. */
static const Expr *first_extreme(Builder *builder, const Node *node, const Expr *body)
{
    ExprKind combiner = node->reduction->combiner;
    if (!stage_mark_searched(body)) {
        body = hoist(builder, node, "values", under_facts(builder, combiner, body), 0);
        stage_mark_searched(body);
    }
    const Expr *extreme = hoist(builder, node, "extreme", reduce(builder, combiner, body, 1), 1);
    const Expr *found = expr_equal(body, extreme);
    if (dtype_is_float(body->type))
        found = expr_or(found, expr_not(expr_equal(body, body)));
    const Expr *index = builder->vars.items[builder->vars.count - 1];
    return reduce(builder, EXPR_MIN, expr_select(found, index, expr_index(body->pool, INT64_MAX)), 1);
}

const Expr *build_reduction(Builder *builder, const Node *node, DType type)
{
    int outer_vars = builder->vars.count, outer_facts = builder->facts.count;
    bool could_keep = builder->can_keep_reduction, is_kept = could_keep && outer_facts == 0;
    builder->can_keep_reduction = false;
    open_ranges(builder, node->ranges);

    bool gives_position = node->reduction->gives_position;
    DType body_type = gives_position ? node->args.items[0]->type.dtype : type;
    /* Kernels have no order for bools, so they are combined as bytes. */
    const Expr *body =
        build_value(builder, node->args.items[0], body_type == DTYPE_BOOL ? DTYPE_U8 : body_type);
    const Expr *result = gives_position
                             ? first_extreme(builder, node, body)
                             : reduce(builder, node->reduction->combiner, body, node->ranges.count);
    if (!is_kept)
        result = hoist(builder, node, node->name, result, node->ranges.count);

    builder->can_keep_reduction = could_keep && !is_kept;
    builder->vars.count = outer_vars;
    builder->facts.count = outer_facts;
    return result;
}
