#include "compiler/graph/interpret.h"

#include <inttypes.h>

#include "compiler/graph/print.h"
#include "compiler/graph/procedure.h"
#include "compiler/graph/product_sum.h"
#include "compiler/graph/routine.h"
#include "compiler/graph/scalar.h"

typedef struct {
    Scalar value;
    int64_t moment; /* when it was last computed or bound; 0 for never */
} Slot;

typedef struct {
    Graph *graph;
    bool has_wide_sums;
    Tensor *tensors; /* by stage id */
    Slot *slots;     /* by expression id */
    int slot_count;
    int64_t moment; /* advances at each binding, so that a shared node is computed once a point */
    Status failure; /* the first; evaluation then yields zeros until the point ends */
} Interpreter;

/* Valid until the next call. */
static Slot *slot_of(Interpreter *interpreter, const Expr *expr)
{
    while (expr->id >= interpreter->slot_count)
        interpreter->slots = arena_grow(interpreter->graph->arena, interpreter->slots,
                                        interpreter->slot_count, &interpreter->slot_count, sizeof(Slot));
    return &interpreter->slots[expr->id];
}

static void bind(Interpreter *interpreter, const Expr *expr, Scalar value)
{
    *slot_of(interpreter, expr) = (Slot){value, ++interpreter->moment};
}

static Scalar fail(Interpreter *interpreter, Status failure)
{
    if (interpreter->failure)
        status_free(failure);
    else
        interpreter->failure = failure;
    return (Scalar){0};
}

static Scalar evaluate(Interpreter *interpreter, const Expr *expr);

/* Where the element is in its tensor, or -1 after a failure. */
static int64_t locate(Interpreter *interpreter, const Expr *load)
{
    const Tensor *tensor = &interpreter->tensors[load->stage->id];
    int64_t offset = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t index = evaluate(interpreter, load->args[axis]).integer, size = tensor->shape[axis];
        if (index < 0 || index >= size) {
            fail(interpreter,
                 status_error(STATUS_INTERNAL, "%s reads index %" PRId64 " of %" PRId64 " on axis %d",
                              expr_string(load), index, size, axis));
            return -1;
        }
        offset = offset * size + index;
    }
    return offset;
}

static Scalar evaluate_load(Interpreter *interpreter, const Expr *load)
{
    const Tensor *tensor = &interpreter->tensors[load->stage->id];
    int64_t offset = locate(interpreter, load);
    return offset < 0 ? (Scalar){0} : scalar_read(tensor->type, tensor->data, offset);
}

static Scalar evaluate_checked(Interpreter *interpreter, const Expr *checked)
{
    int64_t index = evaluate(interpreter, checked->args[0]).integer;
    int64_t size = evaluate(interpreter, checked->args[1]).integer;
    if (index < (checked->from_end ? -size : 0) || index >= size)
        return fail(interpreter,
                    status_error(STATUS_INVALID_ARGUMENT,
                                 "index %" PRId64 " is out of range for a size of %" PRId64, index, size));
    return (Scalar){.integer = index < 0 ? index + size : index};
}

static Scalar evaluate_choice(Interpreter *interpreter, const Expr *choice)
{
    bool condition = evaluate(interpreter, choice->args[0]).integer;
    if (choice->kind == EXPR_BLEND) /* tests the claim that the other side is safe to read */
        evaluate(interpreter, choice->args[condition ? 2 : 1]);
    return evaluate(interpreter, choice->args[condition ? 1 : 2]);
}

static Scalar evaluate_operator(Interpreter *interpreter, const Expr *expr)
{
    Scalar a = evaluate(interpreter, expr->args[0]);
    Scalar b = expr->count > 1 ? evaluate(interpreter, expr->args[1]) : a;
    return scalar_apply(expr->kind, expr->args[0]->type, a, b);
}

