/* The body of one of our own routines: statements, for work in which an element depends on earlier ones and
 * that a stage therefore cannot express. Its expressions are those of stages. So it is written once, and the
 * interpreter and every dialect agree on what it means.
 *
 * It reads whole stages, and writes one, which it may read back. Nothing proves its loads and stores, so an
 * index that comes from a user's data must be checked. */
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/graph/walk.h"

typedef enum {
    STEP_SEQUENCE, /* steps */
    STEP_FOR,      /* for target in [0, value): steps[0] */
    STEP_WHILE,    /* while value: steps[0] */
    STEP_IF,       /* if value: steps[0], else steps[1] */
    STEP_SET,      /* target = value, where that is a counter or a load of the result */
} StepKind;

/* NULL is the step that does nothing. */
typedef struct Step Step;
typedef LIST(const Step *) Steps;

struct Step {
    StepKind kind;
    const Expr *target, *value;
    Steps steps;
};

/* One launch. Its body runs at each point of `rows`, `order` and `lane`, which are variables. Points that
 * differ in a row or the lane are independent: neither writes what the other touches. */
typedef struct {
    Exprs rows;
    Exprs order;      /* taken in turn, the last fastest */
    const Expr *lane; /* one more row, whose neighbours are near in memory; or NULL */
    const Step *body;
} Phase;

typedef LIST(Phase) Phases;

typedef struct Scatter Scatter;
typedef struct Scan Scan;

typedef struct Procedure {
    Phases phases;
    Stages stages; /* what its loads name, in place of a call's result and then its operands */
    /* If it is one of these, what it means */
    const Scatter *scatter;
    const Scan *scan;
} Procedure;

/* A variable that steps may set, and must before they read it. It is never negative, and lasts for one run of
 * a phase's body. */
const Expr *step_counter(ExprPool *pool, const char *name);

const Step *step_sequence(Arena *arena, const Step *const *steps, int count);
const Step *step_for(const Expr *var, const Expr *limit, const Step *body);
const Step *step_while(const Expr *condition, const Step *body);
const Step *step_if(const Expr *condition, const Step *then, const Step *otherwise);
const Step *step_set(const Expr *target, const Expr *value); /* the value is cast to the target's type */
const Step *step_advance(const Expr *counter, int64_t distance);

#define STEPS(arena, ...) \
    step_sequence(arena, (const Step *[]){__VA_ARGS__}, COUNT_OF(((const Step *[]){__VA_ARGS__})))

/* Every step in it, each before those it holds. */
Steps step_list(Arena *arena, const Step *step);

/* `a && b`, which reads `b` only if it must. */
const Expr *expr_and_then(const Expr *a, const Expr *b);

/* A phase over `vars`, of which those that `is_ordered` marks (if it is given) are taken in turn. */
Phase phase_over(Arena *arena, const Expr *const *vars, const bool *is_ordered, int count, const Step *body);

/* All of a phase's work, as loops that take one point at a time. */
const Step *phase_as_step(const Phase *phase);

/* Adds `result`, which comes from `graph_declare`, to the graph, as what those phases compute. They do not
 * run if it is empty. */
Procedure *graph_run(Graph *graph, const char *name, Stage *result, const Phase *phases, int count);

/* A call's phases, over its own result and operands. */
Phases procedure_bind(Arena *arena, const RoutineCall *call);
