/* `compute_at` and `stage`: works out which box of a producer one turn of a loop reads. */
#include "compiler/lower/placement.h"

#include "compiler/graph/indices/bounds.h"
#include "compiler/graph/walk.h"

/* Both ends are included. They are NULL before the first read is seen. */
typedef struct {
    const Expr *low, *high;
    bool is_unknown;
} Span;

Placed *placement_find(Placement placement, const Stage *stage)
{
    FOR_EACH (placed, placement)
        if ((*placed)->entry->stage == stage)
            return *placed;
    return NULL;
}

Status settle_hosts(Schedule *schedule)
{
    const Graph *graph = schedule->graph;
    Stage **roots = NEW_ARRAY(graph->arena, Stage *, graph->stage_ids); /* of the later stages */
    for (int i = graph->stages.count - 1; i >= 0; i--) {
        Stage *stage = graph->stages.items[i];
        const Directive *directive = NULL;
        Stage *host = schedule_host(schedule, schedule_of(schedule, stage), &directive);
        if (host && graph_why_whole(graph, stage))
            return source_error(directive->place, "\"%s\" %s, so all of it must be stored", stage->name,
                                graph_why_whole(graph, stage));
        if (host && schedule_of(schedule, host)->is_inlined)
            return source_error(directive->place,
                                "\"%s\" is inlined, so it has no loops; give it `compute_root`", host->name);
        if (host && !roots[host->id])
            return source_error(directive->place, "\"%s\" is not computed from \"%s\"", host->name,
                                stage->name);
        roots[stage->id] = host ? roots[host->id] : stage->kind == STAGE_COMPUTED ? stage : NULL;
        if (host)
            LIST_PUSH(graph->arena, schedule_of(schedule, roots[stage->id])->guests, stage);
    }
    return OK;
}

static void add_loop_vars(Arena *arena, const Nest *nest, int first, Exprs *vars)
{
    for (int depth = first; depth < nest->loops.count; depth++)
        LIST_PUSH(arena, *vars, nest->loops.items[depth].var);
}

/* The loops that run between the site and a reader, and for a shared stage, the threads. False if the reader
 * is not within the site. */
static bool find_inner_vars(Arena *arena, const Placed *placed, const Placed *reader, Exprs *out_vars)
{
    int depth = placed->depth;
    for (; reader && reader != placed->host; reader = reader->host) {
        add_loop_vars(arena, &reader->nest, 0, out_vars);
        depth = reader->depth;
    }
    add_loop_vars(arena, &placed->host->nest, placed->depth + 1, out_vars);
    for (const Placed *outer = placed->host; placed->is_shared && outer; outer = outer->host)
        FOR_EACH (loop, outer->nest.loops)
            if (loop->binding.level == BOUND_TO_THREADS)
                LIST_PUSH(arena, *out_vars, loop->var);
    return reader && depth >= placed->depth;
}

/* What follows a reduction runs after its loops have ended. */
static bool is_read_after_reduction(const Placed *placed)
{
    const Stage *host = placed->host->entry->stage;
    const Expr *reduction = stage_reduction(host);
    const Nest *nest = &placed->host->nest;
    int depth = nest_reduction_depth(nest);
    if (!reduction || (placed->depth < depth && !nest_distant_partials(nest)))
        return false;
    const Expr *unknown = expr_cast(reduction->type, expr_dim(host->pool, "", 0, INT64_MIN));
    return expr_loads_of(expr_replace(host->body, reduction, unknown), placed->entry->stage).count > 0;
}

static void widen_span(Span *span, const Expr *index, Exprs inner)
{
    const Expr *low = bounds_lowest(index, inner.items, inner.count),
               *high = bounds_highest(index, inner.items, inner.count);
    span->is_unknown |= !low || !high;
    if (!span->is_unknown) {
        span->low = span->low ? expr_min(span->low, low) : low;
        span->high = span->high ? expr_max(span->high, high) : high;
    }
}

/* The box has one size for all turns. Where no smaller one is found, it is the whole axis; but a gathered
 * tile stays whole, so that threads past the edge may read it too. */
static void set_region(Placed *placed, const Span *spans)
{
    const Stage *stage = placed->entry->stage;
    bool is_tile = placed->is_shared && placed->entry->staging && placed->entry->staging->gathered;
    for (int axis = 0; axis < stage->rank; axis++) {
        Span span = spans[axis];
        const Expr *extent = span.low && !span.is_unknown
                                 ? bounds_greatest(expr_add_by(expr_sub(span.high, span.low), 1))
                                 : NULL;
        bool is_part =
            extent && extent->range.low >= 0 &&
            ((is_tile && extent->kind == EXPR_CONSTANT) || !bounds_ordered(stage->shape[axis], extent, 0));
        placed->region.start[axis] = is_part ? span.low : expr_index(stage->pool, 0);
        placed->region.extent[axis] = is_part ? extent : stage->shape[axis];
    }
}

