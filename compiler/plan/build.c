#include "compiler/plan/build.h"

#include <stdlib.h>
#include <string.h>

#include "compiler/graph/walk.h"
#include "compiler/plan/slab.h"
#include "compiler/plan/work.h"

enum { LITERAL_ALIGNMENT = 64 };

typedef struct {
    Graph *graph;
    SourceFile file;
    const Provenance *provenance;
    Plan *plan;
    SizeTable sizes;
    int *buffer_ids; /* by stage id, counting from 1 */
    Exprs buffer_bytes;
    Text literals;
} Planner;

static PlanTensor describe_tensor(Planner *planner, const char *name, const Stage *stage)
{
    Exprs shape = stage_outer_shape(stage);
    PlanTensor tensor = {.name = name, .type = stage->type, .rank = shape.count};
    for (int axis = 0; axis < shape.count; axis++)
        tensor.shape[axis] = size_table_add(&planner->sizes, shape.items[axis]);
    if (stage->is_pinned) {
        tensor.pinned = stage->data;
        tensor.pinned_size = (size_t)(graph_value(stage_count(stage, stage->pool)) * dtype_size(stage->type));
    }
    return tensor;
}

static void house_constant(Planner *planner, const Stage *stage, size_t bytes, PlanBuffer *buffer)
{
    uintptr_t offset = (uintptr_t)stage->data - (uintptr_t)planner->file.bytes;
    if (offset < planner->file.size) {
        *buffer = (PlanBuffer){.home = BUFFER_SOURCE,
                               .index = (int64_t)offset,
                               .key = hash_extend_string(hash_bytes(&offset, sizeof offset), "source")};
        return;
    }
    static const char padding[LITERAL_ALIGNMENT];
    text_append(&planner->literals, padding, -planner->literals.length % LITERAL_ALIGNMENT);
    *buffer = (PlanBuffer){.home = BUFFER_LITERAL,
                           .index = (int64_t)planner->literals.length,
                           .key = hash_extend_string(hash_bytes(stage->data, bytes), "literal")};
    text_append(&planner->literals, stage->data, bytes);
}

/* A buffer that is first met as a kernel's result is the plan's own, unless it is an output. */
static PlanBuffer house_buffer(Planner *planner, const Stage *stage, const Expr *bytes, const Kernel *writer)
{
    const Graph *graph = planner->graph;
    for (int i = 0; i < graph->inputs.count; i++)
        if (graph->inputs.items[i] == stage)
            return (PlanBuffer){.home = BUFFER_INPUT, .index = i};
    for (int i = 0; i < graph->outputs.count; i++)
        if (graph->outputs.items[i].stage == stage)
            return (PlanBuffer){.home = BUFFER_OUTPUT, .index = i};
    PlanBuffer buffer = {.home = writer && writer->is_prepared ? BUFFER_PREPARED : BUFFER_SLAB};
    if (!writer)
        house_constant(planner, stage, (size_t)graph_value(bytes), &buffer);
    return buffer;
}

static int32_t add_buffer(Planner *planner, const Buffer *argument, const Kernel *writer)
{
    int *id = &planner->buffer_ids[argument->stage->id];
    if (!*id) {
        const Expr *bytes =
            size_multiply(argument->count, expr_index(planner->graph->pool, dtype_size(argument->type)));
        PlanBuffer buffer = house_buffer(planner, argument->stage, bytes, writer);
        buffer.bytes = size_table_add(&planner->sizes, bytes);
        buffer.type = argument->type;
        buffer.name = buffer.home == BUFFER_OUTPUT ? planner->graph->outputs.items[buffer.index].name
                                                   : argument->stage->name;
        LIST_PUSH(planner->graph->arena, planner->plan->buffers, buffer);
        LIST_PUSH(planner->graph->arena, planner->buffer_bytes, bytes);
        *id = planner->plan->buffers.count;
    }
    return *id - 1;
}

static int32_t add_kernel(Planner *planner, const char *source, const Kernel *kernel)
{
    Plan *plan = planner->plan;
    for (int i = 0; i < plan->kernels.count; i++)
        if (strcmp(plan->kernels.items[i].source, source) == 0)
            return i;
    LIST_PUSH(planner->graph->arena, plan->kernels,
              (PlanKernel){.source = source,
                           .label = kernel->label,
                           .is_hand_written = kernel->call != NULL,
                           .routine = kernel->vendor ? kernel->vendor->routine : VENDOR_NONE});
    return plan->kernels.count - 1;
}

