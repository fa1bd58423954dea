#include "compiler/training/import.h"

#include "compiler/gradient/differentiate.h"
#include "compiler/onnx/learned.h"
#include "compiler/onnx/learning.h"
#include "compiler/onnx/onnx.h"
#include "compiler/training/build.h"
#include "compiler/training/first_axis.h"

typedef struct {
    StepBuilder builder;
    const FunctionCall *call;
    Learning learning;
    Stage *labels;
    LIST(Trainee) trainees;
    Judgement judgement;
    Stages gradients; /* of the weights, and then of what is summed */
} ModelStep;

/* ---- Inputs ---- */

/* No value that changes from step to step may decide a size. */
static Stage *take_input(Graph *graph, const FunctionCall *call, bool may_vary)
{
    Tensor tensor = call->inputs[graph->inputs.count];
    const Expr *shape[MAX_RANK] = {0};
    for (int axis = 0; axis < tensor.rank; axis++)
        shape[axis] = may_vary ? graph_dim(graph, NULL, tensor.shape[axis])
                               : expr_index(graph->pool, tensor.shape[axis]);
    tensor.data = NULL;
    return graph_input(graph, &tensor, shape, NULL);
}

static void take_batch(ModelStep *step)
{
    Graph *graph = step->builder.graph;
    StepKind kind = step->builder.step.kind;
    Stage *counters = take_input(graph, step->call, false);
    step->labels = take_input(graph, step->call, true);
    step->learning = (Learning){
        .is_training = kind != STEP_EVALUATE,
        .key = step_element(counters, COUNTER_KEY),
        .first_row = step_element(counters, COUNTER_FIRST_ROW),
        .rows = step->labels->shape[0],
        .row_share = kind == STEP_GRADIENTS ? step_element(step->builder.controls, CONTROL_ROW_SHARE) : NULL,
    };
}

static Status take_state(ModelStep *step)
{
    Graph *graph = step->builder.graph;
    Learned learned;
    TRY(onnx_list_learned(graph->arena, step->call->file, &learned));
    for (int i = 0; i < learned.tensors.count; i++) {
        Stage *input = take_input(graph, step->call, false);
        LIST_PUSH(
            graph->arena, step->learning.substitutes,
            (Substitute){learned.tensors.items[i].name, input, .is_statistic = i >= learned.weight_count});
        if (i < learned.weight_count)
            LIST_PUSH(graph->arena, step->trainees, (Trainee){.weight = input});
    }
    int moment_count =
        step->builder.step.kind == STEP_WHOLE ? optimizer_moment_count(step->builder.step.optimizer) : 0;
    for (int order = 0; order < moment_count; order++)
        FOR_EACH (trainee, step->trainees)
            trainee->moments[order] = take_input(graph, step->call, false);
    return OK;
}

/* Leaves the graph with no outputs. */
static Status add_model_and_loss(ModelStep *step, OpSchedules *schedules)
{
    Graph *graph = step->builder.graph;
    FunctionCall own = *step->call;
    own.input_count -= graph->inputs.count;
    Tensor *inputs =
        arena_copy(graph->arena, own.inputs + graph->inputs.count, (size_t)own.input_count * sizeof *inputs);
    for (int i = 0; i < own.input_count; i++)
        inputs[i].data = NULL;
    own.inputs = inputs;
    TRY(first_axis_free(graph, &own, &step->learning));
    TRY(onnx_import_learning(graph, &own, schedules, &step->learning));
    GraphOutput first = graph->outputs.items[0];
    graph->outputs.count = 0;
    graph->node = 0;
    return status_context(loss_add(&step->builder, first.stage, step->labels, &step->judgement),
                          "output \"%s\" of %s", first.name, graph->name);
}

/* ---- Gradients ---- */

/* The gradient of a sum over devices is such a sum too, so those are asked for as well. */
static Status add_gradients(ModelStep *step)
{
    Graph *graph = step->builder.graph;
    Stage *losses = step->judgement.losses;
    Stage *objective = step_declare(&step->builder, losses->name, "weighted", shape_of(losses));
    graph_define(graph, objective,
                 expr_mul(read_at(losses, axes_of(objective)),
                          step_element(step->builder.controls, CONTROL_LOSS_WEIGHT)));
    Stages wanted = {0};
    FOR_EACH (trainee, step->trainees)
        LIST_PUSH(graph->arena, wanted, trainee->weight);
    FOR_EACH (sum, step->learning.summed)
        LIST_PUSH(graph->arena, wanted, *sum);
    step->gradients = (Stages){NEW_ARRAY(graph->arena, Stage *, wanted.count), wanted.count, wanted.count};
    TRY(status_context(graph_differentiate(graph, objective, wanted, step->gradients.items), "%s",
                       graph->name));
    graph->node = 0;
    return OK;
}

/* ---- Outputs ---- */

