#include "compiler/graph/graph.h"

#include <string.h>

#include "common/integer.h"
#include "compiler/graph/indices/bounds.h"
#include "compiler/graph/walk.h"

/* Stages by name, in a tree that branches on the bits of a hash. */
typedef struct NameSet {
    Stage *stage;
    int repeats;
    struct NameSet *children[4];
} NameSet;

static NameSet **find_name(NameSet **set, const char *name)
{
    uint64_t hash = 0;
    for (const char *letter = name; *letter; letter++)
        hash = (hash + (uint8_t)*letter) * 0x9e3779b97f4a7c15U;
    for (; *set && strcmp((*set)->stage->name, name) != 0; hash <<= 2)
        set = &(*set)->children[hash >> 62];
    return set;
}

Stage *graph_find(const Graph *graph, const char *name)
{
    NameSet *root = graph->names, *found = *find_name(&root, name);
    return found ? found->stage : NULL;
}

static void name_stage(Graph *graph, Stage *stage, const char *name)
{
    NameSet **slot = find_name(&graph->names, name), *taken = *slot;
    stage->name = arena_duplicate(graph->arena, name);
    while (*slot) {
        stage->name = arena_format(graph->arena, "%s_%d", name, ++taken->repeats + 1);
        slot = find_name(&graph->names, stage->name);
    }
    *slot = NEW(graph->arena, NameSet);
    (*slot)->stage = stage;
}

Graph *graph_new(Arena *arena, const char *name)
{
    Graph *graph = NEW(arena, Graph);
    *graph = (Graph){.arena = arena, .pool = expr_pool_new(arena), .name = name};
    return graph;
}

static const Expr *find_dim(Exprs dims, const char *name, int64_t value)
{
    FOR_EACH (dim, dims)
        if (strcmp((*dim)->name, name) == 0 && (*dim)->value.integer == value)
            return *dim;
    return NULL;
}

const Expr *graph_dim(Graph *graph, const char *name, int64_t value)
{
    enum { LEAST_DIM = 2 };
    if (value < LEAST_DIM)
        return expr_index(graph->pool, value);
    name = name ? arena_format(graph->arena, "%s", name)
                : arena_format(graph->arena, "size#%d", graph->unnamed_dims++);
    if (find_dim(graph->fixed_dims, name, value))
        return expr_index(graph->pool, value);
    const Expr *dim = find_dim(graph->dims, name, value);
    if (!dim) {
        dim = expr_dim(graph->pool, name, value, LEAST_DIM);
        LIST_PUSH(graph->arena, graph->dims, dim);
    }
    return dim;
}

const Expr *graph_batch(Graph *graph, int64_t value)
{
    if (!graph->batch) {
        graph->batch = expr_dim(graph->pool, "batch#", value, 1);
        LIST_PUSH(graph->arena, graph->dims, graph->batch);
    }
    return graph->batch;
}

Stage *graph_declare(Graph *graph, const char *name, DType type, int rank, const Expr *const *shape,
                     const char *const *axis_names)
{
    Stage *stage = NEW(graph->arena, Stage);
    *stage = (Stage){.kind = STAGE_COMPUTED,
                     .id = graph->stage_ids++,
                     .node = graph->node,
                     .pool = graph->pool,
                     .type = type,
                     .rank = rank};
    name_stage(graph, stage, name);
    for (int axis = 0; axis < rank; axis++) {
        bool is_named = axis_names && axis_names[axis];
        stage->shape[axis] = shape[axis];
        stage->axes[axis] =
            expr_var(is_named ? axis_names[axis] : arena_format(graph->arena, "i%d", axis), shape[axis]);
    }
    return stage;
}

void graph_define(Graph *graph, Stage *stage, const Expr *body)
{
    stage->body = expr_cast(stage->type, body);
    LIST_PUSH(graph->arena, graph->stages, stage);
}

Stage *graph_input(Graph *graph, const Tensor *tensor, const Expr *const *shape,
                   const char *const *axis_names)
{
    Stage *stage = graph_declare(graph, tensor->name, tensor->type, tensor->rank, shape, axis_names);
    stage->kind = STAGE_INPUT;
    stage->data = tensor->data;
    LIST_PUSH(graph->arena, graph->stages, stage);
    LIST_PUSH(graph->arena, graph->inputs, stage);
    return stage;
}

