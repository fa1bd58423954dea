/* Prints expressions. A node that a statement uses twice gets a temporary, which lasts until its block ends.
 */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "compiler/emit/printer.h"

#define FORMAT(...) arena_format(printer->arena, __VA_ARGS__)

const char *printer_type(DType type, int lanes)
{
    if (type == DTYPE_BOOL)
        return lanes > 1 ? "mask" : "boolean";
    return lanes <= 1 ? dtype_name(type) : dtype_is_float(type) ? "vec" : "ints";
}

static void find_shared(Printer *printer, ExprMap *seen, const Expr *expr)
{
    if (expr_map_get(seen, expr)) {
        expr_map_put(&printer->shared, expr, expr);
        return;
    }
    expr_map_put(seen, expr, expr);
    for (int i = 0; i < expr->count; i++)
        find_shared(printer, seen, expr->args[i]);
}

void printer_begin(Printer *printer, const Expr *const *exprs, int count)
{
    ExprMap seen = {.arena = printer->arena};
    printer->shared = printer->values = seen;
    printer->in_scope.count = 0;
    for (int i = 0; i < count; i++)
        if (exprs[i])
            find_shared(printer, &seen, exprs[i]);
}

static DType type_of(const Printer *printer, const Expr *expr)
{
    return expr->is_index ? printer->index_type : expr->type;
}

static const char *declare(Printer *printer, const char *type, const char *value)
{
    const char *name = FORMAT("t%d", printer->name_count++);
    printer_line(printer, "%s %s%s%s;", type, name, value ? " = " : "", value ? value : "");
    return name;
}

static const char *new_temporary(Printer *printer, const Expr *expr, const char *value)
{
    return declare(printer, printer_type(type_of(printer, expr), expr->lanes), value);
}

/* Assigns a value inside a block that is already open, and forgets the temporaries that it made there. */
static void assign_in_block(Printer *printer, const char *prefix, const Expr *value)
{
    int outer = printer->in_scope.count;
    printer_line(printer, "%s%s;", prefix, printer_value(printer, value));
    while (printer->in_scope.count > outer)
        expr_map_put(&printer->values, printer->in_scope.items[--printer->in_scope.count], NULL);
}

static const char *print_constant(Printer *printer, const Expr *expr)
{
    Scalar value = expr->value;
    if (expr->type != dtype_widened(expr->type))
        return FORMAT("%u", (expr->type == DTYPE_F16 ? f16_from_float : bf16_from_float)((float)value.real));
    if (!dtype_is_float(expr->type)) {
        if (expr->type == DTYPE_I64 && value.integer > INT32_MIN && value.integer < INT32_MAX)
            return FORMAT("%" PRId64, value.integer);
        return FORMAT("(%s)%" PRIu64 "u", printer_type(expr->type, 1), (uint64_t)value.integer);
    }
    const char *suffix = expr->type == DTYPE_F32 ? "f" : "";
    if (isnan(value.real))
        return FORMAT("(%s)not_a_number()", dtype_name(expr->type));
    if (isinf(value.real))
        return FORMAT("(%s)%sinfinity()", dtype_name(expr->type), value.real < 0 ? "-" : "");
    const char *digits = FORMAT("%.*g", expr->type == DTYPE_F32 ? 9 : 17, value.real);
    return FORMAT("%s%s%s", digits, strpbrk(digits, ".e") ? "" : ".0", suffix);
}

static const char *print_cast(Printer *printer, DType to, const Expr *operand)
{
    DType from = dtype_widened(operand->type);
    const char *value = printer_value(printer, operand);
    if (from != operand->type)
        value = FORMAT("widen_%s(%s)", dtype_name(operand->type), value);
    if (to == DTYPE_BOOL)
        return FORMAT("(%s != 0)", value);
    if (to != dtype_widened(to))
        return FORMAT("narrow_%s(%s)", dtype_name(to), value);
    if (dtype_is_float(from) && !dtype_is_float(to))
        return FORMAT("saturate_%s(%s)", dtype_name(to), value);
    return FORMAT("(%s)%s", dtype_name(to), value);
}

/* Sixteen-bit floats are held as their bits already. */
static const char *print_bit_cast(Printer *printer, const Expr *expr)
{
    const char *value = printer_value(printer, expr->args[0]);
    if (dtype_size(expr->type) == 2)
        return value;
    return FORMAT("%s_%sbits(%s)", dtype_is_float(expr->type) ? "from" : "to",
                  dtype_size(expr->type) == 8 ? "long_" : "", value);
}

