/* Prints statements. */
#include <inttypes.h>
#include <string.h>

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
                        [STORAGE_REGISTERS] = &printer->registers,
                        [STORAGE_SHARED] = &printer->in_shared};
    return arena_format(printer->arena, "%c%d", "bsrm"[buffer->storage],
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

/* An integer division that cannot be shown to be plain tests its divisor and its signs. */
static int count_branches(const Expr *node)
{
    enum { IN_A_DIVISION = 4 };
    if ((node->kind != EXPR_DIV && node->kind != EXPR_MOD) || dtype_is_float(node->type))
        return node->kind == EXPR_SELECT || node->kind == EXPR_CHECKED;
    return node->args[1]->range.low > 0 || node->args[1]->kind == EXPR_CONSTANT ? 0 : IN_A_DIVISION;
}

/* The C compiler's time grows with the square of a function's branches. A kernel's interior is printed first,
 * so it is the edges that go without. */
bool printer_unrolls_lanes(Printer *printer, Exprs nodes, const Expr *extent)
{
    enum { MOST_BRANCHES = 256 };
    int64_t branches = 0;
    FOR_EACH (node, nodes)
        if (extent->kind == EXPR_CONSTANT)
            branches += extent->value.integer * count_branches(*node);
    if (printer->unrolled_branches + branches > MOST_BRANCHES)
        return false;
    printer->unrolled_branches += branches;
    return true;
}

void printer_open_loop(Printer *printer, const Expr *var, const Expr *extent, bool is_unrolled)
{
    const char *limit = printer_value(printer, extent), *name = printer_var(printer, var);
    if (extent->kind == EXPR_CONSTANT && (is_unrolled || !printer->dialect->gpu))
        printer_line(printer, "%s %" PRId64, printer->dialect->unroll,
                     is_unrolled ? extent->value.integer : 1);
    printer_line(printer, "for (%s %s = 0; %s < %s; %s++) {", dtype_name(printer->index_type), name, name,
                 limit, name);
}

/* On a GPU a vector is only moved, between memory and registers. */
static void print_move(Printer *printer, const Stmt *stmt)
{
    const char *from = printer_element(printer, stmt->value->buffer, stmt->value->args[0], 1);
    printer_line(printer, "%s%d_%s(&%s, &%s);", stmt->buffer->storage == STORAGE_REGISTERS ? "load" : "store",
                 stmt->value->lanes, printer_type(stmt->buffer->type, 1),
                 printer_element(printer, stmt->buffer, stmt->index, 1), from);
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
            stmt->mode == LOOP_UNROLLED ||
                (stmt->mode == LOOP_LANES &&
                 printer_unrolls_lanes(printer, stmt_exprs(printer->arena, stmt->body), stmt->value)));
    }
    print_stmt(printer, stmt->body);
    printer_close(printer);
}

/* The test may need statements of its own, so it is inside the loop. */
static void print_while(Printer *printer, const Stmt *stmt)
{
    printer_line(printer, "for (;;) {");
    printer_line(printer, "if (!(%s)) break;", printer_value(printer, stmt->value));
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

const char *printer_array(Printer *printer, Buffer *buffer)
{
    int64_t length = buffer->count->value.integer / (buffer->lanes ? buffer->lanes : 1);
    return arena_format(printer->arena, "%s %s[%" PRId64 "]", printer_type(buffer->type, buffer->lanes),
                        printer_buffer(printer, buffer), length > 0 ? length : 1);
}

static void print_declaration(Printer *printer, const Stmt *stmt)
{
    const Buffer *buffer = stmt->buffer;
    if (stmt->kind == STMT_LET)
        printer_line(printer, "%s %s = %s;", dtype_name(printer->index_type), printer_var(printer, stmt->var),
                     printer_value(printer, stmt->value));
    else if (buffer->storage == STORAGE_REGISTERS ||
             (buffer->storage == STORAGE_SCRATCH && printer->dialect->gpu))
        printer_line(printer, "%s;", printer_array(printer, stmt->buffer));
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
    case STMT_WHILE: print_while(printer, stmt); break;
    case STMT_IF: print_if(printer, stmt); break;
    case STMT_LET:
    case STMT_ALLOCATE: print_declaration(printer, stmt); break;
    case STMT_STORE:
        (printer->dialect->gpu && stmt->value->lanes > 1 ? print_move : print_store)(printer, stmt);
        break;
    case STMT_POLL: /* `fault` points at a KernelWatch */
        printer_line(printer, "if (**(const volatile boolean **)(fault + 2)) return %d;", KERNEL_STOPPED);
        break;
    case STMT_BARRIER: printer_line(printer, "%s;", printer->dialect->gpu->barrier); break;
    case STMT_TOGETHER: print_stmt(printer, stmt->body); break;
    case STMT_PREFETCH:
        printer_line(printer, "__builtin_prefetch(&%s%s);",
                     printer_element(printer, stmt->buffer, stmt->index, 1),
                     stmt->is_distant ? ", 0, 2" : "");
        break;
    }
}

static KernelSource emit_vendor_call(const VendorCall *call)
{
    return (KernelSource){"/* A matrix product, by the vendor's library. */\n", call->arguments, 1,
                          call->sizes};
}

static KernelSource print_kernel(Arena *arena, const Kernel *kernel, const Target *target)
{
    Printer printer = {.arena = arena,
                       .dialect = dialect_for(target),
                       .index_type = kernel->has_narrow_indices ? DTYPE_I32 : DTYPE_I64,
                       .text.arena = arena,
                       .names.arena = arena,
                       .indent = 1,
                       .source.result_count = 1};
    printer_buffer(&printer, kernel->result);
    if (kernel->body)
        print_stmt(&printer, kernel->body);
    const char *body = text_string(&printer.text);
    const char *functions =
        printer.dialect->gpu ? printer_gpu_frame(&printer, kernel, body) : printer_cpu_frame(&printer, body);
    Text text = {.arena = arena};
    dialect_print_support(&text, printer.dialect, target, functions);
    text_format(&text, "%s", functions);
    printer.source.text = text_string(&text);
    return printer.source;
}

KernelSource emit_kernel(Arena *arena, const Kernel *kernel, const Target *target)
{
    if (kernel->call)
        return emit_routine(arena, kernel->call, target);
    if (kernel->vendor)
        return emit_vendor_call(kernel->vendor);
    Arena scratch = {0};
    KernelSource printed = print_kernel(&scratch, kernel, target);
    KernelSource source = {arena_duplicate(arena, printed.text), .result_count = printed.result_count};
    FOR_EACH (argument, printed.arguments)
        LIST_PUSH(arena, source.arguments, *argument);
    FOR_EACH (dim, printed.dims)
        LIST_PUSH(arena, source.dims, *dim);
    arena_free(&scratch);
    return source;
}