Stage *graph_constant(Graph *graph, const Tensor *tensor)
{
    const Expr *shape[MAX_RANK] = {0};
    for (int axis = 0; axis < tensor->rank; axis++)
        shape[axis] = expr_index(graph->pool, tensor->shape[axis]);
    Stage *stage = graph_declare(graph, tensor->name, tensor->type, tensor->rank, shape, NULL);
    stage->kind = STAGE_CONSTANT;
    stage->data = tensor->data;
    LIST_PUSH(graph->arena, graph->stages, stage);
    return stage;
}

void graph_output(Graph *graph, const char *name, Stage *stage)
{
    LIST_PUSH(graph->arena, graph->outputs, (GraphOutput){name, stage});
}

bool graph_is_output(const Graph *graph, const Stage *stage)
{
    FOR_EACH (output, graph->outputs)
        if (output->stage == stage)
            return true;
    return false;
}

const char *graph_why_whole(const Graph *graph, const Stage *stage)
{
    if (stage->is_operand)
        return "is read by a hand-written kernel or a routine";
    if (stage->is_watched)
        return "has its numerics checked";
    return graph_is_output(graph, stage) ? "is an output" : NULL;
}

const char *graph_why_stored(const Graph *graph, const Stage *stage)
{
    return stage->is_searched ? "is searched for its extreme" : graph_why_whole(graph, stage);
}

static const Expr *dim_to_value(const Expr *expr, void *unused)
{
    (void)unused;
    return expr->kind == EXPR_DIM ? expr_index(expr->pool, expr->value.integer) : expr;
}

/* Sums and products saturate as a plan's do, or a guard could fail the very request that it came from. */
int64_t graph_value(const Expr *size)
{
    if (size->kind == EXPR_CONSTANT)
        return size->value.integer;
    Arena scratch = {0};
    Rewrite walk = {{.arena = &scratch}, dim_to_value, NULL};
    Exprs nodes = {0};
    expr_collect(&(ExprMap){.arena = &scratch}, size, &scratch, &nodes);
    FOR_EACH (item, nodes) {
        const Expr *node = *item;
        if (node->type != DTYPE_I64 || (node->kind != EXPR_ADD && node->kind != EXPR_MUL))
            continue;
        const Expr *a = rewrite_apply(&walk, node->args[0]), *b = rewrite_apply(&walk, node->args[1]);
        if (a->kind != EXPR_CONSTANT || b->kind != EXPR_CONSTANT)
            continue;
        int64_t value = node->kind == EXPR_ADD ? saturating_add(a->value.integer, b->value.integer)
                                               : saturating_multiply(a->value.integer, b->value.integer);
        expr_map_put(&walk.done, node, expr_index(node->pool, value));
    }
    int64_t value = rewrite_apply(&walk, size)->value.integer;
    arena_free(&scratch);
    return value;
}

bool graph_decide(Graph *graph, const Expr *condition)
{
    bool holds = graph_value(condition);
    const Expr *guard = holds ? condition : expr_not(condition);
    if (guard->kind != EXPR_CONSTANT && expr_position(graph->guards.items, graph->guards.count, guard) < 0)
        LIST_PUSH(graph->arena, graph->guards, guard);
    return holds;
}

int64_t graph_fix(Graph *graph, const Expr *size)
{
    int64_t value = graph_value(size);
    graph_decide(graph, expr_equal(size, expr_index(graph->pool, value)));
    return value;
}

bool graph_prove(const Graph *graph, const Expr *condition, const Expr *const *facts, int fact_count)
{
    if (expr_is(condition, true))
        return true;
    Exprs known = {0};
    for (int i = 0; i < fact_count; i++)
        LIST_PUSH(graph->arena, known, facts[i]);
    FOR_EACH (guard, graph->guards)
        LIST_PUSH(graph->arena, known, *guard);
    return bounds_prove(condition, known.items, known.count);
}
