/* Einsum: one sum over a product of loads, whose axes an equation matches by their labels. */
#include <ctype.h>
#include <string.h>

#include "compiler/onnx/broadcast.h"

/* A label is a letter's code. The axes under "..." have the codes below MAX_RANK, counted from the last. */
enum { LABEL_COUNT = 128, MAX_TERMS = 32 };

typedef struct {
    int count;
    int labels[MAX_RANK];
} Term;

typedef struct {
    const char *text; /* what is still to be read */
    Term operands[MAX_TERMS], result;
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
    bool is_next = strncmp(equation->text, symbol, strlen(symbol)) == 0;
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
    const Onnx__Attribute *attribute = node_attribute(node, "equation");
    if (!attribute)
        return node_invalid("the attribute equation is required");
    if (node->input_count > MAX_TERMS)
        return node_lacks("more than %d inputs", MAX_TERMS);
    equation->text = without_spaces(node->arena, attribute_text(node->arena, attribute));
    for (int i = 0; i < node->input_count; i++) {
        if (i > 0 && !skip(equation, ","))
            return node_invalid("the equation needs a term for each of %d inputs", node->input_count);
        TRY(read_operand(node, equation, node->inputs[i], &equation->operands[i]));
    }
    TRY(read_result(equation));
    return *equation->text ? node_invalid("cannot read the equation from \"%s\" on", equation->text) : OK;
}

/* Checks the result's labels, and finds those that are summed. */
static Status find_summed(const Equation *equation, Term *summed)
{
    bool is_kept[LABEL_COUNT] = {0};
    for (int axis = 0; axis < equation->result.count; axis++) {
        int label = equation->result.labels[axis];
        if (is_kept[label] || equation->uses[label] == 0)
            return node_invalid("the result's label %c is repeated, or is in no input", label);
        is_kept[label] = true;
    }
    for (int label = 0; label < LABEL_COUNT; label++)
        if (equation->uses[label] > 0 && !is_kept[label])
            TRY(push_label(summed, label));
    return OK;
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

static Status import_einsum(Node *node)
{
    Equation equation = {0};
    Term summed = {0};
    TRY(read_equation(node, &equation));
    TRY(find_summed(&equation, &summed));
    Stage *result = node_output(node, 0, node->type, look_up(&equation.result, equation.sizes));
    Tuple vars = node_reduction_vars(node, look_up(&summed, equation.sizes));
    const Expr *indices[LABEL_COUNT] = {0}, *product = NULL;
    assign(&equation.result, axes_of(result), indices);
    assign(&summed, vars, indices);
    for (int i = 0; i < node->input_count; i++) {
        const Term *term = &equation.operands[i];
        Tuple position = broadcast_position(node, shape_of(node->inputs[i]), look_up(term, equation.sizes),
                                            look_up(term, indices));
        const Expr *factor = read_at(node->inputs[i], position);
        product = product ? expr_mul(product, factor) : factor;
    }
    node_define(node, result, reduce_over(EXPR_ADD, product, vars));
    return OK;
}

const Operator einsum_operators[] = {
    {"Einsum", "N*", import_einsum, .attributes = "equation:string"},
    {0},
};
