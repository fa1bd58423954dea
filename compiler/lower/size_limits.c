/* Refuses kernels that would take a C compiler too long. */
#include <string.h>

#include "compiler/graph/walk.h"
#include "compiler/lower/lower.h"

/* Past this many expression nodes, the C compiler would take minutes. */
#define MOST_UNROLLED_NODES 1e6

static double unrolled_size(const Stmt *stmt)
{
    if (!stmt)
        return 0;
    double size = unrolled_size(stmt->body) + unrolled_size(stmt->otherwise);
    FOR_EACH (child, stmt->children)
        size += unrolled_size(*child);
    if (stmt->kind == STMT_FOR && stmt->mode == LOOP_UNROLLED)
        size *= (double)stmt->value->value.integer;
    return size + (stmt->kind == STMT_STORE ? expr_count_nodes(stmt->value) : 1);
}

static Status refuse_size(const Kernel *kernel)
{
    return source_error(kernel->place,
                        "the kernel for \"%s\" is too large once unrolled; unroll or inline less",
                        kernel->label);
}

Status check_unrolled_size(const Kernel *kernel)
{
    return unrolled_size(kernel->body) > MOST_UNROLLED_NODES ? refuse_size(kernel) : OK;
}

/* More would take the C compiler many seconds. It is refused only where someone wrote a schedule to change.
 */
Status check_source_size(const Kernel *kernel, const char *source)
{
    enum { MOST_SOURCE_BYTES = 400 << 10 };
    return kernel->place.file && strlen(source) > MOST_SOURCE_BYTES ? refuse_size(kernel) : OK;
}
