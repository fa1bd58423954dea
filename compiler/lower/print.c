#include "compiler/graph/print.h"
#include "compiler/lower/lower.h"

static void print_stmt(Text *text, const Stmt *stmt, int depth);

static void print_element(Text *text, const Stmt *stmt)
{
    expr_print(text, expr_read(stmt->buffer, stmt->index));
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
    case STMT_IF:
        text_format(text, "if ");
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
    case STMT_ALLOCATE:
        text_format(text, "%s %s: %s[", stmt->buffer->storage == STORAGE_REGISTERS ? "registers" : "local",
                    stmt->buffer->name, dtype_name(stmt->buffer->type));
        expr_print(text, stmt->buffer->count);
        text_format(text, "]");
        break;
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

void kernel_print(Text *text, const Kernel *kernel)
{
    bool is_one_task = kernel->body && expr_is(kernel->tasks, 1);
    text_format(text, "kernel %s%s", kernel->label,
                kernel->is_prepared ? " (runs once, on the weights)" : "");
    print_nested(text, is_one_task ? kernel->body->body : kernel->body, 0);
}
