/* The statements of a reduction: start the accumulators, update them, then finish each element.
 *
 * The *tile* is the unrolled and vector loops inside the innermost reduction loops, and has a register for
 * each point. If other loops stand inside the reduction too, the sums live in scratch memory and each tile
 * reloads them. */
#include "compiler/graph/scalar.h"
#include "compiler/graph/walk.h"
#include "compiler/lower/builder.h"

typedef struct {
    KernelBuilder *builder;
    const Placed *placed;
    const Nest *nest;
    const Expr *node, *identity;
    int first;      /* depth of the outermost loop inside the reduction */
    LoopSet vector; /* the vector loop, if accumulators are vectors */
    int lanes;
} Reduction;

static const Expr *read_at(Destination place)
{
    return expr_read(place.buffer, place.index);
}

static const Stmt *accumulate(const Reduction *reduction, Destination place, const Expr *value)
{
    return store_at(place, expr_binary(reduction->node->combiner, read_at(place), value));
}

/* An accumulator for each point of `loops`, in row-major order. A vector loop that was cut in two is still
 * one axis. */
static Destination new_accumulators(const Reduction *reduction, const char *name, LoopSet loops)
{
    Arena *arena = reduction->builder->arena;
    const VectorCut *cut = &reduction->nest->cut;
    ExprPool *pool = reduction->node->pool;
    Exprs indices = {0}, extents = {0};
    for (int depth = 0; depth < reduction->nest->loops.count; depth++) {
        if (!(loops & loop_bit(depth)))
            continue;
        const Expr *index = reduction->nest->loops.items[depth].var;
        const Expr *extent =
            reduction->vector & loop_bit(depth) ? expr_index(pool, reduction->lanes) : index->extent;
        if (index == cut->lane && indices.count && indices.items[indices.count - 1] == cut->vectors) {
            index = expr_add(expr_mul(indices.items[--indices.count], extent), index);
            extent = size_multiply(extents.items[--extents.count], extent);
        }
        LIST_PUSH(arena, indices, index);
        LIST_PUSH(arena, extents, extent);
    }
    Buffer *buffer = NEW(arena, Buffer);
    *buffer =
        (Buffer){.name = name,
                 .storage = STORAGE_REGISTERS,
                 .type = reduction->node->type,
                 .address = expr_index(pool, 0),
                 .count = expr_index(pool, 1),
                 .lanes = reduction->lanes,
                 .lanes_combine = reduction->vector & nest_loops_with(reduction->nest, ROLE_PARTIAL, 0)};
    FOR_EACH (extent, extents) {
        const Expr *coordinate = expr_var("", *extent);
        LIST_PUSH(arena, buffer->coordinates, coordinate);
        buffer->address = expr_add(expr_mul(buffer->address, *extent), coordinate);
        buffer->count = size_multiply(buffer->count, *extent);
    }
    return (Destination){buffer, expr_address(buffer, indices.items)};
}

static const Stmt *wrap(const Reduction *reduction, LoopSet entered, LoopSet loops, Wrapping wrapping,
                        const Stmt *body)
{
    return builder_wrap(reduction->builder, reduction->placed, entered | loops_above(reduction->first), loops,
                        wrapping, body);
}

/* Allocates the accumulators of `loops` around `body`, each at the identity. */
static const Stmt *with_fresh(const Reduction *reduction, Destination sums, LoopSet loops, const Stmt *body)
{
    const Stmt *start = wrap(reduction, 0, loops, WRAP_BARE, store_at(sums, reduction->identity));
    start = reduction->builder->is_cooperative ? stmt_together(start) : start;
    return stmt_allocate(sums.buffer, STMT_SEQUENCE(reduction->builder->arena, start, body));
}

