#include "compiler/lower/lower.h"

#include "compiler/graph/routine.h"
#include "compiler/graph/walk.h"
#include "compiler/lower/builder.h"
#include "compiler/schedule/automatic/automatic.h"
#include "compiler/schedule/gemm.h"

static KernelBuilder start_builder(Schedule *schedule, Placement placement)
{
    Graph *graph = schedule->graph;
    return (KernelBuilder){.arena = graph->arena,
                           .schedule = schedule,
                           .placement = placement,

                           .scratch_bytes = expr_index(graph->pool, 0)};
}

static const Expr *count_blocks(const LaunchLevel *blocks)
{
    return size_multiply(size_multiply(blocks->count[0], blocks->count[1]), blocks->count[2]);
}

static void build_cpu_body(KernelBuilder *builder, const Expr *value, Destination element, Kernel *kernel)
{
    const Placed *root = builder->placement.items[0];
    kernel->tasks = expr_index(value->pool, 1);
    FOR_EACH (loop, root->nest.loops)
        if (loop->mode == LOOP_PARALLEL)
            kernel->tasks = size_multiply(kernel->tasks, loop->var->extent);
    builder->task = expr_var("task", kernel->tasks);
    kernel->body =
        stmt_for(LOOP_PARALLEL, builder->task, kernel->tasks, builder_stage(builder, root, value, element));
}

static Status build_gpu_body(KernelBuilder *builder, const Expr *value, Destination element, Kernel *kernel)
{
    TRY(builder_shape_launch(builder));
    kernel->blocks = builder->blocks;
    kernel->threads = builder->threads;
    kernel->tasks = count_blocks(&kernel->blocks);
    if (!expr_is(kernel->tasks, 0))
        kernel->body = builder_stage(builder, builder->placement.items[0], value, element);
    kernel->body = converge_threads(kernel);
    TRY(check_gpu_memory(builder->schedule, kernel));
    return check_gpu_types(builder->schedule, kernel);
}

/* A copy is of no node. */
static void credit_stage(Arena *arena, const StageSchedule *entry, Kernel *kernel)
{
    LIST_PUSH(arena, kernel->stages, entry->stage);
    if (!entry->is_copy)
        LIST_PUSH(arena, kernel->nodes, entry->stage->node);
    FOR_EACH (inlined, entry->inlined)
        LIST_PUSH(arena, kernel->nodes, (*inlined)->node);
}

static Status add_kernel(Schedule *schedule, Placement placement, const Expr *value, Stage *result,
                         const Expr *const *indices, Kernels *kernels)
{
    const StageSchedule *entry = placement.items[0]->entry;
    KernelBuilder builder = start_builder(schedule, placement);
    Destination element = builder_element(&builder, result, indices);
    Kernel kernel = {.result = element.buffer, .label = result->name, .is_prepared = entry->is_prepared};
    kernel.place =
        entry->is_automatic && schedule->given.count ? schedule->given.items[0].place : entry->block.place;
    if (target_is_gpu(schedule->target))
        TRY(build_gpu_body(&builder, value, element, &kernel));
    else
        build_cpu_body(&builder, value, element, &kernel);
    kernel.scratch_bytes = builder.scratch_bytes;
    FOR_EACH (placed, placement) {
        credit_stage(builder.arena, (*placed)->entry, &kernel);
        if ((*placed)->nest.cut.whole)
            LIST_PUSH(builder.arena, kernel.cuts, (*placed)->nest.cut);
    }
    LIST_PUSH(builder.arena, *kernels, kernel);
    return OK;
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
    TRY(add_kernel(schedule, placement, nest_express(&root->nest, reduction), partials, indices, kernels));

    const Expr *combined =
        expr_reduce(reduction->combiner, expr_load(partials, (const Expr *[]){each, element}), &each, 1);
    Stage *rest = arena_copy(graph->arena, stage, sizeof *stage);
    rest->body = expr_replace(stage->body, reduction, combined);
    Placed second = {.entry = &(StageSchedule){.stage = rest, .is_prepared = entry->is_prepared},
                     .region = root->region};
    choose_combining_loops(schedule, second.entry);
    TRY(nest_build(schedule, second.entry, &second.region, target_is_gpu(schedule->target), &second.nest));
    second.body = nest_express(&second.nest, rest->body);
    Placement alone = {.items = (Placed *[]){&second}, .count = 1};
    return add_kernel(schedule, alone, second.body, stage, second.nest.values.items, kernels);
}