/* Of the elements' sizes, for the largest. */
static const Expr *reduce_all(const StepBuilder *builder, Stage *stage, ExprKind combiner)
{
    Stage *total = step_declare(builder, stage->name, combiner == EXPR_ADD ? "sum" : "largest", (Tuple){0});
    Tuple vars = {0};
    for (int axis = 0; axis < stage->rank; axis++)
        tuple_push(&vars, expr_var(arena_format(builder->graph->arena, "k%d", axis), stage->shape[axis]));
    const Expr *term =
        combiner == EXPR_ADD ? read_at(stage, vars) : expr_unary(EXPR_ABS, read_at(stage, vars));
    graph_define(builder->graph, total, reduce_over(combiner, term, vars));
    return read_at(total, (Tuple){0});
}

static const Expr *largest_gradient(const StepBuilder *builder, Stage *const *gradients, int count)
{
    if (count == 1)
        return reduce_all(builder, gradients[0], EXPR_MAX);
    const Expr *first = largest_gradient(builder, gradients, count / 2);
    return expr_max(first, largest_gradient(builder, gradients + count / 2, count - count / 2));
}

static void output_report(const ModelStep *step)
{
    const StepBuilder *builder = &step->builder;
    const Judgement *judgement = &step->judgement;
    const Expr *items[REPORT_COUNT], *zero = step_number(builder, 0);
    items[REPORT_LOSS] = reduce_all(builder, judgement->losses, EXPR_ADD);
    items[REPORT_CORRECT] = judgement->hits ? reduce_all(builder, judgement->hits, EXPR_ADD) : zero;
    items[REPORT_CLASSES] = expr_cast(DTYPE_F32, judgement->classes);
    items[REPORT_LARGEST_GRADIENT] =
        builder->step.scales_loss && step->gradients.count
            ? largest_gradient(builder, step->gradients.items, step->trainees.count)
            : zero;

    Stage *report = step_declare(builder, "training", "report", TUPLE(expr_index(zero->pool, REPORT_COUNT)));
    const Expr *body = items[0];
    for (int i = 1; i < REPORT_COUNT; i++)
        body = expr_select(expr_equal(report->axes[0], expr_index(zero->pool, i)), items[i], body);
    graph_define(builder->graph, report, body);
    graph_output(builder->graph, report->name, report);
}

static void output_stage(Graph *graph, Stage *stage)
{
    graph_output(graph, stage->name, stage);
}

static void output_statistics(const ModelStep *step)
{
    FOR_EACH (substitute, step->learning.substitutes)
        if (substitute->is_statistic)
            output_stage(step->builder.graph, substitute->updated ? substitute->updated : substitute->input);
}

static void output_updates(ModelStep *step)
{
    Graph *graph = step->builder.graph;
    for (int i = 0; i < step->trainees.count; i++) {
        Trainee *trainee = &step->trainees.items[i];
        *trainee =
            optimizer_add_update(&step->builder, *trainee, (Stages){&step->gradients.items[i], .count = 1});
        output_stage(graph, trainee->weight);
    }
    output_statistics(step);
    for (int order = 0; order < optimizer_moment_count(step->builder.step.optimizer); order++)
        FOR_EACH (trainee, step->trainees)
            output_stage(graph, trainee->moments[order]);
}

static void output_gradients(const ModelStep *step)
{
    Graph *graph = step->builder.graph;
    for (int i = 0; i < step->trainees.count; i++)
        output_stage(graph, step->gradients.items[i]);
    output_statistics(step);
    for (int i = 0; i < step->learning.summed.count; i++) {
        output_stage(graph, step->learning.summed.items[i]);
        output_stage(graph, step->gradients.items[step->trainees.count + i]);
    }
}

/* ---- Steps ---- */

static Status import_model_step(ModelStep *step, OpSchedules *schedules)
{
    StepKind kind = step->builder.step.kind;
    take_batch(step);
    TRY(take_state(step));
    TRY(add_model_and_loss(step, schedules));
    if (kind != STEP_EVALUATE)
        TRY(add_gradients(step));
    output_report(step);
    if (kind == STEP_WHOLE)
        output_updates(step);
    if (kind == STEP_GRADIENTS)
        output_gradients(step);
    return OK;
}

static void import_update(const StepBuilder *builder, const FunctionCall *call)
{
    Graph *graph = builder->graph;
    int moment_count = optimizer_moment_count(builder->step.optimizer);
    Trainee trainee = {.weight = take_input(graph, call, false)};
    for (int order = 0; order < moment_count; order++)
        trainee.moments[order] = take_input(graph, call, false);
    Stages gradients = {0};
    do
        LIST_PUSH(graph->arena, gradients, take_input(graph, call, false));
    while (graph->inputs.count < call->input_count);
    trainee = optimizer_add_update(builder, trainee, gradients);
    output_stage(graph, trainee.weight);
    for (int order = 0; order < moment_count; order++)
        output_stage(graph, trainee.moments[order]);
}

Status training_import(Graph *graph, const FunctionCall *call, TrainingStep step, OpSchedules *schedules,
                       int *out_summed_count)
{
    ModelStep model = {{graph, step, take_input(graph, call, false)}, .call = call};
    if (step.kind == STEP_UPDATE)
        import_update(&model.builder, call);
    else
        TRY(import_model_step(&model, schedules));
    *out_summed_count = 2 * model.learning.summed.count;
    return OK;
}
