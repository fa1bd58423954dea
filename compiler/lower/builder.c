#include "compiler/lower/builder.h"

#include "compiler/graph/walk.h"

enum { CACHE_LINE = 64 };

void builder_place_in_scratch(KernelBuilder *builder, Buffer *buffer)
{
    const Expr *lines = expr_ceil_div_by(buffer->count, CACHE_LINE / dtype_size(buffer->type));
    buffer->storage = STORAGE_SCRATCH;
    buffer->offset = builder->scratch_bytes;
    builder->scratch_bytes =
        size_add(buffer->offset, size_multiply(lines, expr_index(lines->pool, CACHE_LINE)));
}

/* A stage that is placed in this kernel's loops has a buffer for its region alone. */
static Buffer *new_buffer(KernelBuilder *builder, Stage *stage, const Placed *placed)
{
    const Layout *layout = placed ? &placed->layout : &schedule_of(builder->schedule, stage)->layout;
    const Expr *const *shape = placed ? placed->region.extent : stage->shape;
    Buffer *buffer = NEW(builder->arena, Buffer);
    *buffer = (Buffer){.name = stage->name,
                       .type = stage->type,
                       .count = layout_count(layout, stage->pool, shape),
                       .stage = stage};
    for (int axis = 0; axis < stage->rank; axis++)
        LIST_PUSH(builder->arena, buffer->coordinates, expr_var(stage->axes[axis]->name, shape[axis]));
    buffer->address = layout_address(layout, stage->pool, shape, buffer->coordinates.items);
    if (placed)
        builder_place_in_scratch(builder, buffer);
    return buffer;
}

Destination builder_element(KernelBuilder *builder, Stage *stage, const Expr *const *indices)
{
    const Placed *placed = placement_find(builder->placement, stage);
    placed = placed && placed->host ? placed : NULL;
    Buffer **buffer = &builder->buffers[stage->id];
    *buffer = *buffer ? *buffer : new_buffer(builder, stage, placed);
    const Expr *local[MAX_RANK] = {0};
    for (int axis = 0; axis < stage->rank; axis++)
        local[axis] = placed ? expr_sub(indices[axis], placed->region.start[axis]) : indices[axis];
    return (Destination){*buffer, expr_address(*buffer, local)};
}

static const Expr *load_to_read(const Expr *expr, void *builder)
{
    if (expr->kind != EXPR_LOAD)
        return expr;
    Destination element = builder_element(builder, expr->stage, expr->args);
    return expr_read(element.buffer, element.index);
}

const Expr *builder_reads(KernelBuilder *builder, const Expr *expr)
{
    return expr_rewrite(expr, load_to_read, builder);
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
    value = builder_reads(builder, value);
    LoopSet outer = loops_above(nest_reduction_depth(&placed->nest));
    if (value->has_reduce)
        return builder_wrap(builder, placed, 0, outer, WRAP_FULL,
                            builder_reduction(builder, placed, value, destination));
    return builder_wrap(builder, placed, 0, outer | nest_loops_with(&placed->nest, ROLE_SPATIAL, 0),
                        WRAP_FULL, stmt_store(destination.buffer, destination.index, value, NULL));
}
