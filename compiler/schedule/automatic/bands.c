#include "compiler/schedule/automatic/bands.h"

#include <math.h>

#include "compiler/graph/indices/bounds.h"
#include "compiler/graph/indices/index.h"
#include "compiler/graph/walk.h"
#include "compiler/schedule/automatic/choice.h"
#include "compiler/schedule/automatic/loops.h"
#include "compiler/schedule/automatic/tile.h"
#include "compiler/schedule/automatic/transform.h"

#define CACHE_SHARE 0.6
#define FAR_BYTES_PER_CYCLE 12.0 /* from beyond a core's own caches */
#define MOST_REPEATED 1.6

enum { MOST_MEMBERS = 10, ROWS_FOR_FULL_SPEED = 6, WHOLE_TILES = 12 };

typedef struct {
    Stage *stage;
    bool is_dense, is_transform;
    Contraction contraction;
    Transform transform;
    double extents[MAX_RANK]; /* of what one band needs */
} Member;

typedef struct {
    Member members[MOST_MEMBERS]; /* the root, and then each after its readers */
    int count;
    int axis; /* of the root. A band is one point of each axis before it, and all of each after */
    int64_t rows;
    double bands; /* counting a short last one by its fraction */
} Band;

static Member member_for(Schedule *schedule, Stage *stage)
{
    Member member = {.stage = stage};
    member.is_dense = find_contraction(schedule, stage, &member.contraction) && member.contraction.is_dense;
    member.is_transform = find_transform(stage, &member.transform);
    return member;
}

static const Member *find_member(const Band *band, const Stage *stage)
{
    for (int i = 0; i < band->count; i++)
        if (band->members[i].stage == stage)
            return &band->members[i];
    return NULL;
}

static double band_count(const Member *member)
{
    double count = 1;
    for (int axis = 0; axis < member->stage->rank; axis++)
        count *= member->extents[axis];
    return count;
}

/* How many times over the bands compute each element. */
static double repetition(const Band *band, const Member *member)
{
    return band_count(member) * band->bands / estimate_count(member->stage);
}

/* The values that an index takes in one band of its reader, or infinity if they are scattered. */
static double index_extent(const Member *reader, const Expr *index)
{
    const Stage *stage = reader->stage;
    bool is_cut = false;
    for (int axis = 0; axis < stage->rank; axis++) {
        const Expr *var = stage->axes[axis];
        int64_t extent = (int64_t)reader->extents[axis], step = 0;
        if (!expr_uses(index, var) || reader->extents[axis] == estimate(var->extent))
            continue;
        bool is_aligned = (index->kind == EXPR_DIV || index->kind == EXPR_MOD) && index->args[0] == var &&
                          index->args[1]->kind == EXPR_CONSTANT && index->args[1]->value.integer > 0 &&
                          extent % index->args[1]->value.integer == 0;
        if (!is_aligned && !index_step(index, var, &step))
            return INFINITY;
        index = expr_replace(index, var, expr_var("", expr_index(var->pool, extent)));
        is_cut = true;
    }
    const Expr *least = is_cut ? bounds_least(index) : NULL,
               *greatest = least ? bounds_greatest(index) : NULL;
    return greatest ? estimate(expr_add_by(expr_sub(greatest, least), 1)) : INFINITY;
}

static bool join(Schedule *schedule, Band *band, const Member *joining)
{
    Member member = *joining;
    const StageSchedule *entry = schedule_of(schedule, member.stage);
    if (band->count == MOST_MEMBERS || find_member(band, member.stage) || !is_free_to_place(schedule, entry))
        return false;
    FOR_EACH (stage, entry->readers) {
        const Member *reader = find_member(band, *stage);
        if (!reader || (schedule->op_by_op && (*stage)->node != member.stage->node))
            return false;
        Exprs loads = expr_loads_of((*stage)->body, member.stage);
        FOR_EACH (load, loads)
            for (int axis = 0; axis < member.stage->rank; axis++)
                member.extents[axis] =
                    fmin(fmax(member.extents[axis], index_extent(reader, (*load)->args[axis])),
                         estimate(member.stage->shape[axis]));
    }
    if (!(repetition(band, &member) <= MOST_REPEATED))
        return false;
    band->members[band->count++] = member;
    return true;
}

