/* Reads. Each index is proved in range, or tested by `pad`, or checked as the kernel runs. */
#include <inttypes.h>

#include "compiler/graph/indices/bounds.h"
#include "compiler/graph/indices/counterexample.h"
#include "compiler/graph/print.h"
#include "compiler/lang/builder.h"

typedef struct {
    const Node *node;
    const Expr *value, *size;
} Subscript;

typedef LIST(Subscript) Subscripts;

static bool holds(const Builder *builder, const Expr *condition)
{
    return graph_prove(builder->graph, condition, builder->facts.items, builder->facts.count);
}

/* Whether some loop around the node has no turns. */
static bool is_unreached(const Builder *builder)
{
    FOR_EACH (var, builder->vars) {
        const Expr *extent = (*var)->extent;
        if (graph_value(extent) <= 0)
            return graph_decide(builder->graph, expr_less_equal(extent, expr_index(extent->pool, 0)));
    }
    return false;
}

/* The second way to a proof: the least that `slack` can be is a size, and is not negative in this request. */
static bool holds_by_guard(const Builder *builder, const Expr *slack)
{
    const Expr *least = bounds_least(slack);
    return least && graph_value(least) >= 0 &&
           graph_decide(builder->graph, expr_less_equal(expr_index(slack->pool, 0), least));
}

/* The last way: with this request's sizes as numbers. The plan then serves only those sizes. */
static bool holds_at_these_sizes(const Builder *builder, const Expr *condition)
{
    Graph *graph = builder->graph;
    Exprs from = {0}, to = {0}, facts = {0};
    FOR_EACH (dim, graph->dims) {
        LIST_PUSH(graph->arena, from, *dim);
        LIST_PUSH(graph->arena, to, expr_index(graph->pool, graph_value(*dim)));
    }
    FOR_EACH (var, builder->vars) {
        LIST_PUSH(graph->arena, from, *var);
        LIST_PUSH(graph->arena, to,
                  expr_var((*var)->name, expr_index(graph->pool, graph_value((*var)->extent))));
    }
    FOR_EACH (fact, builder->facts)
        LIST_PUSH(graph->arena, facts, expr_substitute(*fact, from.items, to.items, from.count));
    if (!bounds_prove(expr_substitute(condition, from.items, to.items, from.count), facts.items, facts.count))
        return false;
    FOR_EACH (dim, graph->dims)
        graph_fix(graph, *dim);
    return true;
}

static bool prove_ordered(const Builder *builder, const Expr *low, const Expr *high)
{
    const Expr *condition = expr_less_equal(low, high);
    return holds(builder, condition) || holds_by_guard(builder, expr_sub(high, low)) ||
           holds_at_these_sizes(builder, condition);
}

/* Gives " where i is 7 and k is 0". */
static const char *describe_point(Arena *arena, Counterexample point)
{
    Text text = {.arena = arena};
    for (int i = 0; i < point.vars.count; i++)
        text_format(&text, " %s %s is %" PRId64, i ? "and" : "where", point.vars.items[i]->name,
                    point.values[i]);
    return text_string(&text);
}

/* Whether `low <= high` is proved. If it is seen to be false, the op is refused. */
static bool prove_or_refute(Builder *builder, const Node *read, const Subscript *subscript, const Expr *low,
                            const Expr *high, const char *doubt)
{
    if (prove_ordered(builder, low, high))
        return true;
    Counterexample point;
    if (counterexample_find(expr_less_equal(low, high), builder->facts, builder->vars, &point))
        build_fail(
            builder, DTYPE_I64,
            source_error(subscript->node->place,
                         "this index may be %s%.200s: it is %.200s, and that axis of \"%s\" has size %" PRId64
                         "; test it with ?: or put the read in pad(..., FILL)",
                         doubt, describe_point(builder->graph->arena, point), expr_string(subscript->value),
                         read->name, graph_value(subscript->size)));
    return false;
}

