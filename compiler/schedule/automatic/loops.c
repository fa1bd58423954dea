/* Chooses each stage's rule for its loops. */
#include "compiler/schedule/automatic/loops.h"

#include <limits.h>

#include "compiler/graph/walk.h"
#include "compiler/schedule/automatic/automatic.h"
#include "compiler/schedule/automatic/bands.h"
#include "compiler/schedule/automatic/gpu.h"
#include "compiler/schedule/automatic/groups.h"
#include "compiler/schedule/automatic/transform.h"

bool is_free_to_place(const Schedule *schedule, const StageSchedule *entry)
{
    return entry->stage->kind == STAGE_COMPUTED && entry->is_automatic && !entry->is_copy &&
           !entry->is_prepared && !schedule_host(schedule, entry, NULL) &&
           !graph_why_whole(schedule->graph, entry->stage);
}

Writer start_guest(Schedule *schedule, StageSchedule *entry, const Stage *host, const char *loop)
{
    Writer writer = writer_start(schedule, entry);
    write_directive(&writer, DIRECTIVE_COMPUTE_AT, host->name, loop, NULL);
    writer.has_tasks = false;
    return writer;
}

static void write_host(Schedule *schedule, Writer *writer, int shared_axes, bool is_parallel)
{
    static const char *const axes[] = {"block.x", "block.y", "block.z"};
    if (target_is_gpu(schedule->target)) {
        for (int i = 0; i < shared_axes && i < COUNT_OF(axes) && is_parallel; i++)
            write_bind(writer, writer->loops.items[shared_axes - 1 - i], axes[i]);
        return;
    }
    for (int axis = 0; axis < shared_axes && is_parallel; axis++)
        if (writer->vars.items[axis]->range.high > 0)
            write_directive(writer, DIRECTIVE_PARALLEL, writer->loops.items[axis], NULL);
    write_streaming_loops(schedule, writer, shared_axes);
}

static void write_cpu_group(Schedule *schedule, const Group *group, int shared_axes)
{
    Stage *root = group->members.items[0];
    Writer writer = writer_start(schedule, schedule_of(schedule, root));
    double work = 0;
    FOR_EACH (member, group->members)
        work += estimate_work(*member);
    write_host(schedule, &writer, shared_axes, work >= WORK_FOR_THREADS);
    for (int i = 1; i < group->members.count; i++) {
        Writer guest = start_guest(schedule, schedule_of(schedule, group->members.items[i]), root,
                                   writer.loops.items[shared_axes - 1]);
        write_streaming_loops(schedule, &guest, shared_axes);
    }
}

/* A block for each row, with about as many threads as a quarter of the longest pass over it. */
static void write_gpu_group(Schedule *schedule, const Group *group, int shared_axes)
{
    Stage *root = group->members.items[0];
    int threads = gpu_block_threads(schedule->target);
    double length = classify(schedule->graph, group_row_length(group, shared_axes), 4 * (int64_t)threads);
    while (threads > schedule->target->gpu.warp && threads > 32 && length <= 2.0 * threads)
        threads /= 2;
    Writer writer = writer_start(schedule, schedule_of(schedule, root));
    const char *row = write_fuse_range(&writer, 0, shared_axes, "row");
    write_bind(&writer, row, "block.x");
    write_gpu_row(&writer, shared_axes, threads);
    for (int i = 1; i < group->members.count; i++) {
        Writer guest = start_guest(schedule, schedule_of(schedule, group->members.items[i]), root, row);
        write_gpu_row(&guest, shared_axes, threads);
    }
}

static bool write_as_group(Schedule *schedule, int root_place)
{
    Group group;
    int shared_axes = find_row_group(schedule, root_place, &group);
    if (shared_axes)
        (target_is_gpu(schedule->target) ? write_gpu_group : write_cpu_group)(schedule, &group, shared_axes);
    return shared_axes;
}

/* The loops that given blocks have placed stages in must stay as they are. Gives how many of the stage's
 * loops that takes, from the outermost. */
static int count_named_loops(Schedule *schedule, const Writer *writer)
{
    int count = 0;
    FOR_EACH (block, schedule->given) {
        FOR_EACH (directive, block->directives) {
            if (directive->kind != DIRECTIVE_COMPUTE_AT ||
                graph_find(schedule->graph, directive->names.items[0]) != writer->entry->stage)
                continue;
            int place = names_position(writer->loops, directive->names.items[1]);
            count = place < 0 ? INT_MAX : place >= count ? place + 1 : count;
        }
    }
    return count;
}

