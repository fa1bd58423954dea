/* Prints vectors of integers, and of other narrow types. Each lane has 32 bits, and holds a value of the
 * vector's own type. */
#include "compiler/emit/printer.h"
#include "compiler/plan/instruction.h"

#define FORMAT(...) arena_format(printer->arena, __VA_ARGS__)

static bool is_integer(DType type)
{
    return type != DTYPE_BOOL && !dtype_is_float(type);
}

static const char *wrapped(Printer *printer, DType type, const char *value)
{
    return type == DTYPE_I32 ? value : FORMAT("wrap_%s(%s)", dtype_name(type), value);
}

static const char *print_conversion(Printer *printer, DType to, const Expr *operand)
{
    const char *value = printer_value(printer, operand);
    if (dtype_is_float(to) && dtype_is_float(operand->type))
        return to == DTYPE_F32 ? value : FORMAT("rounded_%s(%s)", dtype_name(to), value);
    if (to == DTYPE_F32)
        return FORMAT("__builtin_convertvector(%s, vec)", value);
    return operand->type == DTYPE_F32 ? FORMAT("truncate_%s(%s)", dtype_name(to), value)
                                      : wrapped(printer, to, value);
}

static const char *print_arguments(Printer *printer, const Expr *expr)
{
    const char *list = printer_value(printer, expr->args[0]);
    for (int i = 1; i < expr->count; i++)
        list = FORMAT("%s, %s", list, printer_value(printer, expr->args[i]));
    return list;
}

static const char *print_wrapping(Printer *printer, const Expr *expr, const char *routine)
{
    return wrapped(printer, expr->type, FORMAT("%s_ints(%s)", routine, print_arguments(printer, expr)));
}

static const char *print_words(Printer *printer, const Expr *expr)
{
    const char *first = FORMAT("(const i32 *)&%s", printer_element(printer, expr->buffer, expr->args[0], 1));
    if (expr->lanes == 1)
        return FORMAT("load_word(%s)", first);
    if (expr_is(expr->args[1], expr->lanes))
        return FORMAT("load_i32(%s)", first);
    return FORMAT("load_first_i32(%s, %s)", first, printer_value(printer, expr->args[1]));
}

const char *printer_integers(Printer *printer, const Expr *expr)
{
    if (expr->kind == EXPR_WORD)
        return print_words(printer, expr);
    if (expr->lanes == 1 || (expr->kind != EXPR_CAST && expr->kind != EXPR_DOT && !is_integer(expr->type)))
        return NULL;
    switch (expr->kind) {
    case EXPR_CAST: return print_conversion(printer, expr->type, expr->args[0]);
    case EXPR_BROADCAST: return FORMAT("splat_ints(%s)", print_arguments(printer, expr));
    case EXPR_DOT:
        return FORMAT("%s(%s)", instructions[expr->value.integer].name, print_arguments(printer, expr));
    case EXPR_BLEND:
        return expr->args[0]->lanes > 1 ? FORMAT("blend_ints(%s)", print_arguments(printer, expr)) : NULL;
    case EXPR_ADD: return print_wrapping(printer, expr, "add");
    case EXPR_SUB: return print_wrapping(printer, expr, "sub");
    case EXPR_MUL: return print_wrapping(printer, expr, "mul");
    case EXPR_MIN:
    case EXPR_MAX: return FORMAT("%s_ints(%s)", expr_spelling(expr->kind), print_arguments(printer, expr));
    default: return NULL;
    }
}
