#include "compiler/graph/verify.h"

#include "compiler/graph/print.h"
#include "compiler/graph/routine.h"
#include "compiler/graph/walk.h"

typedef struct {
    Arena arena;
    const Graph *graph;
    const Stage **earlier; /* by id: the stages verified so far */
} Verifier;

static Status require(bool holds, const char *rule, const Expr *where)
{
    return holds ? OK : status_error(STATUS_INTERNAL, "%s: %s", rule, expr_string(where));
}

static bool is_earlier(const Verifier *verifier, const Stage *stage)
{
    return stage->id < verifier->graph->stage_ids && verifier->earlier[stage->id] == stage;
}

static bool all_have_type(const Expr *const *exprs, int count, DType type)
{
    for (int i = 0; i < count; i++) {
        if (exprs[i]->type != type)
            return false;
    }
    return true;
}

static Status verify_size(const Expr *size)
{
    return require(size->is_index && !size->has_vars && !size->has_loads,
                   "a size must depend on dimensions alone", size);
}

static Status verify_operator(const Expr *node)
{
    DType type = node->args[0]->type;
    bool compares = node->kind == EXPR_LESS || node->kind == EXPR_LESS_EQUAL || node->kind == EXPR_EQUAL;
    bool is_logical = node->kind == EXPR_AND || node->kind == EXPR_OR || node->kind == EXPR_NOT;
    TRY(require(all_have_type(node->args, node->count, type), "operands must have one type", node));
    TRY(require(dtype_widened(type) == type, "16-bit floats must be widened before arithmetic", node));
    TRY(require(!is_logical || type == DTYPE_BOOL, "this operator is for bool", node));
    TRY(require(node->kind < EXPR_BIT_AND || node->kind > EXPR_SHIFT_RIGHT || !dtype_is_float(type),
                "this operator is for integers", node));
    TRY(require(node->kind < EXPR_FLOOR || dtype_is_float(type), "this operator is for floats", node));
    return require(node->type == (compares ? DTYPE_BOOL : type), "the result has the wrong type", node);
}

static Status verify_reduction(const Expr *node)
{
    ExprKind combiner = node->combiner;
    TRY(require(combiner == EXPR_ADD || combiner == EXPR_MUL || combiner == EXPR_MIN || combiner == EXPR_MAX,
                "a reduction must combine by +, *, min or max", node));
    TRY(require(node->type == dtype_widened(node->args[0]->type) && node->type == node->args[0]->type,
                "a reduction must have its body's type, widened", node));
    for (int i = 1; i < node->count; i++) {
        TRY(require(node->args[i]->kind == EXPR_VAR, "a reduction must range over variables", node));
        TRY(verify_size(node->args[i]->extent));
    }
    return OK;
}

static Status verify_node(const Verifier *verifier, const Expr *node)
{
    TRY(require(node->lanes == 1, "vectors belong in loops", node));
    switch (node->kind) {
    case EXPR_CONSTANT:
    case EXPR_DIM:
    case EXPR_VAR:
    case EXPR_CAST: return OK;
    case EXPR_BIT_CAST:
        return require(dtype_size(node->type) == dtype_size(node->args[0]->type), "the sizes must be equal",
                       node);
    case EXPR_LOAD:
        TRY(require(is_earlier(verifier, node->stage), "a load must be of an earlier stage", node));
        TRY(require(node->type == node->stage->type, "a load must have its stage's type", node));
        return require(node->count == node->stage->rank && all_have_type(node->args, node->count, DTYPE_I64),
                       "a load needs one i64 index for each axis", node);
    case EXPR_SELECT:
    case EXPR_BLEND:
        return require(node->args[0]->type == DTYPE_BOOL && all_have_type(node->args + 1, 2, node->type),
                       "a choice needs a bool and two sides of one type", node);
    case EXPR_CHECKED:
        return require(all_have_type(node->args, 2, DTYPE_I64), "a checked index must be an i64", node);
    case EXPR_REDUCE: return verify_reduction(node);
    default:
        TRY(require(expr_is_operator(node->kind), "this belongs in loops", node));
        return verify_operator(node);
    }
}

