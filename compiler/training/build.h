/* What the files that build a step share. */
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/onnx/tuple.h"
#include "compiler/training/step.h"

typedef struct {
    Graph *graph;
    TrainingStep step;
    Stage *controls;
} StepBuilder;

static inline Stage *step_declare(const StepBuilder *builder, const char *name, const char *role, Tuple shape)
{
    Graph *graph = builder->graph;
    return graph_declare(graph, arena_format(graph->arena, "%s.%s", name, role), DTYPE_F32, shape.count,
                         shape.at, NULL);
}

static inline const Expr *step_element(Stage *vector, int place)
{
    return read_at(vector, TUPLE(expr_index(vector->pool, place)));
}

static inline const Expr *step_number(const StepBuilder *builder, double value)
{
    return expr_real(builder->graph->pool, DTYPE_F32, value);
}

/* loss.c. Each of the stages has an element for each label. */
typedef struct {
    Stage *losses;
    Stage *hits; /* 1 where the model is right; NULL without classes */
    const Expr *classes;
} Judgement;

MUST_USE Status loss_add(const StepBuilder *builder, Stage *output, Stage *labels, Judgement *out_judgement);

/* optimizer.c. The gradient is the sum of `gradients`. */
typedef struct {
    Stage *weight;
    Stage *moments[MAX_MOMENTS];
} Trainee;

Trainee optimizer_add_update(const StepBuilder *builder, Trainee old, Stages gradients);