/* A band reaches back from its root to one product, and to the transforms that feed that. */
static void gather(Schedule *schedule, Band *band)
{
    for (int i = 0; i < band->count; i++) {
        const Member *reader = &band->members[i];
        Exprs loads = reader->is_dense       ? (Exprs){(const Expr **)&reader->contraction.other, 1, 0}
                      : reader->is_transform ? (Exprs){(const Expr **)&reader->transform.load, 1, 0}
                                             : expr_find(reader->stage->body, EXPR_LOAD);
        bool is_past_product = false;
        for (int earlier = 1; earlier <= i; earlier++)
            is_past_product |= band->members[earlier].is_dense;
        FOR_EACH (load, loads) {
            if ((*load)->stage->kind != STAGE_COMPUTED)
                continue;
            Member member = member_for(schedule, (*load)->stage);
            if (is_past_product       ? member.is_transform && member.stage->node == reader->stage->node
                : member.is_transform ? reader->is_transform
                                      : !(reader->is_dense && member.is_dense))
                join(schedule, band, &member);
        }
    }
}

static int vector_axis_of(const Member *member)
{
    return member->is_dense ? member->contraction.vector_axis : member->transform.vector_axis;
}

static Band cut_band(Schedule *schedule, const Member *root, int axis, int64_t rows)
{
    Band band = {.count = 1, .axis = axis, .rows = rows};
    band.members[0] = *root;
    for (int i = 0; i < root->stage->rank; i++)
        band.members[0].extents[i] = i == axis ? (double)rows
                                     : i < axis && i != vector_axis_of(root)
                                         ? 1
                                         : estimate(root->stage->shape[i]);
    band.bands = estimate_count(root->stage) / band_count(&band.members[0]);
    gather(schedule, &band);
    return band;
}

/* A product's tiles run along its last row axis. */
static double tile_run(const Member *member)
{
    for (int axis = member->stage->rank - 1; axis >= 0; axis--)
        if (member->contraction.is_row[axis] && member->stage->axes[axis]->range.high > 0)
            return member->extents[axis];
    return 1;
}

/* How much of a product's panel one band reads. A band of one head of attention reads only that head's. */
static double panel_bytes(const Member *member)
{
    double bytes = estimate_count(member->contraction.panel->stage) * sizeof(float);
    for (int axis = 0; axis < member->stage->rank; axis++)
        if (!member->contraction.is_row[axis])
            bytes *= member->extents[axis] / fmax(estimate(member->stage->shape[axis]), 1);
    return bytes;
}

/* The cycles that bands lose against whole stages, summed over all threads. */
static double estimate_loss(const Target *target, const Band *band)
{
    double whole = 0, banded = 0, passed = 0, held = 0, weights = 0, cache = target->l2_bytes * CACHE_SHARE;
    bool has_producer = false;
    for (const Member *member = band->members; member < band->members + band->count; member++) {
        double cycles = estimate_work(member->stage) / target->vector_lanes / (member->is_dense ? 2 : 1);
        whole += cycles;
        banded += cycles * repetition(band, member) *
                  (member->is_dense ? fmax(ROWS_FOR_FULL_SPEED / tile_run(member), 1) : 1);
        if (member->is_dense)
            weights += panel_bytes(member);
        if (member == band->members)
            continue;
        has_producer |= member->is_dense;
        /* The first transform of a pair is within the second's loops in any case. */
        if (member->is_transform && member[-1].is_transform)
            continue;
        passed += estimate_count(member->stage) * dtype_size(member->stage->type);
        held += band_count(member) * dtype_size(member->stage->type);
    }
    if (!has_producer || held > cache)
        return INFINITY;
    double rows = estimate(band->members[0].stage->shape[band->axis]);
    double tasks = band->bands * (double)band->rows / rows * ceil(rows / (double)band->rows);
    banded *= fmax((tasks + 0.5 * (target->threads - 1)) / tasks, target->threads / tasks);
    bool is_far = passed > cache * target->threads;
    double rereading = weights + held > target->l2_bytes ? weights * fmax(tasks - 1, 0) : 0;
    return banded - whole + (rereading - passed * (is_far ? 2 : 0.5)) / FAR_BYTES_PER_CYCLE;
}

