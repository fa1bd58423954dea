#include "compiler/onnx/evaluate.h"

#include <inttypes.h>

#include "compiler/graph/scalar.h"
#include "compiler/onnx/parts.h"

enum { MAX_STEPS = 1 << 18, MAX_LIST_LENGTH = 4096 };

/* It decides which inputs are worth a plan for each of their values. */
typedef enum { FOR_INDEX, FOR_REAL, FOR_CONDITION } Purpose;

/* Evaluation turns an expression with no free variables into one over constants and dimensions. */
typedef struct {
    Node *node;
    Purpose purpose;
    int depth, steps;
} Evaluator;

static Status evaluate(Evaluator *evaluator, const Expr *expr, const Expr **out_value);

/* Neither of these leaves this file, since a run can always find the value. */
static Status too_much_work(void)
{
    return status_error(STATUS_OUT_OF_RANGE, "too much work");
}

static Status needs_run(void)
{
    return status_error(STATUS_FAILED_PRECONDITION, "needs a run");
}

static const Expr *fix_dimension(const Expr *expr, void *graph)
{
    return expr->kind == EXPR_DIM ? expr_index(expr->pool, graph_fix(graph, expr)) : expr;
}

static const Expr *as_constant(const Node *node, const Expr *value)
{
    return expr_rewrite(value, fix_dimension, node->graph);
}

static const Expr *as_index(const Node *node, const Expr *value)
{
    return value->is_index ? value : as_constant(node, value);
}

static Status evaluate_as_index(Evaluator *evaluator, const Expr *expr, const Expr **out_index)
{
    TRY(evaluate(evaluator, expr_cast(DTYPE_I64, expr), out_index));
    *out_index = as_index(evaluator->node, *out_index);
    return OK;
}

static bool may_pin(const Evaluator *evaluator, const Stage *input)
{
    if (evaluator->purpose == FOR_CONDITION)
        return input->type == DTYPE_BOOL && expr_is(stage_count(input, input->pool), 1);
    if (dtype_is_float(input->type))
        return evaluator->purpose == FOR_REAL;
    return input->id < evaluator->node->parts->first_own_id;
}

static const Expr *read_data(const Node *node, Stage *stage, const Expr *const *indices)
{
    int64_t offset = 0;
    for (int axis = 0; axis < stage->rank; axis++)
        offset = offset * graph_fix(node->graph, stage->shape[axis]) + graph_fix(node->graph, indices[axis]);
    if (stage->element_sizes)
        return parts_element(node->parts, stage, offset);
    stage->is_pinned |= stage->kind == STAGE_INPUT;
    return expr_constant(node->pool, stage->type, scalar_read(stage->type, stage->data, offset));
}

static const Expr *read_revealed(const Node *node, const Stage *stage, Stage *input,
                                 const Expr *const *indices)
{
    return expr_cast(stage->type, read_data(node, input, indices));
}

static Status evaluate_element(Evaluator *evaluator, Stage *stage, const Expr *const *indices,
                               const Expr **out_value)
{
    const Node *node = evaluator->node;
    if (stage->kind == STAGE_COMPUTED && !(stage_reduction(stage) && parts_reads_data(node->parts, stage)))
        return evaluate(evaluator, stage_body_at(stage, indices), out_value);
    bool is_free =
        stage->kind == STAGE_CONSTANT || (stage->element_sizes && evaluator->purpose != FOR_CONDITION);
    if (!stage->data || !(is_free || may_pin(evaluator, stage)))
        return needs_run();
    *out_value = read_data(node, stage, indices);
    return OK;
}

/* The first few integers that come from data are the best to ask a run for: arithmetic on them then stays
 * symbolic, and all the shapes that follow from them share the one cut. */
static bool is_worth_a_cut(const Evaluator *evaluator, const Stage *stage)
{
    const Expr *count = stage_count(stage, stage->pool);
    return evaluator->purpose != FOR_CONDITION && !dtype_is_float(stage->type) &&
           count->kind == EXPR_CONSTANT && count->value.integer <= SMALL_TENSOR_BYTES / dtype_size(DTYPE_I64);
}

static Status evaluate_load(Evaluator *evaluator, const Expr *load, const Expr **out_value)
{
    Node *node = evaluator->node;
    Stage *stage = load->stage, *revealed = parts_revealed(node->parts, stage);
    const Expr *indices[MAX_RANK];
    for (int axis = 0; axis < stage->rank; axis++)
        TRY(evaluate_as_index(evaluator, load->args[axis], &indices[axis]));
    if (!revealed) {
        Status status = evaluate_element(evaluator, stage, indices, out_value);
        if (status_code(status) != STATUS_FAILED_PRECONDITION || !is_worth_a_cut(evaluator, stage))
            return status;
        status_free(status);
        TRY(parts_reveal(node, stage, &revealed));
    }
    *out_value = read_revealed(node, stage, revealed, indices);
    return OK;
}

