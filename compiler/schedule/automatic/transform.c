#include "compiler/schedule/automatic/transform.h"

#include "compiler/graph/walk.h"
#include "compiler/schedule/automatic/loops.h"
#include "compiler/schedule/automatic/tile.h"

enum { LONGEST_PERIOD = 8, FEWEST_LOADS = 4 };

/* Whether the index is a short axis, or the remainder of any axis by a small constant. */
static bool is_phase(const Stage *stage, const Expr *index, int *out_axis, int64_t *out_period)
{
    bool is_remainder = index->kind == EXPR_MOD;
    *out_axis = expr_position(stage->axes, stage->rank, is_remainder ? index->args[0] : index);
    const Expr *period = *out_axis < 0 ? NULL : is_remainder ? index->args[1] : index->extent;
    *out_period = period && period->kind == EXPR_CONSTANT ? period->value.integer : 0;
    return *out_period > 1 && *out_period <= LONGEST_PERIOD;
}

/* The last axis that is one of the load's indices, and is long enough for a vector. */
static int find_channels(const Stage *stage, const Transform *transform)
{
    for (int axis = stage->rank - 1; axis >= 0; axis--)
        if (axis != transform->axis && stage->axes[axis]->range.high >= 3 &&
            expr_position(transform->load->args, transform->load->count, stage->axes[axis]) >= 0)
            return axis;
    return -1;
}

bool find_transform(const Stage *stage, Transform *out_transform)
{
    if (stage->kind != STAGE_COMPUTED || stage->body->has_reduce)
        return false;
    Exprs nodes = expr_nodes(stage->body);
    for (int i = nodes.count - 1; i >= 0; i--) {
        const Expr *choice = nodes.items[i];
        if ((choice->kind != EXPR_SELECT && choice->kind != EXPR_BLEND) || choice->type != DTYPE_F32 ||
            choice->args[0]->kind != EXPR_EQUAL || choice->args[0]->args[1]->kind != EXPR_CONSTANT ||
            !is_phase(stage, choice->args[0]->args[0], &out_transform->axis, &out_transform->period))
            continue;
        Exprs loads = expr_find(choice, EXPR_LOAD);
        if (loads.count < FEWEST_LOADS || expr_loads_of(choice, loads.items[0]->stage).count < loads.count)
            continue;
        out_transform->load = loads.items[0];
        out_transform->vector_axis = find_channels(stage, out_transform);
        return out_transform->vector_axis >= 0;
    }
    return false;
}

void write_transform_layouts(Schedule *schedule, Writer *writer, const Transform *transform)
{
    const Stage *source = transform->load->stage;
    const Expr *channel = writer->vars.items[transform->vector_axis];
    int axis = axis_stepped_by(transform->load, channel);
    if (axis >= 0 && !is_contiguous(schedule, transform->load, channel)) {
        Layout blocked = layout_blocked(source->rank, axis, CHANNEL_BLOCK);
        write_layout(writer, source, &blocked);
    }
}

typedef struct {
    Names outer, inner;
    const char *phase, *lanes;
} TransformLoops;

/* The phase and the channels are innermost. The axis `inner_axis` is next, or its remainder by `period`; and
 * then the last of the others, along which neighbouring tiles share their reads. */
static TransformLoops cut_loops(Writer *writer, const Transform *transform, int inner_axis, int64_t period)
{
    TransformLoops loops = {0};
    Names inside = {0};
    for (int axis = 0; axis < writer->entry->stage->rank; axis++) {
        Halves halves = {writer->loops.items[axis], NULL};
        int64_t factor = axis == transform->axis ? transform->period : axis == inner_axis ? period : 0;
        if (axis == transform->vector_axis || (writer->extents[axis] == 1 && !factor))
            continue;
        if (factor && expr_is(writer->vars.items[axis]->extent, factor))
            halves = (Halves){NULL, halves.outer};
        else if (factor)
            halves = write_split(writer, DIRECTIVE_SPLIT, halves.outer, factor, "tile", "in");
        if (halves.outer)
            LIST_PUSH(writer->arena, loops.outer, halves.outer);
        if (axis == transform->axis)
            loops.phase = halves.inner;
        else if (halves.inner)
            LIST_PUSH(writer->arena, inside, halves.inner);
    }
    loops.inner = inside;
    if (loops.outer.count)
        LIST_PUSH(writer->arena, loops.inner, loops.outer.items[--loops.outer.count]);
    Halves channels = write_split(writer, DIRECTIVE_SPLIT, writer->loops.items[transform->vector_axis],
                                  CHANNEL_BLOCK, "block", "lane");
    LIST_PUSH(writer->arena, loops.outer, channels.outer);
    loops.lanes = channels.inner;
    return loops;
}

static void write_order(Writer *writer, const TransformLoops *loops)
{
    Names order = {0};
    names_append(writer->arena, &order, loops->outer);
    names_append(writer->arena, &order, loops->inner);
    LIST_PUSH(writer->arena, order, loops->phase);
    LIST_PUSH(writer->arena, order, loops->lanes);
    write_reorder(writer, order);
    for (int i = 0; i < loops->outer.count && writer->has_tasks; i++)
        write_directive(writer, DIRECTIVE_PARALLEL, loops->outer.items[i], NULL);
    write_directive(writer, DIRECTIVE_UNROLL, loops->phase, NULL);
    write_directive(writer, DIRECTIVE_VECTORIZE, loops->lanes, NULL);
}

void write_transform_loops(Schedule *schedule, Writer *writer, const Transform *transform)
{
    const Stage *stage = writer->entry->stage;
    StageSchedule *source = schedule_of(schedule, transform->load->stage);
    Transform first;
    int axis = -1;
    int64_t period = 0;
    bool has_guest = is_free_to_place(schedule, source) && source->readers.count == 1 &&
                     find_transform(source->stage, &first) &&
                     is_phase(stage, transform->load->args[first.axis], &axis, &period) &&
                     expr_is(source->stage->shape[first.axis], period) && axis != transform->axis &&
                     axis != transform->vector_axis;
    TransformLoops loops = cut_loops(writer, transform, has_guest ? axis : -1, period);
    write_order(writer, &loops);
    if (!has_guest)
        return;
    const char *site = loops.outer.items[loops.outer.count - 1];
    Writer guest = start_guest(schedule, source, stage, site);
    TransformLoops within = cut_loops(&guest, &first, -1, 0);
    write_order(&guest, &within);

    StageSchedule *padded = schedule_of(schedule, first.load->stage);
    if (is_free_to_place(schedule, padded) && padded->readers.count == 1 &&
        !padded->stage->body->has_reduce && padded->stage->node == source->stage->node) {
        guest = start_guest(schedule, padded, stage, site);
        write_streaming_loops(schedule, &guest, 0);
    }
}
