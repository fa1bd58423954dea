#include "compiler/graph/print.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/graph/routine.h"
#include "compiler/lower/loops.h"

enum { MAX_PRINTED_NODES = 2000 };

/* Loosest first. */
typedef enum {
    BINDS_SELECT,
    BINDS_OR,
    BINDS_AND,
    BINDS_COMPARISON,
    BINDS_SUM,
    BINDS_PRODUCT,
    BINDS_PREFIX,
    BINDS_ATOM,
} Binding;

typedef struct {
    Text *text;
    int nodes_left;
} Printer;

void name_print_quoted(Text *text, const char *name)
{
    text_format(text, "\"");
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        if (*at < ' ' || *at > '~')
            text_format(text, "\\x%02x", *at);
        else
            text_format(text, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    }
    text_format(text, "\"");
}

void name_print(Text *text, const char *name)
{
    bool is_plain = *name && !isdigit((unsigned char)*name);
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        is_plain &= isalnum(*at) || *at == '_';
    if (is_plain)
        text_format(text, "%s", name);
    else
        name_print_quoted(text, name);
}

/* With the fewest digits that read back as the same value. */
static void print_real(Text *text, DType type, double value)
{
    char digits[32];
    for (int count = 6; count <= 17; count++) {
        snprintf(digits, sizeof digits, "%.*g", count, isnan(value) ? NAN : value);
        if ((type == DTYPE_F64 ? strtod(digits, NULL) : strtof(digits, NULL)) == value)
            break;
    }
    text_format(text, "%s%s", digits, strpbrk(digits, ".en") ? "" : ".0");
}

static void print_constant(Text *text, const Expr *constant)
{
    Scalar value = constant->value;
    switch (dtype_kind(constant->type)) {
    case NUMBER_BOOL: text_format(text, "%s", value.integer ? "true" : "false"); break;
    case NUMBER_SIGNED: text_format(text, "%" PRId64, value.integer); break;
    case NUMBER_UNSIGNED: text_format(text, "%" PRIu64, (uint64_t)value.integer); break;
    case NUMBER_FLOAT: print_real(text, constant->type, value.real); break;
    }
}

static bool is_inequality(const Expr *expr)
{
    return expr->kind == EXPR_NOT && expr->args[0]->kind == EXPR_EQUAL;
}

static Binding binding_of(const Expr *expr)
{
    switch (expr->kind) {
    case EXPR_SELECT:
    case EXPR_BLEND: return BINDS_SELECT;
    case EXPR_OR: return BINDS_OR;
    case EXPR_AND: return BINDS_AND;
    case EXPR_LESS:
    case EXPR_LESS_EQUAL:
    case EXPR_EQUAL: return BINDS_COMPARISON;
    case EXPR_ADD:
    case EXPR_SUB: return BINDS_SUM;
    case EXPR_MUL:
    case EXPR_DIV:
    case EXPR_MOD: return BINDS_PRODUCT;
    case EXPR_NOT: return is_inequality(expr) ? BINDS_COMPARISON : BINDS_PREFIX;
    case EXPR_NEG: return BINDS_PREFIX;
    default: return BINDS_ATOM;
    }
}

static void print_node(Printer *printer, const Expr *expr);

/* Appends `before`, then the expression, bracketed if it binds more loosely than `least`. */
static void print_operand(Printer *printer, const char *before, const Expr *expr, Binding least)
{
    bool bracketed = binding_of(expr) < least;
    text_format(printer->text, "%s%s", before, bracketed ? "(" : "");
    if (printer->nodes_left-- > 0)
        print_node(printer, expr);
    else
        text_format(printer->text, "...");
    if (bracketed)
        text_format(printer->text, ")");
}

/* `brackets` holds the opening and the closing one. */
static void print_list(Printer *printer, const char *brackets, const Expr *const *items, int count)
{
    text_format(printer->text, "%c", brackets[0]);
    for (int i = 0; i < count; i++)
        print_operand(printer, i ? ", " : "", items[i], BINDS_SELECT);
    text_format(printer->text, "%c", brackets[1]);
}

static void print_call(Printer *printer, const char *function, const Expr *expr)
{
    text_format(printer->text, "%s", function);
    print_list(printer, "()", expr->args, expr->count);
}

