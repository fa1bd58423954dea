#include "compiler/lower/lower.h"

#include "compiler/graph/routine.h"
#include "compiler/graph/walk.h"
#include "compiler/lower/builder.h"

static Kernel build_kernel(Schedule *schedule, Placement placement, const Expr *value, Stage *result,
                           const Expr *const *indices)
{
    Graph *graph = schedule->graph;
    const Placed *root = placement.items[0];
    Kernel kernel = {
        .label = result->name, .is_prepared = root->entry->is_prepared, .tasks = expr_index(graph->pool, 1)};
    kernel.place = root->entry->is_automatic && schedule->given.count ? schedule->given.items[0].place
                                                                      : root->entry->block.place;
    FOR_EACH (loop, root->nest.loops)
        if (loop->mode == LOOP_PARALLEL)
            kernel.tasks = size_multiply(kernel.tasks, loop->var->extent);
    KernelBuilder builder = {.arena = graph->arena,
                             .schedule = schedule,
                             .placement = placement,
                             .buffers = NEW_ARRAY(graph->arena, Buffer *, graph->stage_ids),
                             .task = expr_var("task", kernel.tasks),
                             .scratch_bytes = expr_index(graph->pool, 0)};
    Destination element = builder_element(&builder, result, indices);
    kernel.result = element.buffer;
    kernel.body =
        stmt_for(LOOP_PARALLEL, builder.task, kernel.tasks, builder_stage(&builder, root, value, element));
    kernel.scratch_bytes = builder.scratch_bytes;
    FOR_EACH (placed, placement)
        if ((*placed)->nest.cut.whole)
            LIST_PUSH(graph->arena, kernel.cuts, (*placed)->nest.cut);
    return kernel;
}

/* Partial results that belong to different tasks go through memory, and a second kernel combines them in
 * order. */
static Status lower_in_two_kernels(Schedule *schedule, Placement placement, LoopSet shared, Kernels *kernels)
{
    Graph *graph = schedule->graph;
    const Placed *root = placement.items[0];
    StageSchedule *entry = root->entry;
    Stage *stage = entry->stage;
    const Expr *reduction = stage_reduction(stage), *part = expr_index(graph->pool, 0),
               *parts = expr_index(graph->pool, 1);
    for (int depth = 0; depth < root->nest.loops.count; depth++) {
        const Expr *var = root->nest.loops.items[depth].var;
        part = shared & loop_bit(depth) ? expr_add(expr_mul(part, var->extent), var) : part;
        parts = shared & loop_bit(depth) ? size_multiply(parts, var->extent) : parts;
    }
    Layout dense = layout_row_major(stage->rank);
    const Expr *element = layout_address(&dense, graph->pool, stage->shape, stage->axes),
               *each = expr_var("part", parts);
    Stage *partials =
        graph_declare(graph, arena_format(graph->arena, "%s.partials", stage->name), reduction->type, 2,
                      (const Expr *[]){parts, stage_count(stage, graph->pool)}, NULL);
    partials->kind =
        entry->is_prepared ? STAGE_CONSTANT : STAGE_INPUT; /* to the second kernel, it is simply given */
    partials->is_opaque = true;
    const Expr *indices[] = {part, nest_express(&root->nest, element)};
    LIST_PUSH(graph->arena, *kernels,
              build_kernel(schedule, placement, nest_express(&root->nest, reduction), partials, indices));

    const Expr *combined =
        expr_reduce(reduction->combiner, expr_load(partials, (const Expr *[]){each, element}), &each, 1);
    Stage rest = *stage;
    rest.body = expr_replace(stage->body, reduction, combined);
    Placed second = {.entry = &(StageSchedule){.stage = &rest, .is_prepared = entry->is_prepared},
                     .region = root->region};
    TRY(nest_build(schedule, second.entry, &second.region, false, &second.nest));
    Placement alone = {.items = (Placed *[]){&second}, .count = 1};
    LIST_PUSH(graph->arena, *kernels,
              build_kernel(schedule, alone, nest_express(&second.nest, rest.body), stage,
                           second.nest.values.items));
    return OK;
}

static Status place_and_check(Schedule *schedule, Stage *root, Placement *out_placement)
{
    TRY(place_stages(schedule, root, out_placement));
    FOR_EACH (placed, *out_placement)
        TRY(check_prefetches(schedule, *placed));
    return OK;
}

static Status lower_root(Schedule *schedule, Stage *root, Kernels *kernels)
{
    Placement placement;
    TRY(place_and_check(schedule, root, &placement));
    const Placed *top = placement.items[0];
    LoopSet shared =
        nest_loops_with(&top->nest, ROLE_PARTIAL, 0) & loops_above(nest_reduction_depth(&top->nest));
    if (shared && top->body->has_reduce)
        return lower_in_two_kernels(schedule, placement, shared, kernels);
    LIST_PUSH(schedule->graph->arena, *kernels,
              build_kernel(schedule, placement, top->body, root, top->nest.values.items));
    return OK;
}

static Kernel lower_call(const Stage *result)
{
    return (Kernel){.label = result->call->name,
                    .tasks = expr_index(result->pool, 1),
                    .scratch_bytes = expr_index(result->pool, 0),
                    .call = result->call};
}

Status lower_stages(Schedule *schedule, Kernels *out_kernels)
{
    *out_kernels = (Kernels){0};
    TRY(check_hosts(schedule));
    FOR_EACH (stage, schedule->graph->stages)
        if (routine_starts_at(schedule->graph->stages, stage))
            LIST_PUSH(schedule->graph->arena, *out_kernels, lower_call(*stage));
        else if ((*stage)->kind == STAGE_COMPUTED &&
                 !schedule_host(schedule, schedule_of(schedule, *stage), NULL))
            TRY(lower_root(schedule, *stage, out_kernels));
    return OK;
}

Status check_loops(Schedule *schedule)
{
    TRY(check_hosts(schedule));
    Placement placement;
    FOR_EACH (stage, schedule->graph->stages)
        if ((*stage)->kind == STAGE_COMPUTED && !schedule_host(schedule, schedule_of(schedule, *stage), NULL))
            TRY(place_and_check(schedule, *stage, &placement));
    return OK;
}
