/* Prints statements, and the function around them. */
#include <inttypes.h>
#include <string.h>

#include "compiler/emit/dialect.h"
#include "compiler/emit/printer.h"
#include "compiler/emit/routine.h"
#include "compiler/plan/plan.h"

static void print_stmt(Printer *printer, const Stmt *stmt);

void printer_line(Printer *printer, const char *format, ...)
{
    printer->indent -= format[0] == '}';
    text_format(&printer->text, "%*s", 2 * printer->indent, "");
    va_list arguments;
    va_start(arguments, format);
    text_vformat(&printer->text, format, arguments);
    va_end(arguments);
    text_append(&printer->text, "\n", 1);
    printer->indent += format[strlen(format) - 1] == '{';
}

void printer_close(Printer *printer)
{
    printer_line(printer, "}");
}

static int buffer_number(Arena *arena, Buffers *buffers, Buffer *buffer)
{
    for (int i = 0; i < buffers->count; i++)
        if (buffers->items[i] == buffer)
            return i;
    LIST_PUSH(arena, *buffers, buffer);
    return buffers->count - 1;
}

const char *printer_buffer(Printer *printer, Buffer *buffer)
{
    Buffers *lists[] = {[STORAGE_ARGUMENT] = &printer->source.arguments,
                        [STORAGE_SCRATCH] = &printer->scratch,
                        [STORAGE_REGISTERS] = &printer->registers};
    return arena_format(printer->arena, "%c%d", "bsr"[buffer->storage],
                        buffer_number(printer->arena, lists[buffer->storage], buffer));
}

const char *printer_var(Printer *printer, const Expr *var)
{
    const char *name = expr_map_get(&printer->names, var);
    if (name)
        return name;
    if (var->kind == EXPR_DIM) {
        name = arena_format(printer->arena, "n%d", printer->source.dims.count);
        LIST_PUSH(printer->arena, printer->source.dims, var);
    } else {
        name = arena_format(printer->arena, "v%d", printer->name_count++);
    }
    expr_map_put(&printer->names, var, name);
    return name;
}

/* The C compiler's time grows with the square of a function's branches. A kernel's interior is printed first,
 * so it is the edges that go without. */
bool printer_unrolls_lanes(Printer *printer, Exprs nodes, const Expr *extent)
{
    enum { MOST_BRANCHES = 256 };
    int64_t branches = 0;
    FOR_EACH (node, nodes)
        if (extent->kind == EXPR_CONSTANT && ((*node)->kind == EXPR_SELECT || (*node)->kind == EXPR_CHECKED))
            branches += extent->value.integer;
    if (printer->unrolled_branches + branches > MOST_BRANCHES)
        return false;
    printer->unrolled_branches += branches;
    return true;
}

void printer_open_loop(Printer *printer, const Expr *var, const Expr *extent, bool is_unrolled)
{
    const char *limit = printer_value(printer, extent), *name = printer_var(printer, var);
    if (extent->kind == EXPR_CONSTANT)
        printer_line(printer, "#pragma GCC unroll %" PRId64, is_unrolled ? extent->value.integer : 1);
    printer_line(printer, "for (i64 %s = 0; %s < %s; %s++) {", name, name, limit, name);
}

static void print_store(Printer *printer, const Stmt *stmt)
{
    const char *value = printer_value(printer, stmt->value);
    const char *element = printer_element(printer, stmt->buffer, stmt->index, stmt->value->lanes);
    if (stmt->value->lanes == 1 || stmt->buffer->storage == STORAGE_REGISTERS)
        printer_line(printer, "%s = %s;", element, value);
    else if (expr_is(stmt->active, stmt->value->lanes))
        printer_line(printer, "store_%s(&%s, %s);", dtype_name(stmt->buffer->type), element, value);
    else
        printer_line(printer, "store_first_%s(&%s, %s, %s);", dtype_name(stmt->buffer->type), element, value,
                     printer_value(printer, stmt->active));
}

static void print_for(Printer *printer, const Stmt *stmt)
{
    if (stmt->mode == LOOP_PARALLEL) {
        const char *name = printer_var(printer, stmt->var);
        printer_line(printer, "for (i64 %s = first; %s < last; %s++) {", name, name, name);
    } else {
        printer_open_loop(
            printer, stmt->var, stmt->value,
            stmt->mode == LOOP_LANES &&
                printer_unrolls_lanes(printer, stmt_exprs(printer->arena, stmt->body), stmt->value));
    }
    print_stmt(printer, stmt->body);
    printer_close(printer);
}

