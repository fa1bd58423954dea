/* Einsum: sums over products of loads, whose axes an equation matches by their labels. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "common/prefix.h"
#include "compiler/onnx/support/broadcast.h"

/* A label is a letter's code. The axes under "..." have the codes below MAX_RANK, counted from the last. */
enum { LABEL_COUNT = 128, MAX_TERMS = 32 };

typedef struct {
    int count;
    int labels[MAX_RANK];
} Term;

typedef struct {
    const char *text; /* what is still to be read */
    Term operands[MAX_TERMS], result;
    Stage *stages[MAX_TERMS]; /* for each operand */
    int count;
    int ellipsis_rank; /* the most axes that any "..." stands for */
    int uses[LABEL_COUNT];
    const Expr *sizes[LABEL_COUNT];
} Equation;

static const char *without_spaces(Arena *arena, const char *text)
{
    Text kept = {.arena = arena};
    for (; *text; text++)
        if (*text != ' ')
            text_append(&kept, text, 1);
    return text_string(&kept);
}

static bool skip(Equation *equation, const char *symbol)
{
    bool is_next = starts_with(equation->text, symbol);
    equation->text += is_next ? strlen(symbol) : 0;
    return is_next;
}

static Status push_label(Term *term, int label)
{
    TRY(check_rank(term->count + 1));
    term->labels[term->count++] = label;
    return OK;
}

static Status push_ellipsis(Term *term, int rank)
{
    for (int label = rank - 1; label >= 0; label--)
        TRY(push_label(term, label));
    return OK;
}

static Status read_letters(Equation *equation, Term *term)
{
    while (isascii(*equation->text) && isalpha(*equation->text))
        TRY(push_label(term, *equation->text++));
    return OK;
}

static Status read_term(Equation *equation, int ellipsis_rank, Term *term)
{
    TRY(read_letters(equation, term));
    if (skip(equation, "..."))
        TRY(push_ellipsis(term, ellipsis_rank));
    return read_letters(equation, term);
}

static Status read_operand(const Node *node, Equation *equation, const Stage *operand, Term *term)
{
    int letters = (int)strcspn(equation->text, ",-") - (int)strlen("...");
    TRY(read_term(equation, letters >= 0 ? operand->rank - letters : 0, term));
    if (term->count != operand->rank)
        return node_invalid("the equation gives %d axes to \"%s\", which has %d", term->count, operand->name,
                            operand->rank);
    for (int axis = 0; axis < term->count; axis++) {
        int label = term->labels[axis];
        Tuple size = TUPLE(operand->shape[axis]);
        if (equation->uses[label]++ > 0)
            TRY(broadcast_shapes(node, &size, TUPLE(equation->sizes[label])));
        equation->sizes[label] = size.at[0];
        if (label < MAX_RANK && label >= equation->ellipsis_rank)
            equation->ellipsis_rank = label + 1;
    }
    return OK;
}

/* Without an arrow, the result has the axes of "..." and then each letter that is used once, in order. */
static Status read_result(Equation *equation)
{
    if (skip(equation, "->"))
        return read_term(equation, equation->ellipsis_rank, &equation->result);
    TRY(push_ellipsis(&equation->result, equation->ellipsis_rank));
    for (int label = MAX_RANK; label < LABEL_COUNT; label++)
        if (equation->uses[label] == 1)
            TRY(push_label(&equation->result, label));
    return OK;
}

static Status read_equation(const Node *node, Equation *equation)
{
    TRY(node_require(node, "equation"));
    const Onnx__Attribute *attribute = node_attribute(node, "equation");
    if (node->input_count > MAX_TERMS)
        return node_lacks("more than %d inputs", MAX_TERMS);
    equation->text = without_spaces(node->arena, attribute_text(node->arena, attribute));
    for (int i = 0; i < node->input_count; i++) {
        if (i > 0 && !skip(equation, ","))
            return node_invalid("the equation needs a term for each of %d inputs", node->input_count);
        TRY(read_operand(node, equation, node->inputs[i], &equation->operands[i]));
        equation->stages[equation->count++] = node->inputs[i];
    }
    TRY(read_result(equation));
    return *equation->text ? node_invalid("cannot read the equation from \"%s\" on", equation->text) : OK;
}

static Status check_result(const Equation *equation)
{
    bool is_kept[LABEL_COUNT] = {0};
    for (int axis = 0; axis < equation->result.count; axis++) {
        int label = equation->result.labels[axis];
        if (is_kept[label] || equation->uses[label] == 0)
            return node_invalid("the result's label %c is repeated, or is in no input", label);
        is_kept[label] = true;
    }
    return OK;
}

