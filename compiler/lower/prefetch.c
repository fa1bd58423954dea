/* `prefetch`: asks for the cache lines that a later turn of a loop will read first. */
#include <stdlib.h>
#include <string.h>

#include "compiler/graph/indices/bounds.h"
#include "compiler/graph/indices/index.h"
#include "compiler/graph/walk.h"
#include "compiler/lower/builder.h"
#include "compiler/lower/lower.h"

enum { CACHE_LINE = 64 };

Status check_prefetches(Schedule *schedule, const Placed *placed)
{
    FOR_EACH (directive, placed->entry->block.directives) {
        int depth = 0;
        if (directive->kind != DIRECTIVE_PREFETCH)
            continue;
        TRY(schedule_check_operand(schedule, placed->entry->stage, directive));
        TRY(nest_find_site(&placed->nest, directive->names.items[1], directive->place, &depth));
    }
    return OK;
}

/* One request for each line that the unrolled loops inside touch. The other inner loops are at their first
 * turn. */
static const Stmt *prefetch_tile(const Nest *nest, int depth, Destination element)
{
    const Stmt *request = stmt_prefetch(element.buffer, element.index, false);
    for (int inner = nest->loops.count - 1; inner > depth; inner--) {
        Loop loop = nest->loops.items[inner];
        int64_t step = 0, stride = 1, per_line = CACHE_LINE / dtype_size(element.buffer->type);
        if (index_step(element.index, loop.var, &step) && step > 0 && step < per_line)
            stride = per_line / step;
        bool spreads = loop.mode == LOOP_UNROLLED && expr_uses(element.index, loop.var);
        const Expr *lines =
            spreads ? expr_ceil_div_by(loop.var->extent, stride) : expr_index(loop.var->pool, 1);
        const Expr *line = expr_var("line", lines);
        request =
            stmt_for(LOOP_UNROLLED, line, lines, stmt_replace(request, loop.var, expr_mul_by(line, stride)));
    }
    return request;
}

static const Expr *without_names(const Nest *nest, const Expr *index)
{
    for (int i = nest->guards.count - 1; i >= 0; i--)
        if (nest->guards.items[i].var)
            index = expr_replace(index, nest->guards.items[i].var, nest->guards.items[i].value);
    return index;
}

/* The serial loops inside `site` count out equal steps through all that one turn of it reads. Each step is
 * asked for in the innermost. It suits a turn that reads one run of memory. */
static const Stmt *prefetch_spread(const Nest *nest, int site, Destination element)
{
    enum { MOST_LINES = 8 };
    ExprPool *pool = element.index->pool;
    const Expr *inner[MAX_LOOPS], *step = expr_index(pool, 0), *steps = expr_index(pool, 1);
    int count = 0;
    for (int depth = site + 1; depth < nest->loops.count; depth++) {
        Loop loop = nest->loops.items[depth];
        inner[count++] = loop.var;
        if (loop.mode == LOOP_SERIAL) {
            step = expr_add(expr_mul(step, loop.var->extent), loop.var);
            steps = size_multiply(steps, loop.var->extent);
        }
    }
    const Expr *first = bounds_lowest(element.index, inner, count),
               *last = bounds_highest(element.index, inner, count);
    const Expr *length = first && last ? expr_add_by(expr_sub(last, first), 1) : NULL;
    if (!length || length->has_vars)
        return NULL;
    steps = expr_max(steps, expr_index(pool, 1));
    const Expr *stride = expr_div(expr_add(length, expr_add_by(steps, -1)), steps);
    int64_t per_line = CACHE_LINE / dtype_size(element.buffer->type);
    const Expr *lines =
        stride->kind == EXPR_CONSTANT ? expr_ceil_div_by(stride, per_line) : expr_index(pool, 1);
    const Expr *line = expr_var("line", expr_min(lines, expr_index(pool, MOST_LINES)));
    const Expr *index = expr_add(expr_add(first, expr_mul(step, stride)), expr_mul_by(line, per_line));
    return stmt_for(LOOP_UNROLLED, line, line->extent, stmt_prefetch(element.buffer, index, true));
}

/* The depth of the loop that makes a directive's requests. */
static int requesting_depth(const Nest *nest, const Directive *directive, int site)
{
    for (int depth = nest->loops.count - 1; depth > site && directive->spread; depth--)
        if (nest->loops.items[depth].mode == LOOP_SERIAL)
            return depth;
    return site;
}

/* An address that is linear in the loop simply moves on, even past the loop's end, where the next turn of the
 * loop outside usually continues. */
static const Stmt *prefetch_load(KernelBuilder *builder, const Nest *nest, const Directive *directive,
                                 int site, const Expr *load)
{
    const Expr *var = nest->loops.items[site].var;
    Destination element = builder_element(builder, load->stage, load->args);
    element.index = flatten_address(element.index, NULL);
    if (element.index->has_loads || !element.index->is_total)
        return NULL;
    element.index =
        expr_replace(without_names(nest, element.index), var, expr_add_by(var, directive->factor));
    return (directive->spread ? prefetch_spread : prefetch_tile)(nest, site, element);
}

const Stmt *builder_prefetches(KernelBuilder *builder, const Placed *placed, int depth)
{
    const Nest *nest = &placed->nest;
    const Stmt *requests = NULL;
    if (target_is_gpu(builder->schedule->target))
        return NULL; /* other warps hide the wait */
    FOR_EACH (directive, placed->entry->block.directives) {
        if (directive->kind != DIRECTIVE_PREFETCH)
            continue;
        int site = 0;
        while (strcmp(nest->loops.items[site].var->name, directive->names.items[1]) != 0)
            site++;
        Stage *tensor = schedule_operand(builder->schedule, placed->entry->stage, directive->names.items[0]);
        if (requesting_depth(nest, directive, site) != depth || placement_find(builder->placement, tensor))
            continue;
        Exprs loads = expr_loads_of(placed->body, tensor);
        FOR_EACH (load, loads)
            requests =
                STMT_SEQUENCE(builder->arena, requests, prefetch_load(builder, nest, directive, site, *load));
    }
    return requests;
}
