/* Adam, and SGD with momentum. The first moment of Adam and the velocity of SGD differ only in their
 * controls. */
#include "compiler/training/build.h"

static const Expr *gradient_at(const StepBuilder *builder, Stages gradients, Tuple position)
{
    const Expr *sum = read_at(gradients.items[0], position);
    for (int i = 1; i < gradients.count; i++)
        sum = expr_add(sum, read_at(gradients.items[i], position));
    return builder->step.scales_loss ? expr_mul(sum, step_element(builder->controls, CONTROL_UNSCALE)) : sum;
}

static Stage *add_moment(const StepBuilder *builder, Stage *old, int order, Stages gradients)
{
    Stage *moment = step_declare(builder, old->name, "next", shape_of(old));
    const Expr *gradient = gradient_at(builder, gradients, axes_of(moment));
    const Expr *kept =
        expr_mul(read_at(old, axes_of(moment)), step_element(builder->controls, CONTROL_DECAYS + order));
    const Expr *gained = expr_mul(gradient, step_element(builder->controls, CONTROL_GAINS + order));
    graph_define(builder->graph, moment, expr_add(kept, order == 0 ? gained : expr_mul(gained, gradient)));
    return moment;
}

Trainee optimizer_add_update(const StepBuilder *builder, Trainee old, Stages gradients)
{
    Trainee next = {step_declare(builder, old.weight->name, "next", shape_of(old.weight)), {0}};
    Tuple position = axes_of(next.weight);
    next.moments[0] = add_moment(builder, old.moments[0], 0, gradients);
    const Expr *change =
        expr_mul(read_at(next.moments[0], position), step_element(builder->controls, CONTROL_STEP_SIZE));
    if (builder->step.optimizer == OPTIMIZER_ADAM) {
        next.moments[1] = add_moment(builder, old.moments[1], 1, gradients);
        const Expr *spread = expr_unary(EXPR_SQRT, read_at(next.moments[1], position));
        change = expr_div(change, expr_add(spread, step_element(builder->controls, CONTROL_EPSILON)));
    }
    graph_define(builder->graph, next.weight, expr_sub(read_at(old.weight, position), change));
    return next;
}
