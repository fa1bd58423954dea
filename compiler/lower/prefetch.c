/* `prefetch`: asks for the cache lines that a later turn of a loop will read first. */
#include <stdlib.h>
#include <string.h>

#include "compiler/graph/index.h"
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
    const Stmt *request = stmt_prefetch(element.buffer, element.index);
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

/* An address that is linear in the loop simply moves on, even past the loop's end, where the next turn of the
 * loop outside usually continues. */
static const Expr *later_index(const Nest *nest, const Expr *index, const Expr *var, int64_t turns)
{
    for (int i = nest->guards.count - 1; i >= 0; i--)
        if (nest->guards.items[i].var)
            index = expr_replace(index, nest->guards.items[i].var, nest->guards.items[i].value);
    return expr_replace(index, var, expr_add_by(var, turns));
}

const Stmt *builder_prefetches(KernelBuilder *builder, const Placed *placed, int depth)
{
    const Expr *var = placed->nest.loops.items[depth].var;
    const Stmt *requests = NULL;
    if (target_is_gpu(builder->schedule->target))
        return NULL; /* other warps hide the wait */
    FOR_EACH (directive, placed->entry->block.directives) {
        if (directive->kind != DIRECTIVE_PREFETCH || strcmp(directive->names.items[1], var->name) != 0)
            continue;
        Stage *tensor = schedule_operand(builder->schedule, placed->entry->stage, directive->names.items[0]);
        Exprs loads =
            placement_find(builder->placement, tensor) ? (Exprs){0} : expr_loads_of(placed->body, tensor);
        FOR_EACH (load, loads) {
            Destination element = builder_element(builder, tensor, (*load)->args);
            element.index = flatten_address(element.index, NULL);
            if (element.index->has_loads || !element.index->is_total)
                continue;
            element.index = later_index(&placed->nest, element.index, var, directive->factor);
            requests = STMT_SEQUENCE(builder->arena, requests, prefetch_tile(&placed->nest, depth, element));
        }
    }
    return requests;
}
