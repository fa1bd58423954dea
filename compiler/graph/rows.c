/* Each stage, in order, is shown to be one of three things:
 *
 * - *shared*: neither its shape nor its values have anything to do with the batch;
 * - *in rows*: one axis has the size outer * batch * inner, and its element (o * batch + r) * inner + i reads
 *   only row r of other stages, and makes no other use of r or of the batch's size;
 * - *open*: neither, but small enough that its readers can be judged with its body in place of their loads.
 *   A shape, or the offsets of rows in a flattened mask, are harmless once it is seen what they are used for.
 */
#include "compiler/graph/rows.h"

#include "compiler/graph/print.h"
#include "compiler/graph/procedure.h"
#include "compiler/graph/routine.h"
#include "compiler/graph/walk.h"

enum { LARGEST_OPEN_BODY = 256, MOST_LAYOUTS = 8 };

typedef struct {
    int axis;
    const Expr *inner; /* NULL unless the stage is in rows */
    bool is_open;
    const Expr *stand_in; /* its body, if readers are to see that */
} Finding;

typedef struct {
    Graph *graph;
    const Expr *batch, *row;
    Finding *findings; /* by stage id */
    ExprMap blind;     /* the nodes that `is_blind` has passed */
} Prover;

#define NO_PROOF(...) status_error(STATUS_UNIMPLEMENTED, __VA_ARGS__)

/* ---- Expressions ---- */

static bool is_blind(Prover *prover, const Expr *expr);

static bool reads_own_row(Prover *prover, const Expr *index, const Expr *inner)
{
    const Expr *block = expr_div(index, inner);
    return expr_mod(block, prover->batch) == prover->row && is_blind(prover, expr_mod(index, inner)) &&
           is_blind(prover, expr_div(block, prover->batch));
}

static bool is_blind_load(Prover *prover, const Expr *load)
{
    Finding source = prover->findings[load->stage->id];
    for (int axis = 0; axis < load->count; axis++)
        if (source.inner && axis == source.axis ? !reads_own_row(prover, load->args[axis], source.inner)
                                                : !is_blind(prover, load->args[axis]))
            return false;
    return !source.is_open;
}

/* Whether it cannot tell which row it is in, how many there are, or what the others hold. */
static bool is_blind(Prover *prover, const Expr *expr)
{
    if (expr_map_get(&prover->blind, expr))
        return true;
    if (expr == prover->batch)
        return false;
    if (expr->kind == EXPR_VAR) /* the row's own extent is the batch */
        return is_blind(prover, expr->extent);
    if (expr->kind == EXPR_LOAD && !is_blind_load(prover, expr))
        return false;
    for (int i = 0; i < expr->count && expr->kind != EXPR_LOAD; i++)
        if (!is_blind(prover, expr->args[i]))
            return false;
    expr_map_put(&prover->blind, expr, expr);
    return true;
}

/* ---- Open stages ---- */

static bool has_checks(const Expr *expr)
{
    return expr_find(expr, EXPR_CHECKED).count > 0;
}

/* A body may ignore an index, and so would lose a check in it. */
static const Expr *open_load(const Expr *expr, void *context)
{
    const Prover *prover = context;
    const Expr *body = expr->kind == EXPR_LOAD ? prover->findings[expr->stage->id].stand_in : NULL;
    if (!body || has_checks(expr) || expr->divisions + body->divisions > MAX_DIVISIONS)
        return expr;
    return expr_substitute(body, expr->stage->axes, expr->args, expr->count);
}

static bool may_stand_in(const Expr *body)
{
    return !body->has_reduce && body->tree_size <= LARGEST_OPEN_BODY && !has_checks(body);
}

/* ---- Stages ---- */

enum { NO_AXIS = -1, SEVERAL_AXES = -2 };

static int find_batch_axis(const Prover *prover, const Expr *const *shape, int rank)
{
    int found = NO_AXIS;
    for (int axis = 0; axis < rank; axis++)
        if (expr_uses(shape[axis], prover->batch))
            found = found == NO_AXIS ? axis : SEVERAL_AXES;
    return found;
}

