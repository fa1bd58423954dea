/* Loops for stages that are bound by memory: elementwise work, copies, row reductions, pools and depthwise
 * convolutions. They walk the result in the order that it is stored. */
#include <math.h>

#include "compiler/graph/walk.h"
#include "compiler/schedule/automatic/choice.h"
#include "compiler/schedule/automatic/loops.h"
#include "compiler/schedule/automatic/tile.h"

enum { PARTIAL_VECTORS = 4, LONGEST_UNROLLED_WINDOW = 7, WORK_PER_TASK = 1 << 11 };

typedef struct {
    const char *name;
    double extent;
    int axis;
} Walk;

typedef struct {
    Schedule *schedule;
    Writer *writer;
    const Stage *stage;
    LIST(Walk) outer; /* spatial loops, outermost first */
    Names sums, tile;
    const char *vector;
} Stream;

static Walk walk_of(const Stream *stream, int axis)
{
    return (Walk){stream->writer->loops.items[axis], stream->writer->extents[axis], axis};
}

static void follow_storage(Stream *stream, int shared_axes)
{
    const Layout *layout = &stream->writer->entry->layout;
    Halves halves[MAX_RANK] = {0};
    for (const StorageTerm *term = layout->terms; term < layout->terms + layout->count; term++) {
        Walk walk = walk_of(stream, term->axis);
        if (term->axis < shared_axes || walk.extent == 1)
            continue;
        if (term->kind != TERM_WHOLE) {
            Halves *split = &halves[term->axis];
            *split = split->outer ? *split
                                  : write_split(stream->writer, DIRECTIVE_SPLIT, walk.name, term->factor,
                                                "block", "in");
            walk.name = term->kind == TERM_QUOTIENT ? split->outer : split->inner;
            walk.extent =
                term->kind == TERM_QUOTIENT ? ceil(walk.extent / (double)term->factor) : (double)term->factor;
        }
        LIST_PUSH(stream->writer->arena, stream->outer, walk);
    }
}

/* Whether every tensor that the stage reads lines up with its own, element for element. */
static bool is_flat(const Stream *stream)
{
    const Stage *stage = stream->stage;
    Layout dense = layout_row_major(stage->rank);
    if (stage->body->has_reduce || stream->outer.count < 2 ||
        !layout_equal(&stream->writer->entry->layout, &dense))
        return false;
    const Expr *own = layout_address(&dense, stage->pool, stage->shape, stage->axes);
    Exprs loads = expr_find(stage->body, EXPR_LOAD);
    FOR_EACH (load, loads)
        if ((*load)->has_vars && schedule_address(stream->schedule, *load) != own)
            return false;
    return !expr_find(stage->body, EXPR_SELECT).count;
}

static void fuse_axes(Stream *stream)
{
    Names axes = stream->writer->loops;
    stream->outer.count = 0;
    LIST_PUSH(stream->writer->arena, stream->outer,
              {write_fuse(stream->writer, axes, "element"), estimate_count(stream->stage), -1});
}

/* A variable of the reduction along which all that it reads lies in vectors, as a place among the writer's;
 * or -1. */
static int find_contiguous_sum(const Stream *stream)
{
    const Expr *reduction = stage_reduction(stream->stage);
    if (!reduction)
        return -1;
    Exprs loads = expr_find(reduction, EXPR_LOAD);
    for (int place = stream->writer->vars.count - 1; place >= stream->stage->rank; place--) {
        const Expr *var = stream->writer->vars.items[place];
        bool fits = estimate(var->extent) >= stream->schedule->target->vector_lanes / 2.0 &&
                    expr_uses(reduction->args[0], var);
        FOR_EACH (load, loads)
            fits = fits && (!expr_uses(*load, var) || is_contiguous(stream->schedule, *load, var));
        if (fits)
            return place;
    }
    return -1;
}

/* Several vectors of partial results hide the latency of each step, if the row is long enough to use them. */
static void vectorize_sum(Stream *stream, int place)
{
    const Expr *extent = stream->writer->vars.items[place]->extent;
    int lanes = stream->schedule->target->vector_lanes, vectors = PARTIAL_VECTORS;
    while (vectors > 1 && estimate(extent) < 3 * vectors * lanes)
        vectors /= 2;
    vectors = (int)choose_number(stream->schedule, stream->stage, "partial_vectors", vectors, 1,
                                 2 * (int64_t)vectors);
    Halves halves = write_split(stream->writer, DIRECTIVE_SPLIT_REDUCE, stream->writer->loops.items[place],
                                (int64_t)vectors * lanes, "step", "lane");
    for (int i = stream->stage->rank; i < stream->writer->loops.count; i++)
        if (i != place)
            LIST_PUSH(stream->writer->arena, stream->sums, stream->writer->loops.items[i]);
    LIST_PUSH(stream->writer->arena, stream->sums, halves.outer);
    stream->vector = halves.inner;
}

/* Splits the innermost of the outer loops, and gives the inner half. */
static const char *split_last(Stream *stream, int64_t factor, const char *outer, const char *inner)
{
    Walk *last = &stream->outer.items[stream->outer.count - 1];
    Halves halves = write_split(stream->writer, DIRECTIVE_SPLIT, last->name, factor, outer, inner);
    *last = (Walk){halves.outer, ceil(last->extent / (double)factor), last->axis};
    return halves.inner;
}