static const char *print_choice(Printer *printer, const Expr *expr)
{
    const char *condition = printer_value(printer, expr->args[0]);
    if (expr->kind == EXPR_BLEND) {
        const char *then = printer_value(printer, expr->args[1]),
                   *otherwise = printer_value(printer, expr->args[2]);
        if (expr->args[0]->lanes > 1)
            return FORMAT("blend(%s, %s, %s)", condition, then, otherwise);
        return FORMAT("(%s)(%s ? %s : %s)", printer_type(expr->type, expr->lanes), condition, then,
                      otherwise);
    }
    const char *name = new_temporary(printer, expr, NULL), *prefix = FORMAT("%s = ", name);
    printer_line(printer, "if (%s) {", condition);
    assign_in_block(printer, prefix, expr->args[1]);
    printer_line(printer, "} else {");
    assign_in_block(printer, prefix, expr->args[2]);
    printer_close(printer);
    return name;
}

/* A GPU's thread may have barriers ahead, so it goes on with the index 0. */
static const char *print_checked(Printer *printer, const Expr *expr)
{
    const char *given = declare(printer, "i64", printer_value(printer, expr->args[0]));
    const char *size = printer_value(printer, expr->args[1]);
    const char *index =
        expr->from_end ? declare(printer, "i64", FORMAT("%s < 0 ? %s + %s : %s", given, given, size, given))
                       : given;
    if (!printer->dialect->gpu) {
        printer_line(printer, "if ((u64)%s >= (u64)%s) return fault[0] = %s, fault[1] = %s, 1;", index, size,
                     given, size);
        return index;
    }
    printer_line(printer, "if ((u64)%s >= (u64)%s) report(fault, tag, %s, %s), %s = 0;", index, size, given,
                 size, index);
    return FORMAT("(%s)%s", dtype_name(printer->index_type), index);
}

/* Even the index 0 is out of range on an empty axis. */
static const char *unless_axis_is_empty(Printer *printer, const Expr *read, const char *element)
{
    Exprs checks = read->args[0]->is_total ? (Exprs){0} : expr_find(read->args[0], EXPR_CHECKED);
    FOR_EACH (check, checks)
        if ((*check)->args[1]->range.low <= 0)
            element = FORMAT("(%s > 0 ? %s : 0)", printer_value(printer, (*check)->args[1]), element);
    return element;
}

static const char *print_per_lane(Printer *printer, const Expr *expr)
{
    const char *name = new_temporary(printer, expr, "{0}");
    printer_open_loop(printer, expr->args[1], expr->args[2],
                      printer_unrolls_lanes(printer, expr_nodes(expr->args[0]), expr->args[2]));
    assign_in_block(
        printer,
        FORMAT("%s[%s] = %s", name, printer_var(printer, expr->args[1]), expr->type == DTYPE_BOOL ? "-" : ""),
        expr->args[0]);
    printer_close(printer);
    return name;
}

const char *printer_element(Printer *printer, Buffer *buffer, const Expr *index, int lanes)
{
    const char *name = printer_buffer(printer, buffer);
    if (buffer->lanes <= 1)
        return FORMAT("%s[%s]", name, printer_value(printer, index));
    const char *vector = FORMAT("%s[%s]", name, printer_value(printer, expr_div_by(index, buffer->lanes)));
    return lanes > 1 ? vector
                     : FORMAT("%s[%s]", vector, printer_value(printer, expr_mod_by(index, buffer->lanes)));
}

static const char *print_read(Printer *printer, const Expr *expr)
{
    const char *element = printer_element(printer, expr->buffer, expr->args[0], expr->lanes);
    if (printer->dialect->gpu)
        element = unless_axis_is_empty(printer, expr, element);
    if (expr->type == DTYPE_BOOL)
        return FORMAT("(%s != 0)", element);
    if (expr->lanes == 1 || expr->buffer->storage == STORAGE_REGISTERS)
        return element;
    if (expr_is(expr->args[1], expr->lanes))
        return FORMAT("load_%s(&%s)", dtype_name(expr->buffer->type), element);
    return FORMAT("load_first_%s(&%s, %s)", dtype_name(expr->buffer->type), element,
                  printer_value(printer, expr->args[1]));
}

static const char *routine_name(ExprKind kind)
{
    switch (kind) {
    case EXPR_ADD: return "add";
    case EXPR_MUL: return "mul";
    case EXPR_DIV: return "div";
    case EXPR_MOD: return "mod";
    default: return expr_spelling(kind);
    }
}

static bool is_number(const Expr *vector)
{
    return vector->kind == EXPR_BROADCAST && vector->args[0]->kind == EXPR_CONSTANT &&
           !isnan(vector->args[0]->value.real);
}

/* A sum of indices needs no brackets inside. */
static const char *print_sum(Printer *printer, const Expr *sum)
{
    if (sum->kind != EXPR_ADD || !sum->is_index)
        return printer_value(printer, sum);
    const char *earlier = print_sum(printer, sum->args[0]);
    return FORMAT("%s + %s", earlier, printer_value(printer, sum->args[1]));
}

/* Signed arithmetic that overflows is undefined in every dialect, and narrow types are promoted to signed. */
static bool needs_wrapping(const Expr *expr)
{
    bool can_overflow =
        expr->kind == EXPR_ADD || expr->kind == EXPR_SUB || expr->kind == EXPR_MUL || expr->kind == EXPR_NEG;
    return can_overflow && !expr->is_index && expr->type != DTYPE_BOOL && !dtype_is_float(expr->type);
}