static void print_ranges(Printer *printer, const Expr *const *vars, int count)
{
    text_format(printer->text, "[");
    for (int i = 0; i < count; i++) {
        print_operand(printer, i ? ", " : "", vars[i], BINDS_ATOM);
        print_operand(printer, " < ", vars[i]->extent, BINDS_SUM);
    }
    text_format(printer->text, "]");
}

/* The last factor of an index's term is its coefficient, if it has one. */
static int64_t coefficient_of(const Expr *term)
{
    const Expr *last = term->kind == EXPR_MUL ? term->args[1] : term;
    return last->kind == EXPR_CONSTANT ? last->value.integer : 1;
}

static void print_negative_term(Printer *printer, const char *sign, const Expr *term)
{
    uint64_t magnitude = -(uint64_t)coefficient_of(term);
    if (term->kind == EXPR_CONSTANT) {
        text_format(printer->text, "%s%" PRIu64, sign, magnitude);
        return;
    }
    /* A leading minus binds more tightly than `/` and `%`, which round down. */
    print_operand(printer, sign, term->args[0], strcmp(sign, "-") == 0 ? BINDS_PREFIX : BINDS_PRODUCT);
    if (magnitude != 1)
        text_format(printer->text, " * %" PRIu64, magnitude);
}

/* Prints those terms of an index that have one sign. Returns whether any term has been printed by now. */
static bool print_terms(Printer *printer, const Expr *sum, bool negative, bool started)
{
    if (sum->kind == EXPR_ADD && printer->nodes_left > 0)
        return print_terms(printer, sum->args[1], negative,
                           print_terms(printer, sum->args[0], negative, started));
    if ((coefficient_of(sum) < 0) != negative)
        return started;
    if (negative)
        print_negative_term(printer, started ? " - " : "-", sum);
    else
        print_operand(printer, started ? " + " : "", sum, BINDS_SUM);
    return true;
}

static void print_infix(Printer *printer, const char *spelling, const Expr *expr)
{
    Binding binding = binding_of(expr);
    print_operand(printer, "", expr->args[0], binding == BINDS_COMPARISON ? BINDS_SUM : binding);
    text_format(printer->text, " %s", spelling);
    print_operand(printer, " ", expr->args[1], binding + 1);
}

static void print_operator(Printer *printer, const Expr *expr)
{
    const char *spelling = expr_spelling(expr->kind);
    if (expr->is_index && (expr->kind == EXPR_ADD || coefficient_of(expr) < 0))
        print_terms(printer, expr, true, print_terms(printer, expr, false, false));
    else if (is_inequality(expr))
        print_infix(printer, "!=", expr->args[0]);
    else if (binding_of(expr) == BINDS_ATOM)
        print_call(printer, spelling, expr);
    else if (expr->count == 1)
        print_operand(printer, spelling, expr->args[0], BINDS_PREFIX);
    else
        print_infix(printer, spelling, expr);
}

static const char *combiner_name(ExprKind combiner)
{
    return combiner == EXPR_ADD ? "sum" : combiner == EXPR_MUL ? "prod" : expr_spelling(combiner);
}

/* What only loops hold has no notation in the language. A vector read is `buffer[first : count]`. */
static void print_loop_node(Printer *printer, const Expr *expr)
{
    switch (expr->kind) {
    case EXPR_READ:
        name_print(printer->text, expr->buffer->name);
        if (expr->args[0]->kind == EXPR_ADDRESS) {
            print_list(printer, "[]", expr->args[0]->args, expr->args[0]->count);
            break;
        }
        print_operand(printer, "[", expr->args[0], BINDS_OR);
        if (expr->lanes > 1)
            print_operand(printer, " : ", expr->args[1], BINDS_OR);
        text_format(printer->text, "]");
        break;
    case EXPR_PER_LANE:
        print_operand(printer, "lanes[", expr->args[1], BINDS_ATOM);
        print_operand(printer, " < ", expr->args[2], BINDS_SUM);
        text_format(printer->text, "]");
        print_list(printer, "()", expr->args, 1);
        break;
    case EXPR_ACROSS:
        text_format(printer->text, "%s", combiner_name(expr->combiner));
        print_call(printer, expr->count > 1 ? "_of_threads" : "_of_lanes", expr);
        break;
    default: print_call(printer, "broadcast", expr); break;
    }
}