static Scalar evaluate(Interpreter *interpreter, const Expr *expr)
{
    Slot slot = *slot_of(interpreter, expr);
    if (slot.moment == interpreter->moment)
        return slot.value;
    Scalar value;
    switch (expr->kind) {
    case EXPR_CONSTANT: return expr->value;
    case EXPR_DIM: return slot.moment ? slot.value : expr->value;
    case EXPR_VAR:
    case EXPR_REDUCE: return slot.value;
    case EXPR_LOAD: value = evaluate_load(interpreter, expr); break;
    case EXPR_CHECKED: value = evaluate_checked(interpreter, expr); break;
    case EXPR_SELECT:
    case EXPR_BLEND: value = evaluate_choice(interpreter, expr); break;
    case EXPR_CAST:
        value = scalar_cast(expr->type, expr->args[0]->type, evaluate(interpreter, expr->args[0]));
        break;
    case EXPR_BIT_CAST:
        value = scalar_bit_cast(expr->type, expr->args[0]->type, evaluate(interpreter, expr->args[0]));
        break;
    default: value = evaluate_operator(interpreter, expr); break;
    }
    *slot_of(interpreter, expr) = (Slot){value, interpreter->moment};
    return value;
}

static DType total_type(const Interpreter *interpreter, const Expr *reduction)
{
    bool is_sum = reduction->combiner == EXPR_ADD && reduction->type == DTYPE_F32;
    return is_sum && interpreter->has_wide_sums ? DTYPE_F64 : reduction->type;
}

/* Combines into `total` the body's values as the variables from args[first] on range. */
static Scalar reduce(Interpreter *interpreter, const Expr *reduction, int first, Scalar total)
{
    if (first == reduction->count)
        return scalar_apply(reduction->combiner, total_type(interpreter, reduction), total,
                            evaluate(interpreter, reduction->args[0]));
    int64_t extent = evaluate(interpreter, reduction->args[first]->extent).integer;
    for (int64_t index = 0; index < extent && !interpreter->failure; index++) {
        bind(interpreter, reduction->args[first], (Scalar){.integer = index});
        total = reduce(interpreter, reduction, first + 1, total);
    }
    return total;
}

static bool takes_short_cut(Interpreter *interpreter, const ProductSum *sum, Scalar *out_total)
{
    int64_t origins[] = {evaluate(interpreter, sum->factors[0].origin).integer,
                         evaluate(interpreter, sum->factors[1].origin).integer};
    return product_sum_compute(sum, origins, &out_total->real);
}

/* `sum` may be NULL. */
static Scalar evaluate_reduction(Interpreter *interpreter, const Expr *reduction, const ProductSum *sum)
{
    Scalar total;
    if (!sum || !takes_short_cut(interpreter, sum, &total))
        total = reduce(interpreter, reduction, 1, scalar_identity(reduction->combiner, reduction->type));
    return scalar_cast(reduction->type, total_type(interpreter, reduction), total);
}

static Status compute_elements(Interpreter *interpreter, const Stage *stage, const Tensor *tensor)
{
    const Expr *reduction = stage_reduction(stage);
    int64_t count = tensor_count(tensor);
    Arena scratch = {0};
    const ProductSum *sum = reduction && interpreter->has_wide_sums
                                ? product_sum_find(&scratch, reduction, interpreter->tensors)
                                : NULL;
    for (int64_t element = 0; element < count && !interpreter->failure; element++) {
        int64_t rest = element;
        for (int axis = stage->rank - 1; axis >= 0; axis--) {
            bind(interpreter, stage->axes[axis], (Scalar){.integer = rest % tensor->shape[axis]});
            rest /= tensor->shape[axis];
        }
        if (reduction)
            bind(interpreter, reduction, evaluate_reduction(interpreter, reduction, sum));
        scalar_write(stage->type, tensor->data, element, evaluate(interpreter, stage->body));
    }
    arena_free(&scratch);
    return interpreter->failure;
}

static void assign(Interpreter *interpreter, const Expr *target, Scalar value)
{
    if (target->kind == EXPR_VAR) {
        bind(interpreter, target, value);
        return;
    }
    int64_t offset = locate(interpreter, target);
    if (offset >= 0)
        scalar_write(target->type, interpreter->tensors[target->stage->id].data, offset, value);
    interpreter->moment++;
}