/* A reduction across vectors of the result keeps half the registers busy with neighbouring points. */
static void tile_reduction(Stream *stream)
{
    const Target *target = stream->schedule->target;
    Writer *writer = stream->writer;
    int accumulators = target->vector_registers / 2;
    const Layout *layout = &writer->entry->layout;
    Walk last = stream->outer.items[stream->outer.count - 1];
    for (int i = stream->stage->rank; i < writer->loops.count; i++)
        LIST_PUSH(writer->arena, stream->sums, writer->loops.items[i]);
    if (layout->terms[layout->count - 1].kind != TERM_REMAINDER || stream->outer.count < 2) {
        stream->vector = split_last(stream, (int64_t)PARTIAL_VECTORS * target->vector_lanes, "tile", "lane");
        return;
    }
    stream->vector = last.name;
    stream->outer.count--;
    int most = (int)fmax(accumulators / ceil(last.extent / target->vector_lanes), 1);
    Walk row = stream->outer.items[stream->outer.count - 1];
    if (row.axis == last.axis || row.extent < 2)
        return;
    most = (int)choose_number(stream->schedule, stream->stage, "window_rows", most, 2, most);
    LIST_PUSH(writer->arena, stream->tile, split_last(stream, even_rows(row.extent, most), "tile", "row"));
    const Expr *window = writer->vars.items[writer->vars.count - 1];
    if (window->extent->kind == EXPR_CONSTANT && window->range.high < LONGEST_UNROLLED_WINDOW) {
        LIST_PUSH(writer->arena, stream->tile, stream->tile.items[0]);
        stream->tile.items[0] = stream->sums.items[--stream->sums.count];
    }
}

/* Near the line, it depends on which cache the operands were left in. */
static bool is_worth_threads(const Stream *stream, double work)
{
    enum { NEAR = 8 };
    bool usual = work >= WORK_FOR_THREADS,
         is_near = work * NEAR >= WORK_FOR_THREADS && work <= NEAR * WORK_FOR_THREADS;
    return is_near ? choose_whether(stream->schedule, stream->stage, "threads", usual) : usual;
}

/* Returns how many of the outer loops to run in parallel. A loop whose turns are slight is first split into
 * tasks. */
static int choose_tasks(Stream *stream)
{
    double work = estimate_work(stream->stage), tasks = 1, threads = stream->schedule->target->threads;
    bool is_fixed = stage_count(stream->stage, stream->stage->pool)->kind == EXPR_CONSTANT;
    if (threads == 1 || (is_fixed && !is_worth_threads(stream, work)))
        return 0;
    for (int i = 0; i < stream->outer.count; i++) {
        Walk walk = stream->outer.items[i];
        double turn = work / (tasks * walk.extent);
        bool is_vector = !stream->vector && i == stream->outer.count - 1;
        if (is_vector || turn < WORK_PER_TASK / 4.0) {
            if (tasks >= 4 * threads)
                return i;
            int64_t turns =
                is_vector ? WORK_PER_TASK : (int64_t)exp2(ceil(log2(WORK_PER_TASK / 4.0 / fmax(turn, 1))));
            Halves halves = write_split(stream->writer, DIRECTIVE_SPLIT, walk.name, turns, "task", "in");
            LIST_PUSH(stream->writer->arena, stream->outer, walk);
            for (int later = stream->outer.count - 1; later > i; later--)
                stream->outer.items[later] = stream->outer.items[later - 1];
            stream->outer.items[i].name = halves.outer;
            stream->outer.items[i + 1].name = halves.inner;
            return i + 1;
        }
        tasks *= walk.extent;
        if (tasks >= TASKS_PER_THREAD * threads && (is_fixed || i > 0))
            return i + 1;
    }
    return stream->outer.count;
}

static void write_order(Stream *stream, int task_loops)
{
    Writer *writer = stream->writer;
    Names order = {0};
    FOR_EACH (walk, stream->outer)
        LIST_PUSH(writer->arena, order, walk->name);
    names_append(writer->arena, &order, stream->sums);
    names_append(writer->arena, &order, stream->tile);
    if (stream->vector)
        LIST_PUSH(writer->arena, order, stream->vector);
    write_reorder(writer, order);
    for (int i = 0; i < task_loops; i++)
        write_directive(writer, DIRECTIVE_PARALLEL, order.items[i], NULL);
    FOR_EACH (name, stream->tile)
        write_directive(writer, DIRECTIVE_UNROLL, *name, NULL);
    if (stream->vector || stream->outer.count)
        write_directive(writer, DIRECTIVE_VECTORIZE, order.items[order.count - 1], NULL);
}

void write_streaming_loops(Schedule *schedule, Writer *writer, int shared_axes)
{
    Stream stream = {.schedule = schedule, .writer = writer, .stage = writer->entry->stage};
    bool has_own_tasks = writer->has_tasks && !shared_axes && !schedule_host(schedule, writer->entry, NULL);
    follow_storage(&stream, shared_axes);
    int sum = find_contiguous_sum(&stream);
    if (has_own_tasks && is_flat(&stream))
        fuse_axes(&stream);
    else if (sum >= 0)
        vectorize_sum(&stream, sum);
    else if (stream.stage->body->has_reduce && stream.outer.count)
        tile_reduction(&stream);
    write_order(&stream, has_own_tasks ? choose_tasks(&stream) : 0);
}
