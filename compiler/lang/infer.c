/* Gives each node its type, from the leaves up. Nothing converts unless it is weak or is told to. */
#include <string.h>

#include "compiler/graph/scalar.h"
#include "compiler/lang/builtins.h"
#include "compiler/lang/syntax.h"

static const ValueType boolean = {DTYPE_BOOL, false};

static ValueType widened(ValueType type)
{
    return (ValueType){dtype_widened(type.dtype), type.is_weak};
}

static const char *type_name(ValueType type)
{
    if (type.is_weak)
        return dtype_is_float(type.dtype) ? "a float" : "an integer";
    return dtype_name(type.dtype);
}

static bool can_become(ValueType from, DType to)
{
    if (!from.is_weak)
        return from.dtype == to;
    return dtype_is_float(from.dtype) ? dtype_is_float(to) : to != DTYPE_BOOL;
}

/* The type in which values of these two types are combined. Inference has checked that there is one. */
static ValueType type_meet(ValueType a, ValueType b)
{
    if (a.is_weak && b.is_weak)
        return dtype_is_float(a.dtype) ? a : b;
    return a.is_weak ? b : a;
}

ValueType type_of_operands(const Node *call)
{
    ValueType type = {DTYPE_I64, true};
    if (call->function->takes == TAKES_FLOATS)
        type.dtype = DTYPE_F64;
    FOR_EACH (operand, call->args)
        type = type_meet(type, (*operand)->type);
    return type;
}

/* Whether less is lost by converting `b` to `a` than `a` to `b`. */
static bool is_roomier(ValueType a, ValueType b)
{
    if (dtype_is_float(a.dtype) != dtype_is_float(b.dtype))
        return dtype_is_float(a.dtype);
    return b.dtype == DTYPE_BOOL || dtype_size(a.dtype) > dtype_size(b.dtype);
}

static Status refuse_meeting(const Node *node, ValueType a, ValueType b)
{
    ValueType from = is_roomier(b, a) ? a : b, to = is_roomier(b, a) ? b : a;
    return source_error(node->place, "%s meets %s here; convert the %s, as in %s(...)", type_name(a),
                        type_name(b), from.is_weak ? "integer" : dtype_name(from.dtype),
                        dtype_name(to.is_weak && dtype_is_float(to.dtype) ? DTYPE_F32 : to.dtype));
}

/* Checks that the node's operands from `first` on can all take `type`. */
static Status check_meeting(const Node *node, int first, ValueType type)
{
    for (int i = first; i < node->args.count; i++) {
        ValueType other = node->args.items[i]->type;
        if (!can_become(other, type.dtype))
            return refuse_meeting(node, type, other);
    }
    return OK;
}

static Status check_rule(const Node *node, OperandRule rule, ValueType type)
{
    if (rule == TAKES_NUMBERS && type.dtype == DTYPE_BOOL)
        return source_error(node->place, "\"%s\" takes numbers, not bool; convert it, as in i32(...)",
                            node->name);
    if (rule == TAKES_FLOATS && !dtype_is_float(type.dtype))
        return source_error(node->place, "\"%s\" takes floats, not %s; convert it, as in f32(...)",
                            node->name, type_name(type));
    if (rule == TAKES_BOOLS && type.dtype != DTYPE_BOOL)
        return source_error(node->place, "\"%s\" takes bool, not %s; compare it, as in x != 0", node->name,
                            type_name(type));
    return OK;
}

static Status check_integer(const Node *node, const char *what)
{
    NumberKind kind = dtype_kind(node->type.dtype);
    if (kind == NUMBER_SIGNED || kind == NUMBER_UNSIGNED)
        return OK;
    return source_error(node->place, "%s must be an integer, not %s", what, type_name(node->type));
}

static Status check_condition(const Node *node)
{
    if (node->type.dtype == DTYPE_BOOL)
        return OK;
    return source_error(node->place, "a condition must be bool, not %s", type_name(node->type));
}

static Status infer(Node *node);

static Status infer_size(Node *size)
{
    TRY(infer(size));
    return check_integer(size, "a size");
}

static Status infer_ranges(Ranges ranges)
{
    FOR_EACH (range, ranges) {
        if (range->extent)
            TRY(infer_size(range->extent));
    }
    return OK;
}

