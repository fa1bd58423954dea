#include "compiler/graph/procedure.h"

#include "compiler/graph/routine.h"

/* ---- Steps ---- */

static const Step *make(Arena *arena, Step step, const Step *const *steps, int count)
{
    for (int i = 0; i < count; i++)
        LIST_PUSH(arena, step.steps, steps[i]);
    return arena_copy(arena, &step, sizeof step);
}

const Expr *step_counter(ExprPool *pool, const char *name)
{
    return expr_var(name, expr_index(pool, INT64_C(1) << 56));
}

const Step *step_sequence(Arena *arena, const Step *const *steps, int count)
{
    return make(arena, (Step){.kind = STEP_SEQUENCE}, steps, count);
}

const Step *step_for(const Expr *var, const Expr *limit, const Step *body)
{
    return make(expr_arena(var), (Step){.kind = STEP_FOR, .target = var, .value = limit}, &body, 1);
}

const Step *step_while(const Expr *condition, const Step *body)
{
    return make(expr_arena(condition), (Step){.kind = STEP_WHILE, .value = condition}, &body, 1);
}

const Step *step_if(const Expr *condition, const Step *then, const Step *otherwise)
{
    return make(expr_arena(condition), (Step){.kind = STEP_IF, .value = condition},
                (const Step *[]){then, otherwise}, 2);
}

const Step *step_set(const Expr *target, const Expr *value)
{
    Step step = {.kind = STEP_SET, .target = target, .value = expr_cast(target->type, value)};
    return make(expr_arena(target), step, NULL, 0);
}

const Step *step_advance(const Expr *counter, int64_t distance)
{
    return step_set(counter, expr_add_by(counter, distance));
}

static void collect(Arena *arena, const Step *step, Steps *list)
{
    if (!step)
        return;
    LIST_PUSH(arena, *list, step);
    FOR_EACH (inner, step->steps)
        collect(arena, *inner, list);
}

Steps step_list(Arena *arena, const Step *step)
{
    Steps list = {0};
    collect(arena, step, &list);
    return list;
}

const Expr *expr_and_then(const Expr *a, const Expr *b)
{
    return expr_select(a, b, expr_bool(a->pool, false));
}

/* ---- Phases ---- */

Phase phase_over(Arena *arena, const Expr *const *vars, const bool *is_ordered, int count, const Step *body)
{
    Phase phase = {.body = body};
    while (count > 0 && expr_is(vars[count - 1]->extent, 1))
        LIST_PUSH(arena, phase.rows, vars[--count]);
    if (count > 0 && !(is_ordered && is_ordered[count - 1]))
        phase.lane = vars[--count];
    for (int i = 0; i < count; i++) {
        Exprs *list = is_ordered && is_ordered[i] ? &phase.order : &phase.rows;
        LIST_PUSH(arena, *list, vars[i]);
    }
    return phase;
}

static const Step *loop_over(Exprs vars, const Step *body)
{
    for (int i = vars.count - 1; i >= 0; i--)
        body = step_for(vars.items[i], vars.items[i]->extent, body);
    return body;
}

const Step *phase_as_step(const Phase *phase)
{
    const Step *body = phase->lane ? step_for(phase->lane, phase->lane->extent, phase->body) : phase->body;
    return loop_over(phase->rows, loop_over(phase->order, body));
}

static int place_of(const Procedure *procedure, const Stage *stage)
{
    for (int place = 0; place < procedure->stages.count; place++)
        if (procedure->stages.items[place] == stage)
            return place;
    return -1;
}

static void note_loads(Arena *arena, Procedure *procedure, const Expr *expr)
{
    Exprs loads = expr ? expr_find(expr, EXPR_LOAD) : (Exprs){0};
    FOR_EACH (load, loads)
        if (place_of(procedure, (*load)->stage) < 0)
            LIST_PUSH(arena, procedure->stages, (*load)->stage);
}

Procedure *graph_run(Graph *graph, const char *name, Stage *result, const Phase *phases, int count)
{
    Arena *arena = graph->arena;
    Procedure *procedure = NEW(arena, Procedure);
    LIST_PUSH(arena, procedure->stages, result);
    for (int i = 0; i < count; i++) {
        LIST_PUSH(arena, procedure->phases, phases[i]);
        Steps steps = step_list(arena, phases[i].body);
        FOR_EACH (step, steps) {
            note_loads(arena, procedure, (*step)->target);
            note_loads(arena, procedure, (*step)->value);
        }
    }
    RoutineCall *call = NEW(arena, RoutineCall);
    *call = (RoutineCall){.name = name, .procedure = procedure};
    FOR_EACH (stage, procedure->stages) {
        RoutineTensors *tensors = *stage == result ? &call->results : &call->operands;
        LIST_PUSH(arena, *tensors, (RoutineTensor){(*stage)->name, .stage = *stage});
    }
    graph_call(graph, call);
    return procedure;
}

/* ---- Binding: a cut or a layout may have given the call copies of the stages that it was made with. ---- */

static const Expr *bind_load(const Expr *expr, void *context)
{
    const RoutineCall *call = context;
    if (expr->kind != EXPR_LOAD)
        return expr;
    int place = place_of(call->procedure, expr->stage);
    return expr_load(place ? call->operands.items[place - 1].stage : call->results.items[0].stage,
                     expr->args);
}

static const Step *bind_step(Arena *arena, Rewrite *walk, const Step *step)
{
    if (!step)
        return NULL;
    Step bound = {.kind = step->kind,
                  .target = step->target ? rewrite_apply(walk, step->target) : NULL,
                  .value = step->value ? rewrite_apply(walk, step->value) : NULL};
    FOR_EACH (inner, step->steps)
        LIST_PUSH(arena, bound.steps, bind_step(arena, walk, *inner));
    return arena_copy(arena, &bound, sizeof bound);
}

Phases procedure_bind(Arena *arena, const RoutineCall *call)
{
    Rewrite walk = {{.arena = arena}, bind_load, (void *)call};
    Phases phases = {0};
    FOR_EACH (phase, call->procedure->phases)
        LIST_PUSH(arena, phases,
                  (Phase){phase->rows, phase->order, phase->lane, bind_step(arena, &walk, phase->body)});
    return phases;
}
