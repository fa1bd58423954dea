/* Combines the partial results of a block's threads, in a fixed order: within warps by shuffles where the
 * target has them, and then in rounds through shared memory. */
#include "compiler/lower/builder.h"

/* A thread reads up to this many others' results in a round, so that 1,024 take two. */
enum { FAN_IN = 32 };

typedef struct {
    KernelBuilder *builder;
    ExprKind combiner;
    Destination total;
    Buffer *slots;     /* one for each thread, made on first use */
    const Expr *holds; /* this thread's total is still wanted */
    Stmts steps;
} Combination;

static void add_step(Combination *combination, const Stmt *step)
{
    LIST_PUSH(combination->builder->arena, combination->steps, step);
}

static const Expr *read_total(const Combination *combination)
{
    return expr_read(combination->total.buffer, combination->total.index);
}

static const Stmt *set_total(const Combination *combination, const Expr *value)
{
    return stmt_store(combination->total.buffer, combination->total.index, value, NULL);
}

/* How many neighbours can be combined without memory. Every warp must be whole, and no run cross a row. */
static int64_t shuffle_width(const Combination *combination, BoundAxis binding, int64_t parts)
{
    const KernelBuilder *builder = combination->builder;
    const GpuTarget *gpu = &builder->schedule->target->gpu;
    if (!(gpu->features & GPU_HAS_SHUFFLE) || binding.axis != 0 ||
        builder_thread_count(builder) % gpu->warp || dtype_size(combination->total.buffer->type) < 4)
        return 1;
    int64_t all = parts | builder->threads.count[0]->value.integer | gpu->warp;
    return all & -all;
}

/* The first `kept` of the `parts` take in the rest. Parts are `step` slots apart. A round writes only slots
 * that the round before did not read. */
static void add_round(Combination *combination, const Expr *part, int64_t parts, int64_t kept, int64_t step)
{
    KernelBuilder *builder = combination->builder;
    ExprPool *pool = part->pool;
    if (!combination->slots) {
        combination->slots = builder_array(builder, "parts", STORAGE_SHARED, combination->total.buffer->type,
                                           expr_index(pool, builder_thread_count(builder)));
    }
    Buffer *slots = combination->slots;
    const Expr *own = builder_thread_number(builder);
    add_step(combination,
             stmt_if(combination->holds,
                     stmt_store(slots, expr_address(slots, &own), read_total(combination), NULL), NULL));
    add_step(combination, stmt_barrier(builder->arena));

    const Expr *other = expr_var("other", expr_index(pool, (parts - 1) / kept));
    const Expr *distance = expr_mul_by(expr_add_by(other, 1), kept),
               *slot = expr_add(own, expr_mul_by(distance, step));
    const Expr *combined = expr_binary(combination->combiner, read_total(combination),
                                       expr_read(slots, expr_address(slots, &slot)));
    const Expr *exists =
        parts % kept ? expr_less(expr_add(part, distance), expr_index(pool, parts)) : expr_bool(pool, true);
    combination->holds = expr_and(combination->holds, expr_less(part, expr_index(pool, kept)));
    add_step(combination, stmt_if(combination->holds,
                                  stmt_for(LOOP_UNROLLED, other, other->extent,
                                           stmt_if(exists, set_total(combination, combined), NULL)),
                                  NULL));
}

static void combine_along(Combination *combination, Loop loop)
{
    const KernelBuilder *builder = combination->builder;
    const Expr *thread = builder->threads.index[loop.binding.axis];
    int64_t parts = graph_value(loop.var->extent),
            width = parts ? shuffle_width(combination, loop.binding, parts) : 1, step = width;
    for (int axis = 0; axis < loop.binding.axis; axis++)
        step *= builder->threads.count[axis]->value.integer;
    if (width > 1) {
        add_step(combination, set_total(combination, expr_across_threads(combination->combiner,
                                                                         read_total(combination), width)));
        combination->holds =
            expr_and(combination->holds, expr_equal(expr_mod_by(thread, width), expr_index(thread->pool, 0)));
    }
    for (parts /= width; parts > 1;) {
        int64_t kept = (parts + FAN_IN - 1) / FAN_IN;
        add_round(combination, expr_div_by(thread, width), parts, kept, step);
        parts = kept;
    }
}

const Stmt *builder_combine_threads(KernelBuilder *builder, const Nest *nest, ExprKind combiner,
                                    Destination total, const Expr **out_holds)
{
    Combination combination = {builder, combiner, total, .holds = expr_bool(total.index->pool, true)};
    FOR_EACH (loop, nest->loops)
        if (loop->role == ROLE_PARTIAL && loop->binding.level == BOUND_TO_THREADS)
            combine_along(&combination, *loop);
    *out_holds = combination.holds;
    const Stmt *steps =
        stmt_together(stmt_block(builder->arena, combination.steps.items, combination.steps.count));
    return combination.slots ? stmt_allocate(combination.slots, steps) : steps;
}
