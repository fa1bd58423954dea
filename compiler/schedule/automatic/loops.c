/* Chooses each stage's rule, and groups the stages that share their leading axes, as those of a softmax or a
 * normalisation do, so that they are computed a row at a time while the row is in cache. */
#include "compiler/schedule/automatic/loops.h"

#include <limits.h>

#include "compiler/graph/walk.h"
#include "compiler/schedule/automatic/automatic.h"

typedef struct {
    Stages members; /* the root first */
    bool has_reduction;
} Group;

static bool is_member(const Group *group, const Stage *stage)
{
    FOR_EACH (member, group->members)
        if (*member == stage)
            return true;
    return false;
}

static bool can_be_grouped(Schedule *schedule, Stage *stage, int shared_axes)
{
    const StageSchedule *entry = schedule_of(schedule, stage);
    Layout dense = layout_row_major(stage->rank);
    Contraction contraction;
    return stage->kind == STAGE_COMPUTED && entry->is_automatic && !entry->is_copy && !entry->is_prepared &&
           stage->rank >= shared_axes && layout_equal(&entry->layout, &dense) &&
           !schedule_host(schedule, entry, NULL) && !find_contraction(schedule, stage, &contraction);
}

/* Whether only the group reads the stage, and each row of it only for the same row. */
static bool is_read_by_rows(Schedule *schedule, const Group *group, Stage *stage, int shared_axes)
{
    const StageSchedule *entry = schedule_of(schedule, stage);
    FOR_EACH (reader, entry->readers) {
        if (!is_member(group, *reader) || (schedule->op_by_op && (*reader)->node != stage->node))
            return false;
        Exprs loads = expr_loads_of((*reader)->body, stage);
        FOR_EACH (load, loads)
            for (int axis = 0; axis < shared_axes; axis++)
                if (stage->shape[axis] != (*reader)->shape[axis] ||
                    (*load)->args[axis] != expr_add_by((*reader)->axes[axis], 0))
                    return false;
    }
    return entry->readers.count > 0 && !graph_why_whole(schedule->graph, stage);
}

static Group find_group(Schedule *schedule, int root_place, int shared_axes)
{
    Stages stages = schedule->graph->stages;
    Group group = {0};
    LIST_PUSH(schedule->graph->arena, group.members, stages.items[root_place]);
    for (int i = root_place - 1; i >= 0; i--) {
        Stage *stage = stages.items[i];
        if (stage->rank < shared_axes || !is_read_by_rows(schedule, &group, stage, shared_axes) ||
            !can_be_grouped(schedule, stage, shared_axes))
            continue;
        LIST_PUSH(schedule->graph->arena, group.members, stage);
        group.has_reduction |= stage->body->has_reduce;
    }
    return group;
}

static void write_host(Schedule *schedule, Writer *writer, int shared_axes, bool is_parallel)
{
    for (int axis = 0; axis < shared_axes && is_parallel; axis++)
        if (writer->vars.items[axis]->range.high > 0)
            write_directive(writer, DIRECTIVE_PARALLEL, writer->loops.items[axis], NULL);
    write_streaming_loops(schedule, writer, shared_axes);
}

static void write_group(Schedule *schedule, const Group *group, int shared_axes)
{
    Stage *root = group->members.items[0];
    Writer writer = writer_start(schedule, schedule_of(schedule, root));
    double work = 0;
    FOR_EACH (member, group->members)
        work += estimate_work(*member);
    write_host(schedule, &writer, shared_axes, work >= WORK_FOR_THREADS);
    for (int i = 1; i < group->members.count; i++) {
        Writer guest = writer_start(schedule, schedule_of(schedule, group->members.items[i]));
        write_directive(&guest, DIRECTIVE_COMPUTE_AT, root->name, writer.loops.items[shared_axes - 1], NULL);
        write_streaming_loops(schedule, &guest, shared_axes);
    }
}

static bool write_as_group(Schedule *schedule, int root_place)
{
    Stage *root = schedule->graph->stages.items[root_place];
    for (int shared_axes = root->rank; shared_axes > 0; shared_axes--) {
        /* One short row is not worth several launches, and one long one needs the threads. */
        bool has_rows = shared_axes >= root->rank - 1 && estimate_count(root) < WORK_FOR_THREADS;
        for (int axis = 0; axis < shared_axes; axis++)
            has_rows |= root->axes[axis]->range.high > 0;
        if (!has_rows || !can_be_grouped(schedule, root, shared_axes) ||
            (shared_axes == root->rank && !root->body->has_reduce))
            continue;
        Group group = find_group(schedule, root_place, shared_axes);
        if (group.has_reduction) {
            write_group(schedule, &group, shared_axes);
            return true;
        }
    }
    return false;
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

static bool comes_before(const Graph *graph, const Stage *first, const Stage *second)
{
    FOR_EACH (stage, graph->stages)
        if (*stage == first || *stage == second)
            return *stage != second;
    return false;
}

/* A stage that is computed in another's loop exists only there, so its readers must follow it in. */
static void follow_placed_stages(Schedule *schedule, StageSchedule *entry)
{
    Stage *stage = entry->stage;
    Exprs loads = expr_find(stage->body, EXPR_LOAD);
    FOR_EACH (load, loads) {
        const Directive *placed = schedule_find(schedule_of(schedule, (*load)->stage), DIRECTIVE_COMPUTE_AT);
        const Stage *host = placed ? graph_find(schedule->graph, placed->names.items[0]) : NULL;
        if (!host || !comes_before(schedule->graph, stage, host) || graph_is_output(schedule->graph, stage))
            continue;
        Writer writer = writer_start(schedule, entry);
        write_directive(&writer, DIRECTIVE_COMPUTE_AT, host->name, placed->names.items[1], NULL)->place =
            placed->place;
        int named_loops = count_named_loops(schedule, &writer);
        if (named_loops <= stage->rank)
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
    if (named_loops > entry->stage->rank || (!named_loops && write_as_group(schedule, place)))
        return;
    if (named_loops)
        write_host(schedule, &writer, named_loops, !schedule_host(schedule, entry, NULL));
    else if (find_contraction(schedule, entry->stage, &contraction) && contraction.is_dense)
        write_dense_loops(schedule, &writer, &contraction);
    else
        write_streaming_loops(schedule, &writer, 0);
}

static bool needs_loops(const StageSchedule *entry)
{
    return entry->stage->kind == STAGE_COMPUTED && entry->is_automatic &&
           !schedule_find(entry, DIRECTIVE_COMPUTE_AT);
}

void choose_loops(Schedule *schedule)
{
    Stages stages = schedule->graph->stages;
    FOR_EACH (stage, stages) {
        StageSchedule *entry = schedule_of(schedule, *stage);
        if (needs_loops(entry) && !entry->staging)
            follow_placed_stages(schedule, entry);
    }
    for (int i = stages.count - 1; i >= 0; i--)
        if (needs_loops(schedule_of(schedule, stages.items[i])))
            write_loops(schedule, i);
}