static bool term_has(const Term *term, int label)
{
    for (int axis = 0; axis < term->count; axis++)
        if (term->labels[axis] == label)
            return true;
    return false;
}

static Tuple look_up(const Term *term, const Expr *const by_label[LABEL_COUNT])
{
    Tuple items = {0};
    for (int axis = 0; axis < term->count; axis++)
        tuple_push(&items, by_label[term->labels[axis]]);
    return items;
}

static void assign(const Term *term, Tuple items, const Expr *by_label[LABEL_COUNT])
{
    for (int axis = 0; axis < term->count; axis++)
        by_label[term->labels[axis]] = items.at[axis];
}

/* The product of two operands, or one operand alone, summed over the labels that nothing else needs. */
typedef struct {
    int first, second;
    Term kept, summed;
} Step;

static bool is_needed_after(const Equation *equation, const Step *step, int label)
{
    for (int i = 0; i < equation->count; i++)
        if (i != step->first && i != step->second && term_has(&equation->operands[i], label))
            return true;
    return term_has(&equation->result, label);
}

/* False if that takes too many axes. */
static bool sort_labels(const Equation *equation, Step *step)
{
    const Term *terms[] = {&equation->operands[step->first], &equation->operands[step->second]};
    for (int i = 0; i < COUNT_OF(terms); i++) {
        for (int axis = 0; axis < terms[i]->count; axis++) {
            int label = terms[i]->labels[axis];
            Term *labels = is_needed_after(equation, step, label) ? &step->kept : &step->summed;
            if (term_has(labels, label))
                continue;
            if (labels->count == MAX_RANK)
                return false;
            labels->labels[labels->count++] = label;
        }
    }
    return true;
}

static double count_elements(const Equation *equation, const Term *term)
{
    double count = 1;
    for (int axis = 0; axis < term->count; axis++)
        count *= (double)graph_value(equation->sizes[term->labels[axis]]);
    return count;
}

/* One sum over all the operands would cost the product of all the sizes. So they go in pairs, and each time
 * the pair with the smallest result is next. */
static Status choose_step(const Equation *equation, Step *out_step)
{
    double least = INFINITY;
    for (int first = 0; first < equation->count; first++) {
        for (int second = equation->count > 1 ? first + 1 : first; second < equation->count; second++) {
            Step step = {.first = first, .second = second};
            if (sort_labels(equation, &step) && count_elements(equation, &step.kept) < least) {
                least = count_elements(equation, &step.kept);
                *out_step = step;
            }
        }
    }
    return least < INFINITY ? OK : check_rank(MAX_RANK + 1);
}

static const Expr *read_factor(const Node *node, const Equation *equation, int operand,
                               const Expr *const indices[LABEL_COUNT])
{
    const Term *term = &equation->operands[operand];
    Stage *stage = equation->stages[operand];
    return read_at(stage, broadcast_position(node, shape_of(stage), look_up(term, equation->sizes),
                                             look_up(term, indices)));
}

static Stage *define_step(Node *node, const Equation *equation, const Step *step, Stage *result)
{
    Tuple vars = node_reduction_vars(node, look_up(&step->summed, equation->sizes));
    const Expr *indices[LABEL_COUNT] = {0};
    assign(&step->kept, axes_of(result), indices);
    assign(&step->summed, vars, indices);
    const Expr *product = read_factor(node, equation, step->first, indices);
    if (step->second != step->first)
        product = expr_mul(product, read_factor(node, equation, step->second, indices));
    return node_define(node, result, reduce_over(EXPR_ADD, product, vars));
}

static Status merge_pair(Node *node, Equation *equation)
{
    Step step = {0};
    TRY(choose_step(equation, &step));
    Tuple shape = look_up(&step.kept, equation->sizes);
    TRY(node_check_shape(node, shape));
    Stage *partial = node_helper(node, "partial", dtype_widened(node->type), shape);
    equation->stages[step.first] = define_step(node, equation, &step, partial);
    equation->operands[step.first] = step.kept;
    equation->count--;
    equation->stages[step.second] = equation->stages[equation->count];
    equation->operands[step.second] = equation->operands[equation->count];
    return OK;
}

static Status import_einsum(Node *node)
{
    Equation equation = {0};
    Step last = {0};
    TRY(read_equation(node, &equation));
    TRY(check_result(&equation));
    while (equation.count > 2)
        TRY(merge_pair(node, &equation));
    TRY(choose_step(&equation, &last));
    last.kept = equation.result;
    define_step(node, &equation, &last,
                node_output(node, 0, node->type, look_up(&last.kept, equation.sizes)));
    return OK;
}

const Operator einsum_operators[] = {
    {"Einsum", "N*", import_einsum, .attributes = "equation:string"},
    {0},
};