static void print_if(Printer *printer, const Stmt *stmt)
{
    printer_line(printer, "if (%s) {", printer_value(printer, stmt->value));
    print_stmt(printer, stmt->body);
    if (stmt->otherwise) {
        printer_line(printer, "} else {");
        print_stmt(printer, stmt->otherwise);
    }
    printer_close(printer);
}

static void print_declaration(Printer *printer, const Stmt *stmt)
{
    const Buffer *buffer = stmt->buffer;
    if (stmt->kind == STMT_LET)
        printer_line(printer, "i64 %s = %s;", printer_var(printer, stmt->var),
                     printer_value(printer, stmt->value));
    else if (buffer->storage == STORAGE_REGISTERS)
        printer_line(printer, "%s %s[%" PRId64 "];", printer_type(buffer->type, buffer->lanes),
                     printer_buffer(printer, stmt->buffer), buffer->count->value.integer / buffer->lanes);
    print_stmt(printer, stmt->body);
}

/* Unrolling repeats declarations, so one that has neighbours gets a block of its own. */
static void print_block(Printer *printer, const Stmt *block)
{
    FOR_EACH (child, block->children) {
        bool declares = (*child)->kind == STMT_LET || (*child)->kind == STMT_ALLOCATE;
        if (declares)
            printer_line(printer, "{");
        print_stmt(printer, *child);
        if (declares)
            printer_close(printer);
    }
}

static void print_stmt(Printer *printer, const Stmt *stmt)
{
    printer_begin(printer, (const Expr *[]){stmt->value, stmt->index, stmt->active}, 3);
    switch (stmt->kind) {
    case STMT_BLOCK: print_block(printer, stmt); break;
    case STMT_FOR: print_for(printer, stmt); break;
    case STMT_IF: print_if(printer, stmt); break;
    case STMT_LET:
    case STMT_ALLOCATE: print_declaration(printer, stmt); break;
    case STMT_STORE: print_store(printer, stmt); break;
    case STMT_PREFETCH:
        printer_line(printer, "__builtin_prefetch(&%s);",
                     printer_element(printer, stmt->buffer, stmt->index, 1));
        break;
    }
}

/* The work is a function of its own, since compilers trust `restrict` only on parameters. */
static const char *print_functions(Printer *printer, const char *body)
{
    Text parameters = {.arena = printer->arena}, arguments = {.arena = printer->arena};
    for (int i = 0; i < printer->source.arguments.count; i++) {
        text_format(&parameters, "%s%s *restrict b%d, ", i ? "const " : "",
                    printer_type(printer->source.arguments.items[i]->type, 1), i);
        text_format(&arguments, "buffers[%d], ", i);
    }
    printer->text = (Text){.arena = printer->arena};
    for (int i = 0; i < printer->scratch.count; i++) {
        const Buffer *buffer = printer->scratch.items[i];
        printer_begin(printer, &buffer->offset, 1);
        text_format(&parameters, "%s *restrict s%d, ", printer_type(buffer->type, 1), i);
        text_format(&arguments, "(void *)(scratch + %s), ", printer_value(printer, buffer->offset));
    }
    Text sizes = {.arena = printer->arena};
    for (int i = 0; i < printer->source.dims.count; i++) {
        text_format(&parameters, "i64 n%d, ", i);
        text_format(&arguments, "n%d, ", i);
        text_format(&sizes, "  i64 n%d = sizes[%d];\n", i, i);
    }
    return arena_format(
        printer->arena,
        "\nstatic __attribute__((noinline)) int run(%si64 first, i64 last, i64 *fault)\n{\n%s  return "
        "0;\n}\n\n"
        "int " KERNEL_SYMBOL
        "(void *const *buffers, const i64 *sizes, i64 first, i64 last, char *scratch, i64 *fault)\n{\n"
        "%s%s  return run(%sfirst, last, fault);\n}\n",
        text_string(&parameters), body, text_string(&sizes), text_string(&printer->text),
        text_string(&arguments));
}

KernelSource emit_kernel(Arena *arena, const Kernel *kernel, const Target *target)
{
    if (kernel->call)
        return emit_routine(arena, kernel->call, target);
    Printer printer = {
        .arena = arena, .text.arena = arena, .names.arena = arena, .indent = 1, .source.result_count = 1};
    printer_buffer(&printer, kernel->result);
    if (kernel->body)
        print_stmt(&printer, kernel->body);
    const char *functions = print_functions(&printer, text_string(&printer.text));
    Text text = {.arena = arena};
    dialect_print_support(&text, &dialect_c, target, functions);
    text_format(&text, "%s", functions);
    printer.source.text = text_string(&text);
    return printer.source;
}