static Status infer_read(Node *read)
{
    FOR_EACH (index, read->args)
        TRY(check_integer(*index, "an index"));
    read->type = widened(read->symbol->type);
    return OK;
}

static Status infer_call(Node *call)
{
    ValueType operands = type_of_operands(call);
    call->type = call->function->compares ? boolean : operands;
    TRY(check_rule(call, call->function->takes, operands));
    return check_meeting(call, 0, operands);
}

/* For a node whose value is one of its last two operands. */
static Status infer_either(Node *node)
{
    int first = node->args.count - 2;
    node->type = type_meet(node->args.items[first]->type, node->args.items[first + 1]->type);
    return check_meeting(node, first, node->type);
}

static Status infer_reduction(Node *node)
{
    ValueType body = node->args.items[0]->type;
    node->type = node->reduction->gives_position ? (ValueType){DTYPE_I64, false} : body;
    TRY(infer_ranges(node->ranges));
    return check_rule(node, node->reduction->takes, body);
}

/* It becomes a literal. An integer's is weak, as if it were written out, unless it is u64. */
static void infer_extreme(Node *node)
{
    DType type = dtype_widened(node->symbol->type.dtype);
    bool is_weak = !dtype_is_float(type) && type != DTYPE_BOOL && type != DTYPE_U64;
    node->kind = NODE_LITERAL;
    node->type = (ValueType){is_weak ? DTYPE_I64 : type, is_weak};
    node->literal = scalar_identity(strcmp(node->name, "lowest") ? EXPR_MIN : EXPR_MAX, type);
}

static Status infer(Node *node)
{
    FOR_EACH (operand, node->args)
        TRY(infer(*operand));
    switch (node->kind) {
    case NODE_LITERAL: return OK;
    case NODE_EXTREME: infer_extreme(node); return OK;
    case NODE_READ: return infer_read(node);
    case NODE_CALL: return infer_call(node);
    case NODE_PAD: return infer_either(node);
    case NODE_REDUCTION: return infer_reduction(node);
    case NODE_CHOICE: TRY(check_condition(node->args.items[0])); return infer_either(node);
    default: node->type = widened(node->symbol->type); return OK;
    }
}

Status infer_condition(Node *condition)
{
    TRY(infer(condition));
    return check_condition(condition);
}

static Status infer_let(const Statement *let)
{
    TRY(infer(let->value));
    let->name->symbol->type = let->value->type;
    return OK;
}

static Status infer_output(const Declaration *output)
{
    output->name->symbol->type = output->type->symbol->type;
    FOR_EACH (size, output->shape) {
        if ((*size)->kind != NODE_REST)
            TRY(infer_size(*size));
    }
    return OK;
}

static Status infer_definition(const Statement *definition)
{
    TRY(infer_ranges(definition->ranges));
    TRY(infer(definition->value));
    Symbol *tensor = definition->name->symbol;
    ValueType value = definition->value->type;
    if (!tensor->output)
        tensor->type =
            (ValueType){value.is_weak && dtype_is_float(value.dtype) ? DTYPE_F32 : value.dtype, false};
    if (!tensor->output || can_become(value, dtype_widened(tensor->type.dtype)))
        return OK;
    return source_error(definition->name->place, "\"%s\" is %s, but this gives %s; convert it with %s(...)",
                        tensor->name, type_name(tensor->type), type_name(value), tensor->output->type->name);
}

static Status infer_launch(const Kernel *kernel)
{
    FOR_EACH (size, kernel->grid)
        TRY(infer_size(*size));
    FOR_EACH (size, kernel->block)
        TRY(infer_size(*size));
    return OK;
}

Status infer_op(const Op *op)
{
    FOR_EACH (input, op->inputs)
        input->name->symbol->type = input->type->symbol->type;
    FOR_EACH (statement, op->preamble)
        TRY(statement->name ? infer_let(statement) : infer_condition(statement->value));
    FOR_EACH (output, op->outputs)
        TRY(infer_output(output));
    FOR_EACH (kernel, op->kernels)
        TRY(infer_launch(kernel));
    FOR_EACH (definition, op->definitions)
        TRY(infer_definition(definition));
    return OK;
}