static void run_step(Interpreter *interpreter, const Step *step)
{
    if (!step || interpreter->failure)
        return;
    Scalar value = step->value ? evaluate(interpreter, step->value) : (Scalar){0};
    switch (step->kind) {
    case STEP_SEQUENCE:
        FOR_EACH (inner, step->steps)
            run_step(interpreter, *inner);
        break;
    case STEP_FOR:
        for (int64_t index = 0; index < value.integer && !interpreter->failure; index++) {
            bind(interpreter, step->target, (Scalar){.integer = index});
            run_step(interpreter, step->steps.items[0]);
        }
        break;
    case STEP_WHILE:
        while (evaluate(interpreter, step->value).integer && !interpreter->failure)
            run_step(interpreter, step->steps.items[0]);
        break;
    case STEP_IF: run_step(interpreter, step->steps.items[!value.integer]); break;
    case STEP_SET: assign(interpreter, step->target, value); break;
    }
}

static Status run_procedure(Interpreter *interpreter, const RoutineCall *call)
{
    Phases phases = procedure_bind(interpreter->graph->arena, call);
    FOR_EACH (phase, phases)
        run_step(interpreter, phase_as_step(phase));
    return interpreter->failure;
}

static Status compute_stage(Interpreter *interpreter, const Stage *stage, Arena *arena)
{
    Tensor *tensor = &interpreter->tensors[stage->id];
    *tensor = (Tensor){.name = stage->name, .type = stage->type, .rank = stage->rank};
    for (int axis = 0; axis < stage->rank; axis++)
        tensor->shape[axis] = evaluate(interpreter, stage->shape[axis]).integer;
    if (tensor_bytes(tensor) < 0)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "its size is negative or too large");
    if (stage->call && !stage->call->procedure)
        return status_error(STATUS_UNIMPLEMENTED, "a hand-written kernel cannot be interpreted");
    if (stage->kind == STAGE_CONSTANT) {
        tensor->data = (void *)stage->data;
        return OK;
    }
    tensor->data = arena_alloc(arena, (size_t)tensor_bytes(tensor));
    if (stage->call)
        return tensor_count(tensor) ? run_procedure(interpreter, stage->call) : OK;
    return compute_elements(interpreter, stage, tensor);
}

/* The first axis to have a dimension sets it, and the others must agree. */
static Tensor reshaped(Interpreter *interpreter, Tensor tensor, const Expr *const *shape, int rank)
{
    tensor.rank = rank;
    for (int axis = 0; axis < MAX_RANK; axis++)
        tensor.shape[axis] = axis < rank ? evaluate(interpreter, shape[axis]).integer : 0;
    return tensor;
}

static bool bind_input(Interpreter *interpreter, const Stage *stage, const Tensor *tensor)
{
    Exprs shape = stage_outer_shape(stage);
    if (tensor->type != stage->type || tensor->rank != shape.count)
        return false;
    for (int axis = 0; axis < shape.count; axis++) {
        const Expr *size = shape.items[axis];
        int64_t given = tensor->shape[axis];
        if (size->kind == EXPR_DIM && !slot_of(interpreter, size)->moment)
            bind(interpreter, size, (Scalar){.integer = given});
        if (given < size->range.low || given != evaluate(interpreter, size).integer)
            return false;
    }
    interpreter->tensors[stage->id] = reshaped(interpreter, *tensor, stage->shape, stage->rank);
    return true;
}

static Status bind_inputs(Interpreter *interpreter, const Tensor *inputs)
{
    const Graph *graph = interpreter->graph;
    for (int i = 0; i < graph->inputs.count; i++) {
        if (!bind_input(interpreter, graph->inputs.items[i], &inputs[i]))
            return status_error(STATUS_INVALID_ARGUMENT,
                                "input \"%s\" has another type or shape than the graph's",
                                graph->inputs.items[i]->name);
    }
    FOR_EACH (guard, graph->guards) {
        if (!evaluate(interpreter, *guard).integer)
            return status_error(STATUS_INVALID_ARGUMENT, "the graph needs %s", expr_string(*guard));
    }
    return OK;
}

