#include "compiler/lower/builder.h"

#include "compiler/graph/walk.h"

enum { CACHE_LINE = 64 };

void builder_place_in_scratch(KernelBuilder *builder, Buffer *buffer)
{
    const Expr *lines = expr_ceil_div_by(buffer->count, CACHE_LINE / dtype_size(buffer->type));
    buffer->storage = STORAGE_SCRATCH;
    if (target_is_gpu(builder->schedule->target))
        return;
    buffer->offset = builder->scratch_bytes;
    builder->scratch_bytes =
        size_add(buffer->offset, size_multiply(lines, expr_index(lines->pool, CACHE_LINE)));
}

Buffer *builder_array(KernelBuilder *builder, const char *name, Storage storage, DType type,
                      const Expr *count)
{
    Buffer *buffer = NEW(builder->arena, Buffer);
    *buffer = (Buffer){.name = name,
                       .storage = storage,
                       .type = type,
                       .address = expr_var("", count),
                       .count = count,
                       .lanes = 1};
    LIST_PUSH(builder->arena, buffer->coordinates, buffer->address);
    return buffer;
}

/* The second copy lies after the first, along a last coordinate. */
static void double_buffer(Arena *arena, Buffer *buffer)
{
    const Expr *half = expr_var("half", expr_index(buffer->count->pool, 2));
    const Expr *step = expr_mul_by(expr_ceil_div_by(buffer->count, 4), 4);
    LIST_PUSH(arena, buffer->coordinates, half);
    buffer->address = expr_add(buffer->address, expr_mul(half, step));
    buffer->count = size_add(step, buffer->count);
}

/* A stage that is placed in this kernel's loops has a buffer for its region alone. */
static Buffer *new_buffer(KernelBuilder *builder, Stage *stage, const Placed *placed)
{
    const Layout *layout = placed ? &placed->layout : &schedule_of(builder->schedule, stage)->layout;
    Buffer *buffer = NEW(builder->arena, Buffer);
    *buffer = (Buffer){.name = stage->name, .type = stage->type, .stage = stage};
    const Expr *room[MAX_RANK];
    for (int axis = 0; axis < stage->rank; axis++) {
        room[axis] = placed ? placed->region.extent[axis] : stage->shape[axis];
        LIST_PUSH(builder->arena, buffer->coordinates, expr_var(stage->axes[axis]->name, room[axis]));
    }
    if (placed && placed->is_shared && placed->entry->staging && layout->count) {
        int inner = layout->terms[layout->count - 1].axis;
        room[inner] = expr_add_by(room[inner], shared_copy_padding(builder, placed));
    }
    buffer->count = layout_count(layout, stage->pool, room);
    buffer->address = layout_address(layout, stage->pool, room, buffer->coordinates.items);
    if (placed && placed->is_double_buffered)
        double_buffer(builder->arena, buffer);
    if (placed && placed->is_shared)
        buffer->storage = STORAGE_SHARED;
    else if (placed)
        builder_place_in_scratch(builder, buffer);
    return buffer;
}

static const Placed *find_guest(const KernelBuilder *builder, const Stage *stage)
{
    const Placed *placed = placement_find(builder->placement, stage);
    return placed && placed->host ? placed : NULL;
}

Buffer *builder_buffer(KernelBuilder *builder, Stage *stage)
{
    FOR_EACH (buffer, builder->buffers)
        if ((*buffer)->stage == stage)
            return *buffer;
    Buffer *buffer = new_buffer(builder, stage, find_guest(builder, stage));
    LIST_PUSH(builder->arena, builder->buffers, buffer);
    return buffer;
}

Destination builder_element(KernelBuilder *builder, Stage *stage, const Expr *const *indices)
{
    const Placed *placed = find_guest(builder, stage);
    Buffer *buffer = builder_buffer(builder, stage);
    const Expr *local[MAX_RANK + 1] = {0};
    for (int axis = 0; axis < stage->rank; axis++)
        local[axis] = placed ? expr_sub(indices[axis], placed->region.start[axis]) : indices[axis];
    if (placed && placed->is_double_buffered)
        local[stage->rank] = expr_mod_by(placed->host->nest.loops.items[placed->depth].var, 2);
    return (Destination){buffer, expr_address(buffer, local)};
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

static const Stmt *add_guards(const Placed *placed, int depth, LoopSet entered, Wrapping wrapping,
                              const Stmt *body)
{
    const Nest *nest = &placed->nest;
    for (int i = nest->guards.count - 1; i >= 0; i--) {
        const Guard *guard = &nest->guards.items[i];
        if (wrapping == WRAP_FREE && builder_guard_is_idle(placed, guard))
            continue;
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
        if (wrapping >= WRAP_FULL)
            body = STMT_SEQUENCE(builder->arena, builder_prefetches(builder, placed, depth),
                                 builder_guests(builder, placed, depth, body));
        if (wrapping != WRAP_BARE)
            body = add_guards(placed, depth, entered | (loops & loops_above(depth + 1)), wrapping, body);
        if (loop.binding.level)
            body = stmt_let(loop.var, builder_bound_value(builder, loop), body);
        else if (loop.mode == LOOP_PARALLEL)
            body = stmt_let(loop.var, task_digit(builder, nest, depth), body);
        else if (wrapping >= WRAP_FULL)
            body = builder_loop(builder, placed, depth, body);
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
    const Stmt *loops =
        value->has_reduce
            ? builder_wrap(builder, placed, 0, outer, WRAP_FULL,
                           builder_reduction(builder, placed, value, destination))
            : builder_wrap(builder, placed, 0, outer | nest_loops_with(&placed->nest, ROLE_SPATIAL, 0),
                           WRAP_FULL, stmt_store(destination.buffer, destination.index, value, NULL));
    bool uses_block = target_is_gpu(builder->schedule->target) && (!placed->host || placed->is_shared);
    return uses_block ? stmt_if(builder_thread_takes_part(builder, &placed->nest), loops, NULL) : loops;
}
