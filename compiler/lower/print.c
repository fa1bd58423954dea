/* Prints a kernel's loops, as `explain --stage loops` shows them. */
#include "compiler/graph/print.h"
#include "compiler/graph/routine.h"
#include "compiler/lower/lower.h"
#include "compiler/schedule/gemm.h"

static void print_stmt(Text *text, const Stmt *stmt, int depth);

static void print_element(Text *text, const Stmt *stmt)
{
    expr_print(text, expr_read(stmt->buffer, stmt->index));
}

static void print_allocation(Text *text, const Buffer *buffer)
{
    static const char *const kinds[] = {
        [STORAGE_SCRATCH] = "local", [STORAGE_REGISTERS] = "registers", [STORAGE_SHARED] = "shared"};
    text_format(text, "%s ", kinds[buffer->storage]);
    name_print(text, buffer->name);
    text_format(text, ": %s[", dtype_name(buffer->type));
    FOR_EACH (coordinate, buffer->coordinates) {
        text_format(text, "%s", coordinate == buffer->coordinates.items ? "" : ", ");
        expr_print(text, (*coordinate)->extent);
    }
    text_format(text, "]");
}

static void print_nested(Text *text, const Stmt *body, int depth)
{
    text_format(text, ":\n");
    print_stmt(text, body, depth + 1);
}

static void print_stmt(Text *text, const Stmt *stmt, int depth)
{
    static const char *const modes[] = {[LOOP_SERIAL] = "",
                                        [LOOP_UNROLLED] = "unrolled ",
                                        [LOOP_VECTOR] = "vectorized ",
                                        [LOOP_TERMS] = "tensorized ",
                                        [LOOP_LANES] = "",
                                        [LOOP_PARALLEL] = "parallel "};
    if (!stmt)
        return;
    text_format(text, "%*s", stmt->kind == STMT_BLOCK ? 0 : 2 * depth, "");
    switch (stmt->kind) {
    case STMT_BLOCK:
        FOR_EACH (child, stmt->children)
            print_stmt(text, *child, depth);
        return;
    case STMT_FOR:
        text_format(text, "%sfor %s < ", modes[stmt->mode], stmt->var->name);
        expr_print(text, stmt->value);
        print_nested(text, stmt->body, depth);
        return;
    case STMT_WHILE:
    case STMT_IF:
        text_format(text, stmt->kind == STMT_IF ? "if " : "while ");
        expr_print(text, stmt->value);
        print_nested(text, stmt->body, depth);
        if (stmt->otherwise) {
            text_format(text, "%*selse", 2 * depth, "");
            print_nested(text, stmt->otherwise, depth);
        }
        return;
    case STMT_LET:
        text_format(text, "let %s = ", stmt->var->name);
        expr_print(text, stmt->value);
        break;
    case STMT_POLL: text_format(text, "poll"); break;
    case STMT_BARRIER: text_format(text, "barrier"); break;
    case STMT_TOGETHER: text_format(text, "together"); break;
    case STMT_ALLOCATE: print_allocation(text, stmt->buffer); break;
    case STMT_STORE:
        print_element(text, stmt);
        text_format(text, " = ");
        expr_print(text, stmt->value);
        break;
    case STMT_PREFETCH:
        text_format(text, "prefetch ");
        print_element(text, stmt);
        break;
    }
    text_format(text, "\n");
    print_stmt(text, stmt->body, depth);
}

/* Undoes what only a machine needs: vector loops cut to fit registers, and parallel loops numbered as tasks.
 */
static const Stmt *as_written(const Stmt *stmt, void *context)
{
    const Kernel *kernel = context;
    const Stmt *body = stmt->body;
    if (stmt->kind == STMT_FOR && stmt->mode == LOOP_PARALLEL)
        return as_written(body, context);
    if (stmt->kind == STMT_LET && !kernel->blocks.count[0] && expr_uses(stmt->value, kernel->body->var))
        return stmt_for(LOOP_PARALLEL, stmt->var, stmt->var->extent, as_written(body, context));
    FOR_EACH (cut, kernel->cuts) {
        if (stmt->kind != STMT_FOR || stmt->var != cut->vectors || body->kind != STMT_FOR ||
            body->var != cut->lane)
            continue;
        const Expr *halves[] = {expr_div(cut->whole, cut->lane->extent),
                                expr_mod(cut->whole, cut->lane->extent)};
        return stmt_for(LOOP_VECTOR, cut->whole, cut->whole->extent,
                        stmt_substitute(body->body, (const Expr *[]){cut->vectors, cut->lane}, halves, 2));
    }
    return stmt_map(stmt, as_written, context);
}

static void print_level(Text *text, const char *name, const LaunchLevel *level)
{
    for (int axis = 0; axis < 3; axis++) {
        text_format(text, "%s", axis ? ", " : name);
        expr_print(text, level->count[axis]);
    }
    text_format(text, ")");
}

void kernel_print(Text *text, const Kernel *kernel)
{
    text_format(text, "kernel ");
    name_print(text, kernel->label);
    if (kernel->blocks.count[0] && !kernel->vendor) {
        print_level(text, " grid(", &kernel->blocks);
        print_level(text, " block(", &kernel->threads);
    }
    text_format(text, "%s", kernel->is_prepared ? " (runs once, on the weights)" : "");
    print_nested(text, kernel->body ? as_written(kernel->body, (void *)kernel) : NULL, 0);
    if (kernel->vendor)
        text_format(text, "  call " GEMM_ROUTINE_NAME "\n");
    if (kernel->call)
        routine_print(text, kernel->call);
}