/* An index that is neither proved nor refuted is checked as the kernel runs, which is safe at any size. */
static void make_safe(Builder *builder, const Node *read, Subscript *subscript)
{
    const Expr *index = subscript->value, *last = expr_add_by(subscript->size, -1);
    bool has_floor = prove_or_refute(builder, read, subscript, expr_index(index->pool, 0), index, "negative");
    bool has_ceiling = prove_or_refute(builder, read, subscript, index, last, "past the end");
    if (!has_floor || !has_ceiling)
        subscript->value = expr_checked(index, subscript->size, false);
}

/* An operand from a calling graph keeps the axes of `...` apart, so their one index is divided among them. */
static void add_rest_indices(const Builder *builder, const Expr *rest, Exprs *indices)
{
    for (int axis = 0; axis < builder->rest_shape.count; axis++) {
        const Expr *index = rest;
        for (int later = builder->rest_shape.count - 1; later > axis; later--)
            index = expr_div(index, builder->rest_shape.items[later]);
        LIST_PUSH(builder->graph->arena, *indices,
                  axis ? expr_mod(index, builder->rest_shape.items[axis]) : index);
    }
}

static Subscripts build_subscripts(Builder *builder, const Node *read)
{
    const Symbol *tensor = read->symbol;
    Subscripts subscripts = {0};
    for (int axis = 0; axis < tensor->rank; axis++) {
        const Node *node = read->args.items[axis];
        bool is_shifted = tensor->rest_axis >= 0 && axis > tensor->rest_axis;
        int stage_axis = is_shifted ? axis + tensor->stage->rank - tensor->rank : axis;
        Subscript subscript = {node, build_value(builder, node, DTYPE_I64), NULL};
        if (axis != tensor->rest_axis) {
            subscript.size = tensor->stage->shape[stage_axis];
            check_overflow(builder, node, EXPR_MAX, subscript.value, subscript.size);
        }
        LIST_PUSH(builder->graph->arena, subscripts, subscript);
    }
    return subscripts;
}

static const Expr *load(const Builder *builder, Stage *stage, Subscripts subscripts)
{
    Exprs indices = {0};
    FOR_EACH (subscript, subscripts) {
        const Expr *index = subscript->value;
        if (!subscript->size && stage->rank != subscripts.count)
            add_rest_indices(builder, index, &indices);
        else
            LIST_PUSH(builder->graph->arena, indices,
                      index->is_index ? index : expr_checked(index, subscript->size, false));
    }
    return stage_read(stage, indices.items);
}

const Expr *build_read(Builder *builder, const Node *read)
{
    if (is_unreached(builder))
        return expr_integer(builder->graph->pool, read->type.dtype, 0);
    Subscripts subscripts = build_subscripts(builder, read);
    FOR_EACH (subscript, subscripts) {
        if (subscript->size && subscript->value->is_index && !builder->failure)
            make_safe(builder, read, subscript);
    }
    return load(builder, read->symbol->stage, subscripts);
}

static const Expr *and_unless_proved(const Builder *builder, const Expr *tests, const Expr *test)
{
    return holds(builder, test) ? tests : expr_and(tests, test);
}

const Expr *build_pad(Builder *builder, const Node *pad)
{
    const Node *read = pad->args.items[0], *fill = pad->args.items[1];
    builder->can_keep_reduction &= !read->has_reduction || !fill->has_reduction; /* as for ?: */
    Subscripts subscripts = build_subscripts(builder, read);
    const Expr *inside = expr_bool(builder->graph->pool, true), *zero = expr_index(builder->graph->pool, 0);
    FOR_EACH (subscript, subscripts) {
        if (subscript->size) {
            inside = and_unless_proved(builder, inside, expr_less_equal(zero, subscript->value));
            inside = and_unless_proved(builder, inside, expr_less(subscript->value, subscript->size));
        }
    }
    return expr_select(inside, load(builder, read->symbol->stage, subscripts),
                       build_assuming(builder, expr_not(inside), fill, pad->type.dtype));
}