static void print_node(Printer *printer, const Expr *expr)
{
    switch (expr->kind) {
    case EXPR_CONSTANT: print_constant(printer->text, expr); break;
    case EXPR_DIM:
    case EXPR_VAR: name_print(printer->text, expr->name ? expr->name : "_"); break;
    case EXPR_LOAD:
        name_print(printer->text, expr->stage->name);
        print_list(printer, "[]", expr->args, expr->count);
        break;
    case EXPR_CAST: print_call(printer, dtype_name(expr->type), expr); break;
    case EXPR_BIT_CAST:
        print_call(printer, arena_format(expr_arena(expr), "as_%s", dtype_name(expr->type)), expr);
        break;
    case EXPR_CHECKED: print_call(printer, expr->from_end ? "checked_from_end" : "checked", expr); break;
    case EXPR_SELECT:
    case EXPR_BLEND:
        print_operand(printer, "", expr->args[0], BINDS_OR);
        print_operand(printer, " ? ", expr->args[1], BINDS_OR);
        print_operand(printer, " : ", expr->args[2], BINDS_SELECT);
        break;
    case EXPR_REDUCE:
        text_format(printer->text, "%s", combiner_name(expr->combiner));
        print_ranges(printer, expr->args + 1, expr->count - 1);
        print_list(printer, "()", expr->args, 1);
        break;
    default: (expr_is_operator(expr->kind) ? print_operator : print_loop_node)(printer, expr); break;
    }
}

void expr_print(Text *text, const Expr *expr)
{
    print_operand(&(Printer){text, MAX_PRINTED_NODES}, "", expr, BINDS_SELECT);
}

const char *expr_string(const Expr *expr)
{
    Text text = {.arena = expr_arena(expr)};
    expr_print(&text, expr);
    return text_string(&text);
}

static void print_declaration(Text *text, const char *before, const char *name, const Stage *stage)
{
    text_format(text, "%s", before);
    name_print(text, name);
    text_format(text, ": %s", dtype_name(stage->type));
    print_list(&(Printer){text, MAX_PRINTED_NODES}, "[]", stage->shape, stage->rank);
}

static void print_signature(Text *text, const Graph *graph)
{
    text_format(text, "op ");
    name_print(text, graph->name);
    text_format(text, "(");
    FOR_EACH (input, graph->inputs)
        print_declaration(text, input == graph->inputs.items ? "" : ", ", (*input)->name, *input);
    text_format(text, ") -> (");
    FOR_EACH (output, graph->outputs)
        print_declaration(text, output == graph->outputs.items ? "" : ", ", output->name, output->stage);
    text_format(text, ")");
}

static void print_stage(Text *text, const Stage *stage)
{
    if (stage->kind == STAGE_CONSTANT) {
        print_declaration(text, "  constant ", stage->name, stage);
        text_format(text, "\n");
    } else if (stage->kind == STAGE_COMPUTED) {
        Printer printer = {text, MAX_PRINTED_NODES};
        text_format(text, "  ");
        name_print(text, stage->name);
        print_ranges(&printer, stage->axes, stage->rank);
        print_operand(&printer, " = ", stage->body, BINDS_SELECT);
        text_format(text, "\n");
    }
}

void graph_print(Text *text, const Graph *graph)
{
    print_signature(text, graph);
    text_format(text, " {\n");
    FOR_EACH (guard, graph->guards)
        text_format(text, "  require %s\n", expr_string(*guard));
    FOR_EACH (stage, graph->stages) {
        if (routine_starts_at(graph->stages, stage))
            routine_print(text, (*stage)->call);
        print_stage(text, *stage);
    }
    FOR_EACH (output, graph->outputs) {
        if (strcmp(output->name, output->stage->name) == 0)
            continue;
        text_format(text, "  ");
        name_print(text, output->name);
        text_format(text, " = ");
        name_print(text, output->stage->name);
        text_format(text, "\n");
    }
    text_format(text, "}\n");
}