/* Stores each element of the result, having combined its partial sums if `split_reduce` made several. */
static const Stmt *finish(const Reduction *reduction, Destination sums, const Expr *value,
                          Destination destination)
{
    LoopSet spatial = nest_loops_with(reduction->nest, ROLE_SPATIAL, reduction->first);
    LoopSet partial = nest_loops_with(reduction->nest, ROLE_PARTIAL, reduction->first);
    bool is_spread = nest_loops_with(reduction->nest, ROLE_PARTIAL, 0) &
                     nest_loops_bound_to(reduction->nest, BOUND_TO_THREADS);
    if (!partial && !is_spread)
        return wrap(reduction, 0, spatial, WRAP_GUARDED,
                    store_at(destination, expr_replace(value, reduction->node, read_at(sums))));
    Destination total = new_accumulators(reduction, "combined", reduction->vector);
    const Expr *result = read_at(total), *lanes = total.buffer->count;
    if (reduction->vector & partial)
        result =
            expr_across(reduction->node->combiner,
                        expr_read_vector(total.buffer, expr_index(lanes->pool, 0), reduction->lanes, lanes));
    LoopSet outer = spatial & ~reduction->vector;
    const Stmt *combine = wrap(reduction, outer, partial | reduction->vector, WRAP_BARE,
                               accumulate(reduction, total, read_at(sums)));
    const Stmt *store = wrap(reduction, outer, spatial & reduction->vector, WRAP_GUARDED,
                             store_at(destination, expr_replace(value, reduction->node, result)));
    if (is_spread) {
        const Expr *holds = NULL;
        combine = STMT_SEQUENCE(reduction->builder->arena, combine,
                                builder_combine_threads(reduction->builder, reduction->nest,
                                                        reduction->node->combiner, total, &holds));
        store = stmt_if(holds, store, NULL);
    }
    const Stmt *element = with_fresh(reduction, total, reduction->vector,
                                     STMT_SEQUENCE(reduction->builder->arena, combine, store));
    return wrap(reduction, 0, outer, WRAP_GUARDED, element);
}

static int tile_depth(const Reduction *reduction)
{
    const Loop *loops = reduction->nest->loops.items;
    int count = reduction->nest->loops.count, depth = count;
    while (depth > reduction->first &&
           (loops[depth - 1].role == ROLE_REDUCE || loops[depth - 1].mode != LOOP_SERIAL))
        depth--;
    while (depth > reduction->first && depth < count && loops[depth].role != ROLE_REDUCE &&
           loops[depth].mode != LOOP_VECTOR)
        depth++;
    return depth;
}

const Stmt *builder_reduction(KernelBuilder *builder, const Placed *placed, const Expr *value,
                              Destination destination)
{
    const Nest *nest = &placed->nest;
    const Expr *node = expr_find(value, EXPR_REDUCE).items[0];
    Reduction reduction = {
        .builder = builder,
        .placed = placed,
        .nest = nest,
        .node = node,
        .identity = expr_constant(node->pool, node->type, scalar_identity(node->combiner, node->type)),
        .first = nest_reduction_depth(nest),
        .vector = nest->has_vector_sums ? loop_bit(nest->loops.count - 1) : 0,
        .lanes = nest->has_vector_sums ? builder->schedule->target->vector_lanes : 1};
    int depth = tile_depth(&reduction);
    LoopSet all = loops_above(nest->loops.count),
            points = all & ~loops_above(reduction.first) & ~nest_loops_with(nest, ROLE_REDUCE, 0);
    LoopSet between = loops_above(depth) & ~loops_above(reduction.first), tile = points & ~between;

    Destination registers = new_accumulators(&reduction, "acc", tile);
    bool runs_free = !between && builder_runs_free(placed, builder->placement);
    const Stmt *update =
        wrap(&reduction, between, all & ~loops_above(depth), runs_free ? WRAP_FREE : WRAP_FULL,
             accumulate(&reduction, registers, node->args[0]));
    update = runs_free ? stmt_together(update) : update;
    if (!between)
        return with_fresh(
            &reduction, registers, tile,
            STMT_SEQUENCE(builder->arena, update, finish(&reduction, registers, value, destination)));

    Destination sums = new_accumulators(&reduction, "partial", points);
    sums.buffer->lanes = 1;
    builder_place_in_scratch(builder, sums.buffer);
    const Stmt *reload = wrap(&reduction, between, tile, WRAP_BARE, store_at(registers, read_at(sums)));
    const Stmt *save = wrap(&reduction, between, tile, WRAP_BARE, store_at(sums, read_at(registers)));
    update = with_fresh(&reduction, registers, tile, STMT_SEQUENCE(builder->arena, reload, update, save));
    update = wrap(&reduction, 0, between, WRAP_FULL, update);
    return with_fresh(&reduction, sums, points,
                      STMT_SEQUENCE(builder->arena, update, finish(&reduction, sums, value, destination)));
}