/* NULL unless `size` is that many times `factor`, whatever the batch. */
static const Expr *cofactor(const Prover *prover, const Expr *size, const Expr *factor)
{
    const Expr *rest = expr_div(size, factor);
    return rest->is_index && !expr_uses(rest, prover->batch) && expr_mul(rest, factor) == size ? rest : NULL;
}

static bool is_in_rows(Prover *prover, const Stage *stage, const Expr *body, int axis, const Expr *inner)
{
    const Expr *outer = cofactor(prover, stage->shape[axis], expr_mul(prover->batch, inner));
    if (!outer)
        return false;
    const Expr *block = expr_add(expr_mul(expr_var("outer", outer), prover->batch), prover->row);
    const Expr *place = expr_add(expr_mul(block, inner), expr_var("inner", inner));
    return is_blind(prover, expr_replace(body, stage->axes[axis], place));
}

static void add_guess(const Prover *prover, Exprs *guesses, const Expr *inner)
{
    if (inner && inner->is_index && !inner->has_vars && !inner->has_loads &&
        !expr_uses(inner, prover->batch) && guesses->count < MOST_LAYOUTS &&
        expr_position(guesses->items, guesses->count, inner) < 0)
        LIST_PUSH(prover->graph->arena, *guesses, inner);
}

/* The batch may be first or last in its axis, lie as it does in an operand, or be what a division finds. */
static const Expr *find_inner(Prover *prover, const Stage *stage, const Expr *body, int axis)
{
    Exprs guesses = {0}, nodes = expr_nodes(body);
    add_guess(prover, &guesses, cofactor(prover, stage->shape[axis], prover->batch));
    add_guess(prover, &guesses, expr_index(stage->pool, 1));
    FOR_EACH (node, nodes) {
        if ((*node)->kind == EXPR_LOAD)
            add_guess(prover, &guesses, prover->findings[(*node)->stage->id].inner);
        else if ((*node)->kind == EXPR_DIV)
            add_guess(prover, &guesses, (*node)->args[1]);
    }
    FOR_EACH (inner, guesses)
        if (is_in_rows(prover, stage, body, axis, *inner))
            return *inner;
    return NULL;
}

/* An index is of more use to its readers as arithmetic than as a shared stage. */
static Status judge_computed(Prover *prover, const Stage *stage)
{
    Finding *finding = &prover->findings[stage->id];
    const Expr *body = expr_rewrite(stage->body, open_load, prover);
    finding->axis = find_batch_axis(prover, stage->shape, stage->rank);
    if (finding->axis >= 0)
        finding->inner = find_inner(prover, stage, body, finding->axis);
    finding->is_open = !finding->inner && !(finding->axis == NO_AXIS && is_blind(prover, body));
    if ((finding->is_open || body->is_index) && may_stand_in(body))
        finding->stand_in = body;
    return finding->is_open && !finding->stand_in ? NO_PROOF("\"%s\" may mix rows", stage->name) : OK;
}

static bool is_blind_step(Prover *prover, const Step *step, const Expr *row)
{
    const Expr *parts[] = {step->target, step->value};
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (parts[i] &&
            !is_blind(prover, expr_replace(expr_rewrite(parts[i], open_load, prover), row, prover->row)))
            return false;
    return true;
}

/* The independent variable that ranges over the batch; failing that, one that the phase does not use. */
static const Expr *find_row(const Prover *prover, const Phase *phase)
{
    FOR_EACH (var, phase->rows)
        if ((*var)->extent == prover->batch)
            return *var;
    return phase->lane && phase->lane->extent == prover->batch ? phase->lane : prover->row;
}

/* Whether each step, in the loop over rows, reads and writes that row alone. */
static bool is_blind_phase(Prover *prover, const Phase *phase, bool has_rows)
{
    const Expr *row = has_rows ? find_row(prover, phase) : prover->row;
    Steps steps = step_list(prover->graph->arena, phase_as_step(phase));
    FOR_EACH (step, steps)
        if ((*step)->target != row && !is_blind_step(prover, *step, row))
            return false;
    return true;
}

