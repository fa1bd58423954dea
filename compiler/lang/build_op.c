/* An op's statements, in order. */
#include <inttypes.h>

#include "compiler/lang/builder.h"

static void list_values(Text *text, const Node *node)
{
    const Symbol *symbol = node->kind == NODE_NAME ? node->symbol : NULL;
    if (symbol && symbol->value && symbol->value->is_index)
        text_format(text, "%s%s is %" PRId64, text->length ? ", " : ": ", symbol->name,
                    graph_value(symbol->value));
    FOR_EACH (operand, node->args)
        list_values(text, *operand);
}

/* Gives ": n is 3, r is 5" for the integers that the node names. */
static const char *describe_values(const Builder *builder, const Node *node)
{
    Text text = {.arena = builder->graph->arena};
    list_values(&text, node);
    return text_string(&text);
}

static void build_require(Builder *builder, const Node *condition)
{
    if (!build_decision(builder, condition))
        build_fail(builder, DTYPE_BOOL,
                   source_error(condition->place, "the call does not meet this requirement%.400s",
                                describe_values(builder, condition)));
}

static void build_let(Builder *builder, const Statement *let)
{
    Graph *graph = builder->graph;
    Symbol *symbol = let->name->symbol;
    if (symbol->type.dtype != DTYPE_I64) {
        symbol->value = build_value(builder, let->value, symbol->type.dtype);
        return;
    }
    symbol->value = build_size(builder, let->value);
    LIST_PUSH(graph->arena, graph->sizes, (NamedSize){symbol->name, symbol->value});
}

const Expr *build_axis_size(Builder *builder, const Node *node)
{
    const Expr *size = build_size(builder, node);
    if (graph_decide(builder->graph, expr_less_equal(expr_index(size->pool, 0), size)))
        return size;
    return build_fail(
        builder, DTYPE_I64,
        source_error(node->place, "a size cannot be negative, and this is %" PRId64, graph_value(size)));
}

/* An output's size is declared, and a range may only repeat it. */
static const Expr *build_axis_extent(Builder *builder, const Statement *definition, int axis)
{
    const Range *range = &definition->ranges.items[axis];
    const Declaration *output = definition->name->symbol->output;
    if (range->index->kind == NODE_REST)
        return builder->rest_size;
    const Expr *size = build_axis_size(builder, output ? output->shape.items[axis] : range->extent);
    if (!output || !range->extent ||
        graph_decide(builder->graph, expr_equal(size, build_size(builder, range->extent))))
        return size;
    return build_fail(builder, DTYPE_I64,
                      source_error(range->extent->place,
                                   "an output's index ranges over its declared size, %" PRId64,
                                   graph_value(size)));
}

static void build_definition(Builder *builder, const Statement *definition)
{
    Symbol *tensor = definition->name->symbol;
    builder->graph->node++;
    builder->tensor = tensor->name;
    builder->can_keep_reduction = true;
    for (int axis = 0; axis < tensor->rank; axis++)
        build_var(builder, definition->ranges.items[axis].index,
                  build_axis_extent(builder, definition, axis));
    const Expr *body = build_value(builder, definition->value, dtype_widened(tensor->type.dtype));
    check_operation_count(builder, definition->name, body);
    tensor->stage = build_stage(builder, tensor->name, tensor->type.dtype, builder->vars, body);
    builder->vars.count = 0;
    for (int axis = 0; axis < tensor->rank && tensor->output; axis++)
        if (tensor->output->shape.items[axis]->kind == NODE_NAME)
            tensor->stage->size_names[axis] = tensor->output->shape.items[axis]->name;
}

static const Exprs *shape_with_rest(const Builder *builder, const Symbol *tensor)
{
    Arena *arena = builder->graph->arena;
    Exprs *shape = NEW(arena, Exprs);
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (axis != tensor->rest_axis)
            LIST_PUSH(arena, *shape, tensor->stage->shape[axis]);
        else
            FOR_EACH (size, builder->rest_shape)
                LIST_PUSH(arena, *shape, *size);
    }
    return shape;
}

/* A graph that calls the op gets the axes of `...` back from a stage that only loads. */
static Stage *restore_rest(Builder *builder, const Symbol *tensor)
{
    Graph *graph = builder->graph;
    Stage *flat = tensor->stage;
    Exprs vars = {0}, indices = {0};
    for (int axis = 0; axis < flat->rank; axis++) {
        if (axis != tensor->rest_axis) {
            LIST_PUSH(graph->arena, vars, flat->axes[axis]);
            LIST_PUSH(graph->arena, indices, flat->axes[axis]);
            continue;
        }
        const Expr *rest = expr_index(graph->pool, 0);
        FOR_EACH (size, builder->rest_shape) {
            const Expr *var = expr_var(arena_format(graph->arena, "rest_%d", vars.count - axis), *size);
            LIST_PUSH(graph->arena, vars, var);
            rest = expr_add(expr_mul(rest, *size), var);
        }
        LIST_PUSH(graph->arena, indices, rest);
    }
    graph->node = flat->node;
    const char *name = arena_format(graph->arena, "%s/shaped", tensor->name);
    return build_stage(builder, name, flat->type, vars, expr_load(flat, indices.items));
}

Status refuse_rank(const Declaration *output)
{
    return source_error(output->name->place, "this would have more than %d axes", MAX_RANK);
}

static Status add_output(Builder *builder, const Declaration *output)
{
    const Symbol *tensor = output->name->symbol;
    bool is_flat = !tensor->stage->call && tensor->rest_axis >= 0 && builder->rest_shape.count != 1;
    if (is_flat && tensor->rank - 1 + builder->rest_shape.count > MAX_RANK)
        return refuse_rank(output);
    bool is_inner_call = builder->operands.count > 0;
    if (is_flat && !is_inner_call)
        tensor->stage->outer_shape = shape_with_rest(builder, tensor);
    graph_output(builder->graph, tensor->name,
                 is_flat && is_inner_call ? restore_rest(builder, tensor) : tensor->stage);
    return OK;
}

Status build_op(Builder *builder, const Op *op)
{
    const Kernel *kernel;
    TRY(choose_kernel(builder->graph, op, &kernel));
    FOR_EACH (statement, op->preamble) {
        if (statement->name)
            build_let(builder, statement);
        else
            build_require(builder, statement->value);
    }
    if (kernel)
        build_kernel(builder, op, kernel);
    else
        FOR_EACH (definition, op->definitions)
            build_definition(builder, definition);
    TRY(builder_finish(builder));
    FOR_EACH (output, op->outputs)
        TRY(add_output(builder, output));
    return OK;
}