static Status evaluate_checked(Evaluator *evaluator, const Expr *checked, const Expr **out_value)
{
    const Node *node = evaluator->node;
    const Expr *index = NULL, *size = checked->args[1];
    TRY(evaluate_as_index(evaluator, checked->args[0], &index));
    *out_value = checked->from_end && node_is_negative(node, index) ? expr_add(index, size) : index;
    if (node_is_negative(node, *out_value) || !node_less(node, *out_value, size))
        return node_invalid("index %" PRId64 " is out of range for a size of %" PRId64, graph_value(index),
                            graph_value(size));
    return OK;
}

/* Combines `term` into `total` for each value of the reduction's variables from args[first] on. */
static Status unroll(Evaluator *evaluator, const Expr *reduce, int first, const Expr *term,
                     const Expr **total)
{
    const Node *node = evaluator->node;
    if (first == reduce->count) {
        TRY(evaluate(evaluator, term, &term));
        *total = expr_binary(reduce->combiner, *total, term);
        return (*total)->depth > MAX_EXPR_DEPTH ? too_much_work() : OK;
    }
    const Expr *var = reduce->args[first];
    int64_t extent = graph_fix(node->graph, var->extent);
    for (int64_t k = 0; k < extent; k++) {
        if (++evaluator->steps > MAX_STEPS)
            return too_much_work();
        TRY(unroll(evaluator, reduce, first + 1, expr_replace(term, var, expr_index(node->pool, k)), total));
    }
    return OK;
}

/* Some exporters do their shape arithmetic in i32. A size that fits comes back from that unchanged. */
static const Expr *undo_narrowing(const Node *node, const Expr *value)
{
    if (value->kind != EXPR_CAST || value->type != DTYPE_I64)
        return value;
    const Expr *narrow = value->args[0];
    if (narrow->kind != EXPR_CAST || narrow->type != DTYPE_I32 || !narrow->args[0]->is_index)
        return value;
    const Expr *size = narrow->args[0];
    return graph_decide(node->graph, expr_in_range(size, expr_index(node->pool, INT32_MAX))) ? size : value;
}

/* A bool always comes out as a constant. */
static Status evaluate_operator(Evaluator *evaluator, const Expr *expr, const Expr **out_value)
{
    const Node *node = evaluator->node;
    const Expr **args = NEW_ARRAY(node->arena, const Expr *, expr->count);
    bool on_indices = true;
    for (int i = 0; i < expr->count; i++) {
        TRY(evaluate(evaluator, expr->args[i], &args[i]));
        on_indices &= args[i]->is_index;
    }
    const Expr *value = undo_narrowing(node, expr_rebuild(expr, args));
    if (value->type == DTYPE_BOOL)
        value =
            on_indices ? expr_bool(node->pool, graph_decide(node->graph, value)) : as_constant(node, value);
    *out_value = value;
    return value->depth > MAX_EXPR_DEPTH ? too_much_work() : OK;
}

static Status evaluate_by_kind(Evaluator *evaluator, const Expr *expr, const Expr **out_value)
{
    switch (expr->kind) {
    case EXPR_CONSTANT:
    case EXPR_DIM: *out_value = expr; return OK;
    case EXPR_LOAD: return evaluate_load(evaluator, expr, out_value);
    case EXPR_CHECKED: return evaluate_checked(evaluator, expr, out_value);
    case EXPR_SELECT:
    case EXPR_BLEND:
        TRY(evaluate(evaluator, expr->args[0], out_value));
        return evaluate(evaluator, expr->args[expr_is(*out_value, true) ? 1 : 2], out_value);
    case EXPR_REDUCE:
        *out_value = expr_constant(expr->pool, expr->type, scalar_identity(expr->combiner, expr->type));
        return unroll(evaluator, expr, 1, expr->args[0], out_value);
    default: return evaluate_operator(evaluator, expr, out_value);
    }
}

static Status evaluate(Evaluator *evaluator, const Expr *expr, const Expr **out_value)
{
    *out_value = expr_map_get(evaluator->node->evaluated, expr);
    if (*out_value)
        return OK;
    if (++evaluator->steps > MAX_STEPS || evaluator->depth == MAX_EXPR_DEPTH)
        return too_much_work();
    evaluator->depth++;
    Status status = evaluate_by_kind(evaluator, expr, out_value);
    evaluator->depth--;
    if (!status)
        expr_map_put(evaluator->node->evaluated, expr, *out_value);
    return status;
}

