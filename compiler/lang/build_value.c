/* Turns the syntax of a value into an expression. */
#include <inttypes.h>

#include "compiler/graph/scalar.h"
#include "compiler/lang/builder.h"
#include "compiler/lang/builtins.h"

const Expr *build_fail(Builder *builder, DType type, Status failure)
{
    if (builder->failure)
        status_free(failure);
    else
        builder->failure = failure;
    return expr_integer(builder->graph->pool, type, 0);
}

const Expr *build_assuming(Builder *builder, const Expr *fact, const Node *node, DType type)
{
    if (expr_is(fact, false))
        return expr_integer(builder->graph->pool, type, 0);
    int outer = builder->facts.count;
    if (!expr_is(fact, true))
        LIST_PUSH(builder->graph->arena, builder->facts, fact);
    const Expr *value = build_value(builder, node, type);
    builder->facts.count = outer;
    return value;
}

/* A float attribute is read from memory, so that a new value changes no kernel. */
static const Expr *build_float_attribute(Builder *builder, Symbol *attribute, DType type)
{
    if (attribute->stage)
        return expr_cast(type, expr_load(attribute->stage, NULL));
    Stage **holder = &attribute->holders[type == DTYPE_F64];
    if (!*holder) {
        Tensor tensor = {.name = attribute->name, .type = type, .data = NEW(builder->graph->arena, double)};
        scalar_write(type, tensor.data, 0, (Scalar){.real = attribute->real});
        *holder = graph_constant(builder->graph, &tensor);
        (*holder)->is_opaque = true;
    }
    return expr_load(*holder, NULL);
}

const Expr *build_name(Builder *builder, Symbol *symbol, DType type)
{
    if (symbol->kind == SYMBOL_ATTRIBUTE && dtype_is_float(symbol->type.dtype))
        return build_float_attribute(builder, symbol, type);
    return symbol->value;
}

static bool always_fits(const Expr *integer, DType type)
{
    int64_t highest = type == DTYPE_U64 ? INT64_MAX : scalar_identity(EXPR_MIN, type).integer;
    return integer->is_index && integer->range.low >= scalar_identity(EXPR_MAX, type).integer &&
           integer->range.high <= highest;
}

/* The place of a size or index that a comparison would wrap if it took the other side's type, or -1. */
static int find_wide_operand(const Node *call, DType type)
{
    if (!call->function->compares || dtype_is_float(type) || type == DTYPE_I64)
        return -1;
    for (int i = 0; i < call->args.count; i++)
        if (call->args.items[i]->type.is_weak && call->args.items[i]->kind != NODE_LITERAL)
            return i;
    return -1;
}

static const Expr *compare_as(const Function *comparison, DType type, const Expr *const *operands)
{
    return function_apply(comparison,
                          (const Expr *[]){expr_cast(type, operands[0]), expr_cast(type, operands[1])});
}

static const Expr *build_exact_comparison(Builder *builder, const Node *call, DType type, int wide)
{
    const Expr *operands[2], *zero = expr_index(builder->graph->pool, 0);
    for (int i = 0; i < COUNT_OF(operands); i++)
        operands[i] = build_value(builder, call->args.items[i], i == wide ? DTYPE_I64 : type);
    if (always_fits(operands[wide], type))
        return compare_as(call->function, type, operands);
    if (type != DTYPE_U64)
        return compare_as(call->function, DTYPE_I64, operands);
    /* No type holds both, but every u64 compares with a negative number as 0 does. */
    const Expr *if_not_negative = compare_as(call->function, type, operands);
    operands[1 - wide] = zero;
    return expr_select(expr_less(operands[wide], zero), function_apply(call->function, operands),
                       if_not_negative);
}