/* A prepared buffer is named by how it is made, so every plan that needs the same bytes finds them. */
static Hash prepared_key(const Plan *plan, const PlanLaunch *launch, const Kernel *kernel)
{
    const char *source = plan->kernels.items[launch->kernel].source;
    int64_t extents[] = {graph_value(kernel->tasks), graph_value(kernel->result->count)};
    Hash key = hash_extend_string(hash_bytes(extents, sizeof extents), source);
    for (int i = 0; kernel->vendor && i < kernel->vendor->sizes.count; i++)
        key = hash_extend(key, &(int64_t){graph_value(kernel->vendor->sizes.items[i])}, sizeof(int64_t));
    for (int i = 1; i < launch->buffers.count; i++)
        key = hash_extend(key, &plan->buffers.items[launch->buffers.items[i]].key, sizeof key);
    return key;
}

static int compare_nodes(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* Stages count nodes from 1, and 0 is none. */
static void list_nodes(Arena *arena, const Kernel *kernel, PlanLaunch *launch)
{
    int *nodes = NEW_ARRAY(arena, int, kernel->nodes.count + 1), *next = nodes + 1;
    FOR_EACH (node, kernel->nodes)
        *next++ = *node;
    qsort(nodes, (size_t)(next - nodes), sizeof *nodes, compare_nodes);
    for (const int *node = nodes + 1; node < next; node++)
        if (node[0] != node[-1])
            LIST_PUSH(arena, launch->nodes, *node - 1);
}

static void describe_work(Planner *planner, const Kernel *kernel, const KernelSource *source,
                          PlanLaunch *launch)
{
    ExprPool *pool = planner->graph->pool;
    const Expr *bytes = expr_index(pool, 0);
    FOR_EACH (argument, source->arguments)
        bytes = size_add(bytes, size_multiply(work_elements(kernel, *argument),
                                              expr_index(pool, dtype_size((*argument)->type))));
    launch->touched_bytes = size_table_estimate(&planner->sizes, bytes);
    launch->operations = size_table_estimate(&planner->sizes, work_operations(kernel, pool));
    list_nodes(planner->graph->arena, kernel, launch);
}

static void add_launch(Planner *planner, const Kernel *kernel, const KernelSource *source)
{
    Arena *arena = planner->graph->arena;
    Plan *plan = planner->plan;
    PlanLaunch launch = {.stage = kernel->label,
                         .kernel = add_kernel(planner, source->text, kernel),
                         .result_count = source->result_count};
    launch.tasks = size_table_add(&planner->sizes, kernel->tasks);
    launch.scratch_bytes = size_table_add(&planner->sizes, kernel->scratch_bytes);
    for (int axis = 0; axis < 3 && kernel->blocks.count[0]; axis++) {
        launch.grid[axis] = size_table_add(&planner->sizes, kernel->blocks.count[axis]);
        launch.block[axis] = size_table_add(&planner->sizes, kernel->threads.count[axis]);
    }
    FOR_EACH (argument, source->arguments)
        LIST_PUSH(arena, launch.buffers,
                  add_buffer(planner, *argument, launch.buffers.count < launch.result_count ? kernel : NULL));
    FOR_EACH (dim, source->dims)
        LIST_PUSH(arena, launch.sizes, size_table_add(&planner->sizes, *dim));
    if (kernel->is_prepared && launch.buffers.count)
        plan->buffers.items[launch.buffers.items[0]].key = prepared_key(plan, &launch, kernel);
    if (!kernel->is_prepared)
        describe_work(planner, kernel, source, &launch);
    provenance_describe(planner->provenance, &planner->sizes, kernel, &launch);
    PlanLaunches *launches = kernel->is_prepared ? &plan->prepare : &plan->launches;
    LIST_PUSH(arena, *launches, launch);
}

Plan *build_plan(Graph *graph, SourceFile file, Kernels kernels, const KernelSource *sources,
                 const Provenance *provenance)
{
    Plan *plan = NEW(graph->arena, Plan);
    Planner planner = {.graph = graph,
                       .file = file,
                       .provenance = provenance,
                       .plan = plan,
                       .sizes = size_table_start(graph, plan),
                       .buffer_ids = NEW_ARRAY(graph->arena, int, graph->stage_ids),
                       .literals.arena = graph->arena};
    FOR_EACH (input, graph->inputs)
        LIST_PUSH(graph->arena, plan->inputs, describe_tensor(&planner, (*input)->name, *input));
    FOR_EACH (output, graph->outputs)
        LIST_PUSH(graph->arena, plan->outputs, describe_tensor(&planner, output->name, output->stage));
    for (int i = 0; i < kernels.count; i++)
        add_launch(&planner, &kernels.items[i], &sources[i]);
    plan_slab(&planner.sizes, planner.buffer_bytes.items);
    size_table_finish(&planner.sizes);
    plan->literals = planner.literals.data;
    plan->literals_size = planner.literals.length;
    return plan;
}