/* Checks that each variable under `expr` is an axis, or stands inside the reduction that ranges over it. */
static Status verify_scope(const Stage *stage, const Expr *expr, const Expr *reduction, ExprMap *seen)
{
    if (expr_map_get(seen, expr))
        return OK;
    expr_map_put(seen, expr, expr);
    if (expr->kind == EXPR_VAR)
        return require(expr_position(stage->axes, stage->rank, expr) >= 0 ||
                           (reduction && expr_position(reduction->args + 1, reduction->count - 1, expr) >= 0),
                       "a variable is used outside its scope", expr);
    if (expr->kind == EXPR_REDUCE)
        return verify_scope(stage, expr->args[0], expr, &(ExprMap){.arena = seen->arena});
    for (int i = 0; i < expr->count; i++)
        TRY(verify_scope(stage, expr->args[i], reduction, seen));
    return OK;
}

static Status verify_body(Verifier *verifier, const Stage *stage)
{
    TRY(require(stage->body->type == stage->type, "the body must have the stage's type", stage->body));
    Exprs nodes = expr_nodes(stage->body);
    int reductions = 0;
    FOR_EACH (node, nodes) {
        TRY(verify_node(verifier, *node));
        reductions += (*node)->kind == EXPR_REDUCE;
    }
    TRY(require(reductions <= 1, "a stage may hold only one reduction", stage->body));
    return verify_scope(stage, stage->body, NULL, &(ExprMap){.arena = &verifier->arena});
}

static Status verify_call(const Verifier *verifier, const RoutineCall *call)
{
    FOR_EACH (operand, call->operands)
        if (!is_earlier(verifier, operand->stage))
            return status_error(STATUS_INTERNAL, "its operand \"%s\" is not an earlier stage", operand->name);
    return OK;
}

static Status verify_stage(Verifier *verifier, const Stage *stage)
{
    if (stage->id >= verifier->graph->stage_ids || verifier->earlier[stage->id])
        return status_error(STATUS_INTERNAL, "its id is not its own");
    if (stage->rank < 0 || stage->rank > MAX_RANK)
        return status_error(STATUS_INTERNAL, "its rank is %d", stage->rank);
    for (int axis = 0; axis < stage->rank; axis++) {
        const Expr *var = stage->axes[axis];
        TRY(verify_size(stage->shape[axis]));
        TRY(require(var->kind == EXPR_VAR && var->extent == stage->shape[axis],
                    "an axis must be a variable that ranges over its size", var));
    }
    if (stage->kind != STAGE_COMPUTED)
        return stage->call ? verify_call(verifier, stage->call) : OK;
    return stage->body ? verify_body(verifier, stage) : status_error(STATUS_INTERNAL, "it has no body");
}

static Status verify_graph(Verifier *verifier, const Graph *graph)
{
    FOR_EACH (stage, graph->stages) {
        TRY(status_context(verify_stage(verifier, *stage), "stage \"%s\"", (*stage)->name));
        verifier->earlier[(*stage)->id] = *stage;
    }
    FOR_EACH (output, graph->outputs) {
        if (!is_earlier(verifier, output->stage))
            return status_error(STATUS_INTERNAL, "output \"%s\" is not a stage of the graph", output->name);
    }
    FOR_EACH (guard, graph->guards) {
        TRY(require((*guard)->type == DTYPE_BOOL && !(*guard)->has_vars && !(*guard)->has_loads,
                    "a guard must be a condition on dimensions alone", *guard));
    }
    return OK;
}

Status graph_verify(const Graph *graph)
{
    Verifier verifier = {.graph = graph};
    verifier.earlier = NEW_ARRAY(&verifier.arena, const Stage *, graph->stage_ids);
    Status status = verify_graph(&verifier, graph);
    arena_free(&verifier.arena);
    return status_context(status, "the compiler made a bad graph of %s", graph->name);
}