static const Expr *build_call(Builder *builder, const Node *call, DType type)
{
    const Function *function = call->function;
    DType operand_type = function->compares ? type_of_operands(call).dtype : type;
    int wide = find_wide_operand(call, operand_type);
    if (wide >= 0)
        return build_exact_comparison(builder, call, operand_type, wide);
    const Expr *operands[MAX_OPERANDS] = {0};
    for (int i = 0; i < call->args.count; i++) {
        operands[i] = build_value(builder, call->args.items[i], operand_type);
        if (i > 0) /* indices are compared by their difference */
            check_overflow(builder, call, function->compares ? EXPR_SUB : function->kind, operands[0],
                           operands[i]);
    }
    const Expr *value = function_apply(function, operands);
    if (value->is_index && value->divisions > MAX_DIVISIONS)
        return build_fail(builder, value->type,
                          source_error(call->place,
                                       "with its lets written out, this nests / and %% over %d deep; do it "
                                       "in u64 if it is not a size",
                                       MAX_DIVISIONS));
    if (value->is_index && !value->has_loads && value->tree_size > MAX_INDEX_NODES)
        return build_fail(
            builder, value->type,
            source_error(call->place,
                         "written out in full, this arithmetic on sizes or indices has over %d parts",
                         MAX_INDEX_NODES));
    return value;
}

static const Expr *build_choice(Builder *builder, const Node *choice, DType type)
{
    const Node *then = choice->args.items[1], *otherwise = choice->args.items[2];
    /* A side's reduction takes the condition into its own stage, which has no room for a second one. */
    builder->can_keep_reduction &=
        !choice->args.items[0]->has_reduction || !(then->has_reduction || otherwise->has_reduction);
    const Expr *condition = build_value(builder, choice->args.items[0], DTYPE_BOOL);
    const Expr *chosen = build_assuming(builder, condition, then, type);
    return expr_select(condition, chosen, build_assuming(builder, expr_not(condition), otherwise, type));
}

static const Expr *build_cast(Builder *builder, const Node *cast)
{
    const Node *operand = cast->args.items[0];
    DType stored = cast->symbol->type.dtype;
    bool adapts = operand->type.is_weak && dtype_is_float(stored);
    return expr_cast(stored, build_value(builder, operand, adapts ? cast->type.dtype : operand->type.dtype));
}

static const Expr *build_node(Builder *builder, const Node *node, DType type)
{
    ExprPool *pool = builder->graph->pool;
    switch (node->kind) {
    case NODE_LITERAL: return expr_constant(pool, node->type.dtype, node->literal);
    case NODE_READ: return build_read(builder, node);
    case NODE_PAD: return build_pad(builder, node);
    case NODE_CALL: return build_call(builder, node, type);
    case NODE_CHOICE: return build_choice(builder, node, type);
    case NODE_REDUCTION: return build_reduction(builder, node, type);
    case NODE_CAST: return build_cast(builder, node);
    default: return build_name(builder, node->symbol, type);
    }
}

static bool is_literal_beyond(const Node *node, DType type)
{
    if (node->kind != NODE_LITERAL || dtype_is_float(type) || !node->type.is_weak)
        return false;
    int64_t value = node->literal.integer;
    return scalar_cast(type, DTYPE_I64, node->literal).integer != value || (type == DTYPE_U64 && value < 0);
}

const Expr *build_value(Builder *builder, const Node *node, DType type)
{
    if (builder->failure)
        return expr_integer(builder->graph->pool, type, 0);
    if (is_literal_beyond(node, type))
        return build_fail(builder, type,
                          source_error(node->place, "%" PRId64 " does not fit in %s", node->literal.integer,
                                       dtype_name(type)));
    /* Weak floats are worked out in the type that they take. Weak integers stay i64 until their arithmetic is
     * done, so `i / 2` rounds down wherever it stands. */
    bool adapts = node->type.is_weak && (dtype_is_float(node->type.dtype) || node->kind == NODE_CHOICE);
    const Expr *value = expr_cast(type, build_node(builder, node, adapts ? type : node->type.dtype));
    if (value->depth > MAX_EXPR_DEPTH)
        return build_fail(
            builder, type,
            source_error(node->place, "with its lets written out, this nests over %d deep", MAX_EXPR_DEPTH));
    return value;
}