static void write_member(Schedule *schedule, Writer *writer, const Member *member)
{
    writer->has_tasks = false;
    memcpy(writer->extents, member->extents, sizeof writer->extents);
    if (member->is_transform)
        write_transform_loops(schedule, writer, &member->transform);
    else if (member->is_dense)
        write_dense_loops(schedule, writer, &member->contraction);
    else
        write_streaming_loops(schedule, writer, 0);
}

/* Puts the loops that have one turn in a band, and then `last`, outside the others. Gives those loops. */
static Names write_outer_loops(Writer *writer, const Member *member, const char *last)
{
    Names order = {0}, inner = {0};
    for (int axis = 0; axis < member->stage->rank; axis++) {
        Names *list = member->extents[axis] == 1 ? &order : &inner;
        LIST_PUSH(writer->arena, *list, writer->loops.items[axis]);
    }
    if (last)
        LIST_PUSH(writer->arena, order, last);
    Names outer = order;
    names_append(writer->arena, &order, inner);
    write_reorder(writer, order);
    return outer;
}

static void write_band(Schedule *schedule, Writer *writer, const Band *band)
{
    Halves halves = {0};
    if (band->rows > 1) {
        halves =
            write_split(writer, DIRECTIVE_SPLIT, writer->loops.items[band->axis], band->rows, "band", "row");
        writer->loops.items[band->axis] = halves.inner;
    }
    Names tasks = write_outer_loops(writer, band->members, halves.outer);
    const char *site = NULL;
    FOR_EACH (loop, tasks) {
        write_directive(writer, DIRECTIVE_PARALLEL, *loop, NULL);
        site = *loop;
    }
    write_member(schedule, writer, band->members);
    for (const Member *member = band->members + 1; member < band->members + band->count; member++) {
        StageSchedule *entry = schedule_of(schedule, member->stage);
        if (!is_free_to_place(schedule, entry))
            continue;
        Writer guest = start_guest(schedule, entry, writer->entry->stage, site);
        write_outer_loops(&guest, member, NULL);
        write_member(schedule, &guest, member);
    }
}

bool write_as_bands(Schedule *schedule, Writer *writer)
{
    static const int64_t heights[] = {1, 2, 4, 7, 8, 12, 14, 16, 24, 28, 48, 72};
    Stage *stage = writer->entry->stage;
    Member root = member_for(schedule, stage);
    if ((!root.is_dense && !root.is_transform) || writer->entry->is_prepared ||
        estimate_work(stage) < WORK_FOR_THREADS ||
        !is_free_to_place(
            schedule,
            schedule_of(schedule, (root.is_dense ? root.contraction.other : root.transform.load)->stage)))
        return false;
    Choice choice = choice_start(schedule, stage, "bands");
    choice_offer(&choice, 0, "no");
    Band best = {0};
    int last = stage->rank - 1 - (vector_axis_of(&root) == stage->rank - 1);
    for (int axis = 0; axis <= last; axis++) {
        for (int i = 0; i < COUNT_OF(heights) && axis != vector_axis_of(&root); i++) {
            if ((double)heights[i] >= writer->extents[axis] || (axis == last && heights[i] % WHOLE_TILES))
                continue;
            Band band = cut_band(schedule, &root, axis, heights[i]);
            if (choice_offer(&choice, estimate_loss(schedule->target, &band), "%d/%d", axis, (int)heights[i]))
                best = band;
        }
    }
    if (best.count)
        write_band(schedule, writer, &best);
    return best.count;
}