static const char *print_across(Printer *printer, const Expr *expr)
{
    const char *combiner = routine_name(expr->combiner), *value = printer_value(printer, expr->args[0]);
    if (expr->count == 1 && dtype_is_float(expr->type))
        return FORMAT("across_%s(%s)", combiner, value);
    if (expr->count == 1)
        return FORMAT("(%s)across_%s_ints(%s)", dtype_name(expr->type), combiner, value);
    return FORMAT("warp_%s_%s(%s, %s)", combiner, dtype_name(expr->type), value,
                  printer_value(printer, expr->args[1]));
}

static const char *print_operator(Printer *printer, const Expr *expr)
{
    ExprKind kind = expr->kind;
    const Expr *left = expr->args[0], *right = expr->args[expr->count - 1];
    if (kind == EXPR_ADD && expr->is_index)
        return FORMAT("(%s)", print_sum(printer, expr));
    const char *a = printer_value(printer, left), *b = expr->count > 1 ? printer_value(printer, right) : NULL;
    const char *type = printer_type(expr->is_index ? printer->index_type : left->type, expr->lanes),
               *spelling = expr_spelling(kind);
    bool is_division = kind == EXPR_MOD || (kind == EXPR_DIV && !dtype_is_float(expr->type));
    if (is_division && expr->is_index && left->range.low >= 0 && right->range.low > 0)
        return FORMAT("(%s)((u%s)%s %s %s)", type, type + 1, a, spelling, b);
    if (needs_wrapping(expr)) {
        const char *bits = dtype_size(expr->type) == 8 ? "u64" : "u32";
        return b ? FORMAT("(%s)((%s)%s %s (%s)%s)", type, bits, a, spelling, bits, b)
                 : FORMAT("negate_%s(%s)", type, a);
    }
    if ((kind == EXPR_MAX || kind == EXPR_MIN) && (is_number(left) || is_number(right)))
        return FORMAT("%s(%s, %s)", kind == EXPR_MAX ? "greater" : "lesser", is_number(left) ? a : b,
                      is_number(left) ? b : a);
    if (is_division || isalpha((unsigned char)spelling[0]))
        return FORMAT("%s_%s(%s%s%s)", routine_name(kind), type, a, b ? ", " : "", b ? b : "");
    if (left->type == DTYPE_BOOL && expr->lanes > 1)
        spelling = kind == EXPR_AND ? "&" : kind == EXPR_OR ? "|" : "~";
    const char *value = b ? FORMAT("(%s %s %s)", a, spelling, b) : FORMAT("(%s %s)", spelling, a);
    if (expr->type == DTYPE_BOOL && (kind == EXPR_ADD || kind == EXPR_SUB || kind == EXPR_NEG))
        return FORMAT("(%s != 0)", value);
    return expr->type != DTYPE_BOOL && dtype_size(expr->type) < 4 ? FORMAT("(%s)%s", type, value) : value;
}

static const char *print_node(Printer *printer, const Expr *expr)
{
    const char *on_integers = printer_integers(printer, expr);
    if (on_integers)
        return on_integers;
    switch (expr->kind) {
    case EXPR_CONSTANT: return print_constant(printer, expr);
    case EXPR_DIM:
    case EXPR_VAR: return printer_var(printer, expr);
    case EXPR_CAST: return print_cast(printer, expr->type, expr->args[0]);
    case EXPR_BIT_CAST: return print_bit_cast(printer, expr);
    case EXPR_SELECT:
    case EXPR_BLEND: return print_choice(printer, expr);
    case EXPR_CHECKED: return print_checked(printer, expr);
    case EXPR_READ: return print_read(printer, expr);
    case EXPR_PER_LANE: return print_per_lane(printer, expr);
    case EXPR_ACROSS: return print_across(printer, expr);
    case EXPR_BROADCAST:
        return FORMAT(expr->type == DTYPE_BOOL ? "((mask){0} - (i32)%s)" : "splat(%s)",
                      printer_value(printer, expr->args[0]));
    default: return print_operator(printer, expr);
    }
}

const char *printer_value(Printer *printer, const Expr *expr)
{
    enum { DEEPEST_LINE = 32 };
    const char *value = expr_map_get(&printer->values, expr);
    if (value)
        return value;
    value = print_node(printer, expr);
    bool is_trivial = !expr->count || (expr->is_index && expr->kind == EXPR_MUL && expr->depth == 1);
    if (is_trivial || (!expr_map_get(&printer->shared, expr) && expr->depth % DEEPEST_LINE))
        return value;
    value = new_temporary(printer, expr, value);
    expr_map_put(&printer->values, expr, value);
    LIST_PUSH(printer->arena, printer->in_scope, expr);
    return value;
}
