#include "compiler/schedule/automatic/groups.h"

#include "compiler/graph/walk.h"
#include "compiler/schedule/automatic/gpu.h"
#include "compiler/schedule/automatic/loops.h"
#include "compiler/schedule/automatic/transform.h"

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
    Transform transform;
    return stage->kind == STAGE_COMPUTED && entry->is_automatic && !entry->is_copy && !entry->is_prepared &&
           stage->rank >= shared_axes && layout_equal(&entry->layout, &dense) &&
           !schedule_host(schedule, entry, NULL) &&
           (target_is_gpu(schedule->target)
                ? !schedule_find(entry, DIRECTIVE_BIND) && !schedule_find(entry, DIRECTIVE_CALL)
                : !find_contraction(schedule, stage, &contraction) && !find_transform(stage, &transform));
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

static const Expr *count_turns(Exprs vars, int first)
{
    const Expr *turns = expr_index(vars.items[0]->pool, 1);
    for (int i = first; i < vars.count; i++)
        turns = size_multiply(turns, vars.items[i]->extent);
    return turns;
}

/* A block keeps a guest's row in shared memory, beside room to combine its threads' sums. Only a sum that its
 * threads can share is worth a block. Takes what the stage needs from `*room`. */
static bool fits_block(const Target *target, const Stage *stage, int shared_axes, int64_t *room)
{
    enum { SHORT_SUM = 8 };
    const Expr *elements = count_turns((Exprs){(const Expr **)stage->axes, stage->rank, 0}, shared_axes);
    if (elements->kind != EXPR_CONSTANT || elements->value.integer > *room ||
        (stage->body->has_reduce &&
         (!expr_is(elements, 1) || estimate_work(stage) <= SHORT_SUM * estimate_count(stage))))
        return false;
    int64_t bytes = (elements->value.integer + 4) * dtype_size(stage->type) +
                    (stage->body->has_reduce ? 8 * gpu_block_threads(target) : 0);
    if (bytes > *room)
        return false;
    *room -= bytes;
    return true;
}

/* The place of the last stage before `end` that a member reads, or -1. */
static int next_candidate(Schedule *schedule, Exprs loads, int end)
{
    int last = -1;
    FOR_EACH (load, loads) {
        int place = schedule_of(schedule, (*load)->stage)->place;
        last = place < end && place > last ? place : last;
    }
    return last;
}

static void add_member(Arena *arena, Group *group, Exprs *loads, Stage *stage)
{
    LIST_PUSH(arena, group->members, stage);
    Exprs own = expr_find(stage->body, EXPR_LOAD);
    FOR_EACH (load, own)
        if ((*load)->stage->kind == STAGE_COMPUTED)
            LIST_PUSH(arena, *loads, *load);
}

static Group find_group(Schedule *schedule, int root_place, int shared_axes)
{
    enum { MOST_MEMBERS = 32 }; /* a longer run of rows makes a kernel that is slow to compile */
    Stages stages = schedule->graph->stages;
    Group group = {0};
    Exprs loads = {0};
    int64_t room = schedule->target->gpu.shared_bytes / 2;
    add_member(schedule->graph->arena, &group, &loads, stages.items[root_place]);
    for (int i = root_place;
         group.members.count < MOST_MEMBERS && (i = next_candidate(schedule, loads, i)) >= 0;) {
        Stage *stage = stages.items[i];
        if (stage->rank < shared_axes || !is_read_by_rows(schedule, &group, stage, shared_axes) ||
            !can_be_grouped(schedule, stage, shared_axes) ||
            (target_is_gpu(schedule->target) && !fits_block(schedule->target, stage, shared_axes, &room)))
            continue;
        add_member(schedule->graph->arena, &group, &loads, stage);
        group.has_reduction |= stage->body->has_reduce;
    }
    return group;
}

const Expr *group_row_length(const Group *group, int shared_axes)
{
    const Expr *longest = NULL;
    FOR_EACH (member, group->members) {
        const Expr *turns = count_turns(schedule_loop_vars(*member), shared_axes);
        longest = !longest || estimate(turns) > estimate(longest) ? turns : longest;
    }
    return longest;
}

/* One short row is not worth several launches, and a few long ones need more of the device than rows give. */
static bool has_rows(Schedule *schedule, const Stage *root, int shared_axes, const Group *group)
{
    enum { VERY_LONG_ROW = 1 << 16 };
    Graph *graph = schedule->graph;
    const Expr *rows = count_turns((Exprs){(const Expr **)root->axes, shared_axes, 0}, 0);
    if (target_is_gpu(schedule->target) &&
        has_many_short_rows(graph, rows, group_row_length(group, shared_axes)))
        return false;
    if (target_is_gpu(schedule->target))
        return graph_decide(graph, expr_less(group_row_length(group, shared_axes),
                                             expr_index(graph->pool, VERY_LONG_ROW))) ||
               graph_decide(graph,
                            expr_less_equal(expr_index(graph->pool, schedule->target->gpu.units), rows));
    return rows->range.high > 1 || (shared_axes >= root->rank - 1 && estimate_count(root) < WORK_FOR_THREADS);
}

int find_row_group(Schedule *schedule, int root_place, Group *out_group)
{
    Stage *root = schedule->graph->stages.items[root_place];
    for (int shared_axes = root->rank; shared_axes > 0; shared_axes--) {
        if (!can_be_grouped(schedule, root, shared_axes) ||
            (shared_axes == root->rank && !root->body->has_reduce))
            continue;
        *out_group = find_group(schedule, root_place, shared_axes);
        if (out_group->has_reduction && has_rows(schedule, root, shared_axes, out_group))
            return shared_axes;
    }
    return 0;
}