/* `element` is a load of the operand, perhaps converted. */
static Status evaluate_or_run(Node *node, Purpose purpose, Stage *operand, const Expr *element,
                              const Expr **out_value)
{
    Status status = evaluate(&(Evaluator){node, .purpose = purpose}, element, out_value);
    if (status_code(status) != STATUS_FAILED_PRECONDITION && status_code(status) != STATUS_OUT_OF_RANGE)
        return status;
    status_free(status);
    Stage *revealed;
    TRY(parts_reveal(node, operand, &revealed));
    return evaluate(&(Evaluator){node, .purpose = purpose}, element, out_value);
}

static Status find_index(Node *node, Stage *operand, const Expr *element, const Expr **out_index)
{
    Purpose purpose = dtype_is_float(operand->type) ? FOR_REAL : FOR_INDEX;
    TRY(evaluate_or_run(node, purpose, operand, expr_cast(DTYPE_I64, element), out_index));
    *out_index = as_index(node, *out_index);
    return OK;
}

Status read_scalar(const Node *node, Stage *operand, const Expr **out_value)
{
    if (!node_is(node, stage_count(operand, node->pool), 1))
        return node_invalid("input \"%s\": expected one element, got the shape %s", operand->name,
                            tuple_text(node->arena, shape_of(operand)));
    Tuple origin = {0};
    while (origin.count < operand->rank)
        tuple_push(&origin, expr_index(node->pool, 0));
    *out_value = read_at(operand, origin);
    return OK;
}

Status evaluate_index(Node *node, Stage *operand, const Expr **out_index)
{
    const Expr *element = NULL;
    TRY(read_scalar(node, operand, &element));
    return find_index(node, operand, element, out_index);
}

Status evaluate_count(Node *node, Stage *count, const Expr **out_size)
{
    Stage *revealed;
    if (parts_reads_data(node->parts, count))
        TRY(parts_reveal(node, count, &revealed));
    return evaluate_index(node, count, out_size);
}

Status evaluate_condition(Node *node, Stage *operand, bool *out_holds)
{
    const Expr *element = NULL;
    TRY(read_scalar(node, operand, &element));
    TRY(evaluate_or_run(node, FOR_CONDITION, operand, element, &element));
    *out_holds = expr_is(as_constant(node, element), true);
    return OK;
}

Status evaluate_real(Node *node, Stage *operand, double *out_value)
{
    const Expr *element = NULL;
    TRY(read_scalar(node, operand, &element));
    TRY(evaluate_or_run(node, FOR_REAL, operand, expr_cast(DTYPE_F64, element), &element));
    *out_value = as_constant(node, element)->value.real;
    return OK;
}

static Status start_list(const Node *node, int64_t length, Exprs *out_list)
{
    if (length > MAX_LIST_LENGTH)
        return node_lacks("lists of more than %d sizes", MAX_LIST_LENGTH);
    *out_list = (Exprs){NEW_ARRAY(node->arena, const Expr *, length), (int)length, (int)length};
    return OK;
}

Status evaluate_list(Node *node, const char *attribute, int position, Exprs *out_list)
{
    const Onnx__Attribute *listed = node_attribute(node, attribute);
    Stage *operand = node->inputs[position];
    *out_list = (Exprs){0};
    if (listed && operand)
        return node_invalid("%s is given both as an attribute and as an input", attribute);
    if (listed) {
        TRY(start_list(node, (int64_t)listed->n_integers, out_list));
        for (int i = 0; i < out_list->count; i++)
            out_list->items[i] = expr_index(node->pool, listed->integers[i]);
    } else if (operand) {
        if (operand->rank > 1)
            return node_invalid("%s: expected a list, got a tensor of rank %d", attribute, operand->rank);
        TRY(start_list(node, graph_fix(node->graph, stage_count(operand, node->pool)), out_list));
        for (int i = 0; i < out_list->count; i++) {
            const Expr *index = expr_index(node->pool, i);
            TRY(find_index(node, operand, stage_read(operand, &index), &out_list->items[i]));
        }
    }
    return OK;
}

Status evaluate_tuple(Node *node, const char *attribute, int position, Tuple *out_tuple)
{
    Exprs list;
    TRY(evaluate_list(node, attribute, position, &list));
    if (!list.items)
        return node_invalid("%s is required", attribute);
    TRY(check_rank(list.count));
    *out_tuple = (Tuple){0};
    FOR_EACH (item, list)
        tuple_push(out_tuple, *item);
    return OK;
}

Status evaluate_axes(Node *node, int position, int rank, Axes *out_axes)
{
    Exprs list;
    TRY(evaluate_list(node, "axes", position, &list));
    *out_axes = (Axes){.is_given = list.items != NULL};
    FOR_EACH (item, list)
        TRY(axes_add(out_axes, graph_fix(node->graph, *item), rank));
    return OK;
}