/* A procedure is taken to be in rows, or shared, so that its own loads of its result can be judged. */
static Status judge_result(Prover *prover, const Stage *stage)
{
    if (!stage->call->procedure)
        return NO_PROOF("\"%s\" comes from a hand-written kernel", stage->name);
    Finding *finding = &prover->findings[stage->id];
    finding->axis = find_batch_axis(prover, stage->shape, stage->rank);
    if (finding->axis >= 0 && stage->shape[finding->axis] == prover->batch)
        finding->inner = expr_index(stage->pool, 1);
    bool is_sound = finding->inner || finding->axis == NO_AXIS;
    Phases phases = procedure_bind(prover->graph->arena, stage->call);
    FOR_EACH (phase, phases)
        is_sound = is_sound && is_blind_phase(prover, phase, finding->inner != NULL);
    return is_sound ? OK : NO_PROOF("\"%s\" may mix rows", stage->name);
}

/* Whether a request's rows lie together, so that a batch is its requests end to end. The caller may see other
 * axes than the stage has. */
static bool has_rows_first(const Prover *prover, const Stage *stage)
{
    Finding finding = prover->findings[stage->id];
    Exprs shape = stage_outer_shape(stage);
    for (int axis = 0; axis < finding.axis; axis++)
        if (!expr_is(stage->shape[axis], 1))
            return false;
    return finding.inner && expr_mul(prover->batch, finding.inner) == stage->shape[finding.axis] &&
           find_batch_axis(prover, shape.items, shape.count) == 0 &&
           cofactor(prover, shape.items[0], prover->batch);
}

static Status judge_input(Prover *prover, const Stage *stage, bool is_batched)
{
    Finding *finding = &prover->findings[stage->id];
    Exprs shape = stage_outer_shape(stage);
    finding->axis = find_batch_axis(prover, stage->shape, stage->rank);
    if (finding->axis >= 0)
        finding->inner = cofactor(prover, stage->shape[finding->axis], prover->batch);
    bool is_sound =
        is_batched ? has_rows_first(prover, stage) && shape.items[0] == prover->batch && !stage->is_pinned
                   : find_batch_axis(prover, shape.items, shape.count) == NO_AXIS;
    return is_sound ? OK : NO_PROOF("input \"%s\" is not a list of rows", stage->name);
}

/* ---- Guards ---- */

/* The importer chose by the batch's size only where it left a guard, so a smaller request that passes them
 * all means the same graph. */
static Status check_guards(const Prover *prover)
{
    const Expr *fewer_rows = expr_add_by(prover->row, 1);
    FOR_EACH (guard, prover->graph->guards)
        if (expr_uses(*guard, prover->batch) &&
            !graph_prove(prover->graph, expr_replace(*guard, prover->batch, fewer_rows), NULL, 0))
            return NO_PROOF("it relies on %s", expr_string(*guard));
    return OK;
}

Status graph_prove_rows(Graph *graph, InputSet batched)
{
    if (!graph->batch)
        return NO_PROOF("no input has rows");
    Prover prover = {.graph = graph,
                     .batch = graph->batch,
                     .row = expr_var("row", graph->batch),
                     .findings = NEW_ARRAY(graph->arena, Finding, graph->stage_ids),
                     .blind.arena = graph->arena};
    for (int i = 0; i < graph->inputs.count; i++)
        TRY(judge_input(&prover, graph->inputs.items[i], input_set_has(batched, i)));
    FOR_EACH (stage, graph->stages) {
        if ((*stage)->kind == STAGE_RESULT)
            TRY(judge_result(&prover, *stage));
        if ((*stage)->kind == STAGE_COMPUTED)
            TRY(judge_computed(&prover, *stage));
    }
    FOR_EACH (output, graph->outputs)
        if (!has_rows_first(&prover, output->stage))
            return NO_PROOF("output \"%s\" is not made row by row", output->name);
    return check_guards(&prover);
}