static Tensor as_callers_see(Interpreter *interpreter, const Stage *stage)
{
    Exprs shape = stage_outer_shape(stage);
    return reshaped(interpreter, interpreter->tensors[stage->id], shape.items, shape.count);
}

static Status run_stage(Interpreter *interpreter, const Stage *stage, Arena *arena)
{
    if (stage->kind == STAGE_INPUT)
        return OK;
    return status_context(compute_stage(interpreter, stage, arena), "stage \"%s\"", stage->name);
}

static void give_outputs(Interpreter *interpreter, Tensor *outputs)
{
    FOR_EACH (output, interpreter->graph->outputs) {
        *outputs = as_callers_see(interpreter, output->stage);
        outputs++->name = output->name;
    }
}

static Interpreter start_interpreter(Graph *graph)
{
    return (Interpreter){
        .graph = graph, .tensors = NEW_ARRAY(graph->arena, Tensor, graph->stage_ids), .moment = 1};
}

Status graph_interpret(Graph *graph, const Tensor *inputs, Tensor *out_outputs)
{
    Interpreter interpreter = start_interpreter(graph);
    TRY(bind_inputs(&interpreter, inputs));
    FOR_EACH (stage, graph->stages)
        TRY(run_stage(&interpreter, *stage, graph->arena));
    give_outputs(&interpreter, out_outputs);
    return OK;
}

/* ---- Whole networks ---- */

typedef struct {
    Arena arena;
    Stages reads;
    int uses_left;
    bool has_run;
} Lifetime;

static Lifetime *count_uses(const Graph *graph)
{
    Lifetime *lives = NEW_ARRAY(graph->arena, Lifetime, graph->stage_ids);
    FOR_EACH (stage, graph->stages) {
        lives[(*stage)->id].reads = stage_list_reads(graph->arena, *stage);
        FOR_EACH (read, lives[(*stage)->id].reads)
            lives[(*read)->id].uses_left++;
    }
    FOR_EACH (value, graph->values->noted)
        lives[value->stage->id].uses_left++;
    return lives;
}

static void end_use(Lifetime *life)
{
    if (--life->uses_left == 0)
        arena_free(&life->arena);
}

static Status run_observed(Interpreter *interpreter, Lifetime *lives, ValueObserver observer)
{
    Graph *graph = interpreter->graph;
    const NodeValue *values = graph->values->noted.items;
    int shown = 0;
    FOR_EACH (stage, graph->stages) {
        Lifetime *life = &lives[(*stage)->id];
        TRY(run_stage(interpreter, *stage, graph_is_output(graph, *stage) ? graph->arena : &life->arena));
        life->has_run = true;
        FOR_EACH (read, life->reads)
            end_use(&lives[(*read)->id]);
        for (; shown < graph->values->noted.count && lives[values[shown].stage->id].has_run; shown++) {
            Tensor tensor = as_callers_see(interpreter, values[shown].stage);
            TRY(observer.see(observer.context, values[shown].label, &tensor));
            end_use(&lives[values[shown].stage->id]);
        }
    }
    return OK;
}

Status graph_interpret_values(Graph *graph, const Tensor *inputs, ValueObserver observer, Tensor *out_outputs)
{
    Interpreter interpreter = start_interpreter(graph);
    interpreter.has_wide_sums = true;
    TRY(bind_inputs(&interpreter, inputs));
    Lifetime *lives = count_uses(graph);
    Status failure = run_observed(&interpreter, lives, observer);
    FOR_EACH (stage, graph->stages)
        arena_free(&lives[(*stage)->id].arena);
    TRY(failure);
    give_outputs(&interpreter, out_outputs);
    return OK;
}
