/* The shape of a GPU's launch, and the device's limits on it. */
#include <inttypes.h>
#include <math.h>

#include "compiler/graph/routine.h"
#include "compiler/lower/builder.h"
#include "compiler/lower/lower.h"

enum { MOST_BLOCKS_PAST_X = 65535 };

static const char *const block_names[] = {"block.x", "block.y", "block.z"};
static const char *const thread_names[] = {"thread.x", "thread.y", "thread.z"};

/* A kernel that the compiler scheduled has no place to point at. */
static Status refuse(SourcePlace place, const char *label, const char *what, int64_t needed, int64_t limit)
{
    static const char format[] = "\"%s\" needs %" PRId64 " %s, and this device allows %" PRId64;
    return place.file ? source_error(place, format, label, needed, what, limit)
                      : status_error(STATUS_RESOURCE_EXHAUSTED, format, label, needed, what, limit);
}

static Status check_threads(const GpuTarget *gpu, SourcePlace place, const char *label,
                            const int64_t *threads)
{
    static const char *const along[] = {"threads along x", "threads along y", "threads along z"};
    for (int axis = 0; axis < 3; axis++)
        if (threads[axis] > gpu->block_limits[axis])
            return refuse(place, label, along[axis], threads[axis], gpu->block_limits[axis]);
    int64_t all = threads[0] * threads[1] * threads[2];
    return all > gpu->block_threads ? refuse(place, label, "threads in a block", all, gpu->block_threads)
                                    : OK;
}

static bool is_within(Graph *graph, const Expr *count, int64_t limit)
{
    return graph_decide(graph, expr_less_equal(count, expr_index(graph->pool, limit)));
}

static Status shape_threads(KernelBuilder *builder)
{
    Graph *graph = builder->schedule->graph;
    int64_t threads[] = {1, 1, 1};
    FOR_EACH (placed, builder->placement) {
        builder->is_cooperative |= (*placed)->is_shared;
        FOR_EACH (loop, (*placed)->nest.loops) {
            int64_t extent =
                loop->binding.level == BOUND_TO_THREADS ? graph_fix(graph, loop->var->extent) : 0;
            threads[loop->binding.axis] =
                extent > threads[loop->binding.axis] ? extent : threads[loop->binding.axis];
            builder->is_cooperative |= extent && loop->role == ROLE_PARTIAL;
        }
        const StageSchedule *entry = (*placed)->entry;
        TRY(check_threads(&builder->schedule->target->gpu, entry->block.place, entry->stage->name, threads));
    }
    for (int axis = 0; axis < 3; axis++) {
        builder->threads.count[axis] = expr_index(graph->pool, threads[axis]);
        builder->threads.index[axis] = expr_var(thread_names[axis], builder->threads.count[axis]);
    }
    return OK;
}

/* A grid has little room along y and z. Where that is not enough, all of it is laid out along x. */
static Status shape_blocks(KernelBuilder *builder)
{
    Graph *graph = builder->schedule->graph;
    const Placed *root = builder->placement.items[0];
    const Expr *one = expr_index(graph->pool, 1), *counts[] = {one, one, one};
    FOR_EACH (loop, root->nest.loops)
        if (loop->binding.level == BOUND_TO_BLOCKS)
            counts[loop->binding.axis] = loop->var->extent;
    bool fits =
        is_within(graph, counts[1], MOST_BLOCKS_PAST_X) && is_within(graph, counts[2], MOST_BLOCKS_PAST_X);
    const Expr *all = size_multiply(size_multiply(counts[0], counts[1]), counts[2]);
    for (int axis = 0; axis < 3; axis++) {
        builder->blocks.count[axis] = fits ? counts[axis] : axis ? one : all;
        builder->blocks.index[axis] = expr_var(block_names[axis], builder->blocks.count[axis]);
    }
    const Expr *rest = builder->blocks.index[0];
    for (int axis = 0; axis < 3; axis++) {
        builder->block_place[axis] = fits ? builder->blocks.index[axis] : expr_mod(rest, counts[axis]);
        rest = expr_div(rest, counts[axis]);
    }
    if (!is_within(graph, builder->blocks.count[0], INT32_MAX))
        return refuse(root->entry->block.place, root->entry->stage->name, "blocks", graph_value(all),
                      INT32_MAX);
    return OK;
}

Status builder_shape_launch(KernelBuilder *builder)
{
    TRY(shape_threads(builder));
    return shape_blocks(builder);
}

