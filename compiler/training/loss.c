/* How wrong a model's first output is. */
#include "compiler/training/build.h"

/* Axes of size 1 are passed over on both sides, so a column of labels will do for a list. */
static Status align_labels(Graph *graph, Tuple shape, const Stage *labels, int out_axes[MAX_RANK])
{
    int axis = 0;
    bool fits = true;
    for (int own = 0; own < labels->rank; own++) {
        out_axes[own] = -1;
        if (expr_is(labels->shape[own], 1))
            continue;
        while (axis < shape.count && expr_is(shape.at[axis], 1))
            axis++;
        fits =
            fits && axis < shape.count && graph_decide(graph, expr_equal(shape.at[axis], labels->shape[own]));
        out_axes[own] = axis++;
    }
    for (; axis < shape.count; axis++)
        fits = fits && graph_decide(graph, expr_equal(shape.at[axis], expr_index(graph->pool, 1)));
    if (fits)
        return OK;
    return status_error(STATUS_INVALID_ARGUMENT, "expected labels of the shape %s, got %s",
                        tuple_text(graph->arena, shape), tuple_text(graph->arena, shape_of(labels)));
}

typedef struct {
    Stage *stage;
    int axes[MAX_RANK]; /* for each of its own: that of the output, or -1 */
} Labels;

static const Expr *label_at(const Labels *labels, Tuple position)
{
    Tuple own = {0};
    for (int axis = 0; axis < labels->stage->rank; axis++)
        tuple_push(&own, labels->axes[axis] < 0 ? expr_index(labels->stage->pool, 0)
                                                : position.at[labels->axes[axis]]);
    return read_at(labels->stage, own);
}

static Stage *add_squared_errors(const StepBuilder *builder, Stage *output, const Labels *labels)
{
    Stage *losses = step_declare(builder, output->name, "losses", shape_of(output));
    const Expr *error =
        expr_sub(expr_cast(DTYPE_F32, read_at(output, axes_of(losses))), label_at(labels, axes_of(losses)));
    graph_define(builder->graph, losses, expr_mul(error, error));
    return losses;
}

/* A stage with an element for each label, which reduces over the classes. */
typedef struct {
    Stage *stage;
    const Expr *class, *logit;
} OverClasses;

static OverClasses declare_over_classes(const StepBuilder *builder, Stage *logits, const char *role)
{
    int last = logits->rank - 1;
    OverClasses over = {step_declare(builder, logits->name, role, tuple_part(shape_of(logits), 0, last)),
                        .class = expr_var("class", logits->shape[last])};
    over.logit =
        expr_cast(DTYPE_F32, read_at(logits, tuple_inserting(axes_of(over.stage), last, over.class)));
    return over;
}

static Stage *define_over_classes(const StepBuilder *builder, OverClasses over, ExprKind combiner,
                                  const Expr *term)
{
    graph_define(builder->graph, over.stage, expr_reduce(combiner, term, &over.class, 1));
    return over.stage;
}

static const Expr *below_peak(OverClasses over, Stage *peak)
{
    return expr_sub(over.logit, read_at(peak, axes_of(over.stage)));
}

static Stage *add_cross_entropies(const StepBuilder *builder, Stage *logits, Stage *peak,
                                  const Labels *labels)
{
    OverClasses over = declare_over_classes(builder, logits, "total");
    Stage *total = define_over_classes(builder, over, EXPR_ADD, expr_unary(EXPR_EXP, below_peak(over, peak)));

    over = declare_over_classes(builder, logits, "labelled");
    const Expr *is_label =
        expr_equal(over.class, expr_cast(DTYPE_I64, label_at(labels, axes_of(over.stage))));
    Stage *labelled = define_over_classes(
        builder, over, EXPR_ADD, expr_select(is_label, below_peak(over, peak), step_number(builder, 0)));

    Stage *losses = step_declare(builder, logits->name, "losses", shape_of(peak));
    graph_define(
        builder->graph, losses,
        expr_sub(expr_unary(EXPR_LOG, read_at(total, axes_of(losses))), read_at(labelled, axes_of(losses))));
    return losses;
}

static Stage *add_hits(const StepBuilder *builder, Stage *logits, Stage *peak, const Labels *labels)
{
    OverClasses over = declare_over_classes(builder, logits, "choice");
    const Expr *is_peak = expr_equal(over.logit, read_at(peak, axes_of(over.stage)));
    Stage *choice = define_over_classes(
        builder, over, EXPR_MIN,
        expr_select(is_peak, expr_cast(DTYPE_F32, over.class), expr_cast(DTYPE_F32, over.class->extent)));
    Stage *hits = step_declare(builder, logits->name, "hits", shape_of(peak));
    graph_define(
        builder->graph, hits,
        expr_equal(read_at(choice, axes_of(hits)), expr_cast(DTYPE_F32, label_at(labels, axes_of(hits)))));
    return hits;
}

static Judgement judge_classes(const StepBuilder *builder, Stage *logits, const Labels *labels)
{
    OverClasses over = declare_over_classes(builder, logits, "peak");
    stage_mark_searched(read_at(logits, axes_of(logits)));
    Stage *peak = define_over_classes(builder, over, EXPR_MAX, over.logit);
    peak->cancels_out = true;
    Stage *losses = add_cross_entropies(builder, logits, peak, labels);
    return (Judgement){losses, add_hits(builder, logits, peak, labels), over.class->extent};
}

Status loss_add(const StepBuilder *builder, Stage *output, Stage *labels, Judgement *out_judgement)
{
    bool has_classes = builder->step.loss == LOSS_CROSS_ENTROPY;
    if (!dtype_is_float(output->type))
        return status_error(STATUS_INVALID_ARGUMENT, "expected floats, got %s", dtype_name(output->type));
    if (has_classes && output->rank < 2)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "expected logits with an axis of rows and one of classes, got the shape %s",
                            tuple_text(builder->graph->arena, shape_of(output)));
    Labels aligned = {.stage = labels};
    TRY(align_labels(builder->graph, tuple_part(shape_of(output), 0, output->rank - has_classes), labels,
                     aligned.axes));
    *out_judgement = has_classes ? judge_classes(builder, output, &aligned)
                                 : (Judgement){add_squared_errors(builder, output, &aligned),
                                               .classes = expr_index(output->pool, 0)};
    return OK;
}
