#include "compiler/lower/builder.h"

#include "compiler/graph/walk.h"

enum { CACHE_LINE = 64 };

Buffer *builder_scratch(KernelBuilder *builder, const char *name, DType type, const Expr *count)
{
    Buffer *buffer = NEW(builder->arena, Buffer);
    *buffer = (Buffer){.name = name,
                       .storage = STORAGE_SCRATCH,
                       .type = type,
                       .count = count,
                       .offset = builder->scratch_bytes};
    const Expr *lines = expr_ceil_div_by(count, CACHE_LINE / dtype_size(type));
    builder->scratch_bytes =
        size_add(builder->scratch_bytes, size_multiply(lines, expr_index(count->pool, CACHE_LINE)));
    return buffer;
}

Buffer *builder_buffer(KernelBuilder *builder, Stage *stage)
{
    Buffer **slot = &builder->buffers[stage->id];
    const Placed *placed = *slot ? NULL : placement_find(builder->placement, stage);
    if (placed && placed->host) {
        *slot = builder_scratch(builder, stage->name, stage->type,
                                layout_count(&placed->layout, stage->pool, placed->region.extent));
    } else if (!*slot) {
        const Expr *count =
            layout_count(&schedule_of(builder->schedule, stage)->layout, stage->pool, stage->shape);
        *slot = NEW(builder->arena, Buffer);
        **slot = (Buffer){.name = stage->name,
                          .storage = STORAGE_ARGUMENT,
                          .type = stage->type,
                          .count = count,
                          .stage = stage};
    }
    return *slot;
}

Destination builder_element(KernelBuilder *builder, Stage *stage, const Expr *const *indices)
{
    const Placed *placed = placement_find(builder->placement, stage);
    Buffer *buffer = builder_buffer(builder, stage);
    if (!placed)
        return (Destination){buffer, layout_address(&schedule_of(builder->schedule, stage)->layout,
                                                    stage->pool, stage->shape, indices)};
    const Expr *local[MAX_RANK] = {0};
    for (int axis = 0; axis < stage->rank; axis++)
        local[axis] = expr_sub(indices[axis], placed->region.start[axis]);
    return (Destination){buffer, layout_address(&placed->layout, stage->pool, placed->region.extent, local)};
}

static const Expr *flatten_load(const Expr *expr, void *builder)
{
    if (expr->kind != EXPR_LOAD)
        return expr;
    Destination element = builder_element(builder, expr->stage, expr->args);
    return expr_read(element.buffer, element.index);
}

const Expr *builder_flatten(KernelBuilder *builder, const Expr *expr)
{
    return expr_rewrite(expr, flatten_load, builder);
}

/* The placement lists readers first, so each stage in turn goes in front of those that read it. */
static const Stmt *add_guests(KernelBuilder *builder, const Placed *host, int depth, const Stmt *body)
{
    FOR_EACH (item, builder->placement) {
        const Placed *guest = *item;
        if (guest->host != host || guest->depth != depth || !body)
            continue;
        Destination element = builder_element(builder, guest->entry->stage, guest->nest.values.items);
        const Stmt *compute = builder_stage(builder, guest, guest->body, element);
        body = stmt_allocate(element.buffer, STMT_SEQUENCE(builder->arena, compute, body));
    }
    return body;
}

static const Stmt *add_guards(const Nest *nest, int depth, LoopSet entered, const Stmt *body)
{
    for (int i = nest->guards.count - 1; i >= 0; i--) {
        const Guard *guard = &nest->guards.items[i];
        if (guard->needs & loop_bit(depth) && !(guard->needs & ~entered))
            body =
                stmt_if(guard->condition, guard->var ? stmt_let(guard->var, guard->value, body) : body, NULL);
    }
    return body;
}

/* The parallel loops are the digits of the task's number. */
static const Expr *task_digit(const KernelBuilder *builder, const Nest *nest, int depth)
{
    const Expr *rest = builder->task;
    for (int inner = nest->loops.count - 1; inner > depth; inner--)
        if (nest->loops.items[inner].mode == LOOP_PARALLEL)
            rest = expr_div(rest, nest->loops.items[inner].var->extent);
    return depth ? expr_mod(rest, nest->loops.items[depth].var->extent) : rest;
}

const Stmt *builder_wrap(KernelBuilder *builder, const Placed *placed, LoopSet entered, LoopSet loops,
                         Wrapping wrapping, const Stmt *body)
{
    const Nest *nest = &placed->nest;
    for (int depth = nest->loops.count - 1; depth >= 0; depth--) {
        Loop loop = nest->loops.items[depth];
        if (!(loops & loop_bit(depth)))
            continue;
        if (wrapping == WRAP_FULL)
            body = STMT_SEQUENCE(builder->arena, builder_prefetches(builder, placed, depth),
                                 add_guests(builder, placed, depth, body));
        if (wrapping != WRAP_BARE)
            body = add_guards(nest, depth, entered | (loops & loops_above(depth + 1)), body);
        if (loop.mode == LOOP_PARALLEL)
            body = stmt_let(loop.var, task_digit(builder, nest, depth), body);
        else
            body = stmt_for(loop.mode, loop.var, loop.var->extent, body);
    }
    return body;
}

const Stmt *builder_stage(KernelBuilder *builder, const Placed *placed, const Expr *value,
                          Destination destination)
{
    value = builder_flatten(builder, value);
    LoopSet outer = loops_above(nest_reduction_depth(&placed->nest));
    if (value->has_reduce)
        return builder_wrap(builder, placed, 0, outer, WRAP_FULL,
                            builder_reduction(builder, placed, value, destination));
    return builder_wrap(builder, placed, 0, outer | nest_loops_with(&placed->nest, ROLE_SPATIAL, 0),
                        WRAP_FULL, stmt_store(destination.buffer, destination.index, value, NULL));
}