/* Spare threads repeat the others' numbers, so that the variable is in its range for every thread. */
const Expr *builder_bound_value(const KernelBuilder *builder, Loop loop)
{
    if (loop.binding.level == BOUND_TO_BLOCKS)
        return builder->block_place[loop.binding.axis];
    return expr_mod_by(builder->threads.index[loop.binding.axis], graph_value(loop.var->extent));
}

const Expr *builder_thread_takes_part(const KernelBuilder *builder, const Nest *nest)
{
    int64_t needed[] = {1, 1, 1};
    FOR_EACH (loop, nest->loops)
        if (loop->binding.level == BOUND_TO_THREADS)
            needed[loop->binding.axis] = graph_value(loop->var->extent);
    ExprPool *pool = builder->schedule->graph->pool;
    const Expr *takes_part = expr_bool(pool, true);
    for (int axis = 0; axis < 3; axis++)
        takes_part =
            expr_and(takes_part, expr_less(builder->threads.index[axis], expr_index(pool, needed[axis])));
    return takes_part;
}

const Expr *builder_thread_number(const KernelBuilder *builder)
{
    const Expr *number = builder->threads.index[2];
    for (int axis = 1; axis >= 0; axis--)
        number = expr_add(expr_mul(number, builder->threads.count[axis]), builder->threads.index[axis]);
    return number;
}

int64_t builder_thread_count(const KernelBuilder *builder)
{
    const Expr *const *counts = builder->threads.count;
    return counts[0]->value.integer * counts[1]->value.integer * counts[2]->value.integer;
}

Status check_routine_launch(Schedule *schedule, const RoutineCall *call)
{
    Graph *graph = schedule->graph;
    int64_t threads[3];
    for (int axis = 0; axis < 3; axis++) {
        int64_t limit = axis ? MOST_BLOCKS_PAST_X : INT32_MAX;
        threads[axis] = graph_fix(graph, call->block[axis]);
        if (threads[axis] < 1 ||
            !graph_decide(graph, expr_less_equal(expr_index(graph->pool, 0), call->grid[axis])))
            return source_error(call->place,
                                "a block needs at least one thread, and a grid cannot be negative");
        if (!is_within(graph, call->grid[axis], limit))
            return refuse(call->place, call->name, arena_format(graph->arena, "blocks along %c", 'x' + axis),
                          graph_value(call->grid[axis]), limit);
    }
    return check_threads(&schedule->target->gpu, call->place, call->name, threads);
}

/* A GPU's arrays have constant sizes, so this fixes those that vary. */
Status check_gpu_memory(Schedule *schedule, const Kernel *kernel)
{
    enum { ALIGNMENT = 16 };
    Graph *graph = schedule->graph;
    const GpuTarget *gpu = &schedule->target->gpu;
    double shared = 0, local = 0;
    Stmts stmts = stmt_list(graph->arena, kernel->body);
    FOR_EACH (stmt, stmts) {
        Buffer *buffer = (*stmt)->kind == STMT_ALLOCATE ? (*stmt)->buffer : NULL;
        if (!buffer || buffer->storage == STORAGE_REGISTERS)
            continue;
        buffer->count = expr_index(graph->pool, graph_fix(graph, buffer->count));
        double bytes =
            ceil((double)buffer->count->value.integer * dtype_size(buffer->type) / ALIGNMENT) * ALIGNMENT;
        *(buffer->storage == STORAGE_SHARED ? &shared : &local) += bytes;
    }
    if (shared > gpu->shared_bytes)
        return refuse(kernel->place, kernel->label, "bytes of shared memory", (int64_t)fmin(shared, 0x1p62),
                      gpu->shared_bytes);
    if (local > gpu->local_bytes)
        return refuse(kernel->place, kernel->label, "bytes of local memory for each thread",
                      (int64_t)fmin(local, 0x1p62), gpu->local_bytes);
    return OK;
}

Status check_gpu_types(Schedule *schedule, const Kernel *kernel)
{
    Exprs nodes = schedule->target->gpu.features & GPU_HAS_F64
                      ? (Exprs){0}
                      : stmt_exprs(schedule->graph->arena, kernel->body);
    FOR_EACH (node, nodes)
        if ((*node)->type == DTYPE_F64)
            return status_error(STATUS_UNIMPLEMENTED,
                                "\"%s\" uses f64, which this device lacks; run it on another", kernel->label);
    return OK;
}