static void set_launch(Kernel *kernel, const Expr *const *grid, const Expr *const *block)
{
    for (int axis = 0; axis < 3; axis++) {
        kernel->blocks.count[axis] = grid[axis];
        kernel->threads.count[axis] = block[axis];
    }
    kernel->tasks = count_blocks(&kernel->blocks);
}

static Status lower_gemm(Schedule *schedule, Stage *root, const Directive *directive, Kernels *kernels)
{
    Gemm gemm;
    const char *reason = gemm_match(schedule, root, &gemm);
    if (reason)
        return source_error(directive->place, GEMM_ROUTINE_NAME " cannot compute \"%s\": %s", root->name,
                            reason);
    KernelBuilder builder = start_builder(schedule, (Placement){0});
    VendorCall *call = NEW(builder.arena, VendorCall);
    call->routine = VENDOR_GEMM;
    Stage *arguments[] = {root, gemm.a, gemm.b};
    for (int i = 0; i < COUNT_OF(arguments); i++)
        LIST_PUSH(builder.arena, call->arguments, builder_buffer(&builder, arguments[i]));
    for (int i = 0; i < GEMM_SIZE_COUNT; i++)
        LIST_PUSH(builder.arena, call->sizes, gemm.sizes[i]);
    const Expr *one = expr_index(root->pool, 1), *ones[] = {one, one, one};
    Kernel kernel = {.result = call->arguments.items[0],
                     .label = root->name,
                     .is_prepared = schedule_of(schedule, root)->is_prepared,
                     .scratch_bytes = builder.scratch_bytes,
                     .vendor = call};
    set_launch(&kernel, ones, ones);
    credit_stage(builder.arena, schedule_of(schedule, root), &kernel);
    LIST_PUSH(builder.arena, *kernels, kernel);
    return OK;
}

static bool has_terms(Graph *graph, const Stage *stage)
{
    Exprs vars = schedule_loop_vars(stage);
    FOR_EACH (var, vars)
        if (!graph_decide(graph, expr_less(expr_index(graph->pool, 0), (*var)->extent)))
            return false;
    return true;
}

static Status lower_root(Schedule *schedule, Stage *root, Kernels *kernels)
{
    Placement placement;
    TRY(place_stages(schedule, root, &placement));
    FOR_EACH (placed, placement)
        TRY(check_prefetches(schedule, *placed));
    const Placed *top = placement.items[0];
    const Directive *call = schedule_find(top->entry, DIRECTIVE_CALL);
    if (call && placement.count > 1)
        return source_error(call->place, "a routine computes \"%s\", so nothing can be placed in it",
                            root->name);
    if (call && has_terms(schedule->graph, root))
        return lower_gemm(schedule, root, call, kernels);
    if (nest_distant_partials(&top->nest) && top->body->has_reduce)
        return lower_in_two_kernels(schedule, placement, nest_distant_partials(&top->nest), kernels);
    return add_kernel(schedule, placement, top->body, root, top->nest.values.items, kernels);
}

static Status lower_call(Schedule *schedule, const RoutineCall *call, Kernels *kernels)
{
    Graph *graph = schedule->graph;
    if (call->procedure) {
        KernelBuilder builder = start_builder(schedule, (Placement){0});
        return builder_procedure(&builder, call, kernels);
    }
    Kernel kernel = {.label = call->name,
                     .tasks = expr_index(graph->pool, 1),
                     .scratch_bytes = expr_index(graph->pool, 0),
                     .call = call};
    LIST_PUSH(graph->arena, kernel.nodes, call->results.items[0].stage->node);
    if (target_is_gpu(schedule->target)) {
        TRY(check_routine_launch(schedule, call));
        set_launch(&kernel, call->grid, call->block);
    }
    LIST_PUSH(graph->arena, *kernels, kernel);
    return OK;
}

Status lower_stages(Schedule *schedule, Kernels *out_kernels)
{
    *out_kernels = (Kernels){0};
    TRY(settle_hosts(schedule));
    FOR_EACH (stage, schedule->graph->stages)
        if (routine_starts_at(schedule->graph->stages, stage))
            TRY(lower_call(schedule, (*stage)->call, out_kernels));
        else if ((*stage)->kind == STAGE_COMPUTED &&
                 !schedule_host(schedule, schedule_of(schedule, *stage), NULL))
            TRY(lower_root(schedule, *stage, out_kernels));
    return OK;
}