/* A stage that is computed in another's loop exists only there, so its readers must follow it in. */
static void follow_placed_stages(Schedule *schedule, StageSchedule *entry)
{
    Stage *stage = entry->stage;
    Exprs loads = expr_find(stage->body, EXPR_LOAD);
    FOR_EACH (load, loads) {
        const Directive *placed = schedule_find(schedule_of(schedule, (*load)->stage), DIRECTIVE_COMPUTE_AT);
        Stage *host = placed ? graph_find(schedule->graph, placed->names.items[0]) : NULL;
        if (!host || entry->place >= schedule_of(schedule, host)->place ||
            graph_is_output(schedule->graph, stage))
            continue;
        Writer writer = writer_start(schedule, entry);
        write_directive(&writer, DIRECTIVE_COMPUTE_AT, host->name, placed->names.items[1], NULL)->place =
            placed->place;
        int named_loops = count_named_loops(schedule, &writer);
        if (named_loops <= stage->rank && !target_is_gpu(schedule->target))
            write_streaming_loops(schedule, &writer, named_loops);
        return;
    }
}

static void write_loops(Schedule *schedule, int place)
{
    StageSchedule *entry = schedule_of(schedule, schedule->graph->stages.items[place]);
    Writer writer = writer_start(schedule, entry);
    int named_loops = count_named_loops(schedule, &writer);
    Contraction contraction;
    Transform transform;
    if (named_loops > entry->stage->rank || (!named_loops && write_as_group(schedule, place)))
        return;
    if (named_loops)
        write_host(schedule, &writer, named_loops, !schedule_host(schedule, entry, NULL));
    else if (target_is_gpu(schedule->target))
        write_gpu_streaming(schedule, &writer, true);
    else if (write_as_bands(schedule, &writer))
        return;
    else if (!entry->is_prepared && find_transform(entry->stage, &transform))
        write_transform_loops(schedule, &writer, &transform);
    else if (find_contraction(schedule, entry->stage, &contraction) && contraction.is_dense)
        write_dense_loops(schedule, &writer, &contraction);
    else
        write_streaming_loops(schedule, &writer, 0);
}

/* On a GPU, a copy's loops are lowering's, and a stage that has copies or a routine is done already. */
static bool needs_loops(const Schedule *schedule, const StageSchedule *entry)
{
    bool is_done =
        target_is_gpu(schedule->target) &&
        (entry->staging || schedule_find(entry, DIRECTIVE_STAGE) || schedule_find(entry, DIRECTIVE_CALL));
    return entry->stage->kind == STAGE_COMPUTED && entry->is_automatic && !is_done &&
           !schedule_find(entry, DIRECTIVE_COMPUTE_AT);
}

/* Whether a given block may draw the stage into another's loops, or place others in its own. */
static bool is_entangled(Schedule *schedule, const Writer *writer)
{
    const Stage *stage = writer->entry->stage;
    FOR_EACH (block, schedule->given) {
        const Stage *guest = graph_find(schedule->graph, block->stage);
        FOR_EACH (directive, block->directives) {
            const Stage *host = directive->kind == DIRECTIVE_COMPUTE_AT
                                    ? graph_find(schedule->graph, directive->names.items[0])
                                    : NULL;
            if (guest && host && guest->id < stage->id && stage->id < host->id)
                return true;
        }
    }
    return count_named_loops(schedule, writer) > 0;
}

void choose_layouts(Schedule *schedule, StageSchedule *entry)
{
    if (!target_is_gpu(schedule->target)) {
        choose_cpu_layouts(schedule, entry);
        return;
    }
    Writer writer = writer_start(schedule, entry);
    if (!is_entangled(schedule, &writer) && !write_gpu_product(schedule, &writer))
        write_gpu_transpose(schedule, &writer);
}

void choose_combining_loops(Schedule *schedule, StageSchedule *entry)
{
    Writer writer = writer_start(schedule, entry);
    if (target_is_gpu(schedule->target))
        write_gpu_streaming(schedule, &writer, false);
}

void choose_loops(Schedule *schedule)
{
    Stages stages = schedule->graph->stages;
    FOR_EACH (stage, stages) {
        StageSchedule *entry = schedule_of(schedule, *stage);
        if (needs_loops(schedule, entry) && !entry->staging)
            follow_placed_stages(schedule, entry);
    }
    for (int i = stages.count - 1; i >= 0; i--)
        if (needs_loops(schedule, schedule_of(schedule, stages.items[i])))
            write_loops(schedule, i);
}