static Status find_region(Schedule *schedule, Placement placement, Placed *placed, const Directive *directive)
{
    const Stage *stage = placed->entry->stage;
    Span spans[MAX_RANK] = {0};
    FOR_EACH (item, placed->entry->readers) {
        const Placed *reader = placement_find(placement, *item);
        Exprs inner = {0};
        if (!find_inner_vars(schedule->graph->arena, placed, reader, &inner))
            return source_error(directive->place,
                                "\"%s\" reads \"%s\" too, and is not computed inside that loop; place it "
                                "there, or move this out",
                                (*item)->name, stage->name);
        Exprs loads = expr_loads_of(reader->body, stage);
        FOR_EACH (load, loads)
            for (int axis = 0; axis < stage->rank; axis++)
                widen_span(&spans[axis], (*load)->args[axis], inner);
    }
    if (is_read_after_reduction(placed))
        return source_error(directive->place,
                            "\"%s\" is also read once the reduction of \"%s\" has ended; place it outside "
                            "the reduction's loops",
                            stage->name, placed->host->entry->stage->name);
    set_region(placed, spans);
    return OK;
}

/* `packed`: the axis that a deeper loop steps through is stored further in. */
static Layout packed_layout(const Placed *placed)
{
    const Stage *stage = placed->entry->stage;
    const Nest *nest = &placed->host->nest;
    Exprs loads = expr_loads_of(placed->host->body, stage);
    int deepest[MAX_RANK] = {0};
    for (int axis = 0; axis < stage->rank && loads.count; axis++)
        for (int depth = 0; depth < nest->loops.count; depth++)
            if (expr_uses(loads.items[0]->args[axis], nest->loops.items[depth].var))
                deepest[axis] = depth;
    Layout layout = {0};
    for (int depth = 0; depth < MAX_LOOPS; depth++)
        for (int axis = 0; axis < stage->rank; axis++)
            if (deepest[axis] == depth)
                layout_append(&layout, axis, TERM_WHOLE, 0);
    return layout;
}

static Status place_in_host(Schedule *schedule, Placement placement, Placed *placed,
                            const Directive *directive)
{
    const Nest *nest = &placed->host->nest;
    const Directive *parallel = schedule_find(placed->entry, DIRECTIVE_PARALLEL);
    if (parallel)
        return source_error(parallel->place,
                            "\"%s\" is computed inside one thread's work, so it cannot be parallel",
                            placed->entry->stage->name);
    Status lost = nest_find_site(nest, directive->names.items[1], directive->place, &placed->depth);
    if (lost && placed->host->entry->is_automatic)
        return status_context(
            lost, "\"%s\" has no block, so it has only its plain loops; give the block that makes this one",
            placed->host->entry->stage->name);
    TRY(lost);
    while (placed->depth + 1 < nest->loops.count &&
           nest->loops.items[placed->depth + 1].mode == LOOP_PARALLEL)
        placed->depth++;
    placed->is_shared = schedule_is_shared(placed->entry);
    if (directive->packed)
        placed->layout = packed_layout(placed);
    return find_region(schedule, placement, placed, directive);
}

/* The next turn's region can be fetched early only from a tensor that exists already. */
static bool can_double_buffer(Placement placement, const Placed *placed)
{
    const Directive *staging = placed->entry->staging;
    if (!placed->is_shared || !staging || !staging->double_buffered)
        return false;
    Exprs loads = expr_find(placed->entry->stage->body, EXPR_LOAD);
    FOR_EACH (load, loads)
        if (placement_find(placement, (*load)->stage))
            return false;
    Loop loop = placed->host->nest.loops.items[placed->depth];
    return loop.mode != LOOP_PARALLEL && loop.var->range.high > 0;
}

Status place_stages(Schedule *schedule, Stage *root, Placement *out_placement)
{
    Graph *graph = schedule->graph;
    *out_placement = (Placement){0};
    Stages guests = schedule_of(schedule, root)->guests;
    bool plain_values = target_is_gpu(schedule->target) || guests.count;
    for (int i = -1; i < guests.count; i++) {
        Stage *stage = i < 0 ? root : guests.items[i];
        StageSchedule *entry = schedule_of(schedule, stage);
        const Directive *directive = NULL;
        Placed *host = placement_find(*out_placement, schedule_host(schedule, entry, &directive));
        Placed *placed = NEW(graph->arena, Placed);
        *placed = (Placed){.entry = entry, .host = host, .layout = entry->layout};
        if (host)
            TRY(place_in_host(schedule, *out_placement, placed, directive));
        else
            set_region(placed, (Span[MAX_RANK]){{0}});
        TRY(nest_build(schedule, entry, &placed->region, plain_values, &placed->nest));
        placed->body = nest_express(&placed->nest, stage->body);
        LIST_PUSH(graph->arena, *out_placement, placed);
    }
    FOR_EACH (placed, *out_placement)
        (*placed)->is_double_buffered = can_double_buffer(*out_placement, *placed);
    return OK;
}
