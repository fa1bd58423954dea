/* A dense contraction's loops. A task takes one panel of columns, which stays in cache, through a block of
 * rows:
 *
 *     parallel batch axes, row blocks and column tiles
 *       row tiles in the block
 *         the sum
 *           unrolled rows, vectorised columns */
#include <math.h>

#include "compiler/schedule/automatic/choice.h"
#include "compiler/schedule/automatic/dot.h"
#include "compiler/schedule/automatic/loops.h"
#include "compiler/schedule/automatic/tile.h"

/* How much of the second-level cache a block of rows may fill. */
#define CACHE_SHARE 0.4

enum { PANEL_PREFETCH_BYTES = 4096, BLOCK_PREFETCH_TURNS = 2 };

typedef struct {
    Names batch, blocks, within_block, sums;
    const char *column_tiles, *rows, *columns;
    const char *sum_blocks; /* steps from one block of the broadcast operand to the next, if it has them */
} DenseLoops;

static const char *loop_of(const Writer *writer, const Expr *var)
{
    int place = 0;
    while (writer->vars.items[place] != var)
        place++;
    return writer->loops.items[place];
}

/* The sum is not unrolled: a full tile leaves no spare register, and the C compiler spills if it can mix
 * turns. */
static void write_sums(Schedule *schedule, Writer *writer, const Contraction *contraction, DenseLoops *loops)
{
    if (write_dot_sums(schedule, writer, contraction, loops->columns, &loops->sums))
        return;
    SumLoops order = contraction_sum_order(schedule, writer->entry->stage, contraction);
    Halves halves = {0};
    FOR_EACH (sum, order) {
        const char *name = loop_of(writer, sum->var);
        if (sum->kind == TERM_QUOTIENT)
            halves = write_split(writer, DIRECTIVE_SPLIT, name, sum->factor, "block", "in");
        LIST_PUSH(writer->arena, loops->sums,
                  sum->kind == TERM_WHOLE      ? name
                  : sum->kind == TERM_QUOTIENT ? halves.outer
                                               : halves.inner);
    }
    loops->sum_blocks = halves.outer;
}

/* How many blocks to cut the rows into: each must fit in cache, and together they must give the threads
 * enough tasks. */
static double count_blocks(const Schedule *schedule, const Stage *stage, const Contraction *contraction,
                           double other_tasks, double batch)
{
    const Target *target = schedule->target;
    double bytes = estimate_count(contraction->other->stage) * dtype_size(contraction->other->type) / batch;
    double for_cache = bytes / (target->l2_bytes * CACHE_SHARE);
    double for_threads = estimate_work(stage) < WORK_FOR_THREADS || target->threads == 1
                             ? 1
                             : TASKS_PER_THREAD * target->threads / other_tasks;
    /* Rows that vary with the request need a loop of blocks, however few they are thought to be. */
    bool may_grow = stage_count(stage, stage->pool)->kind != EXPR_CONSTANT && batch == 1;
    /* If the columns vary too, a request that is worth many threads brings its own tasks. */
    if (stage->shape[contraction->vector_axis]->kind != EXPR_CONSTANT)
        for_threads = 1;
    return ceil(fmax(fmax(for_cache, for_threads), may_grow ? 1.1 : 1));
}

/* Cuts the outermost row loops into about `blocks` blocks, and leaves the rest within each. */
static void write_blocks(Writer *writer, Names row_loops, const double *extents, double blocks,
                         DenseLoops *loops)
{
    for (int i = 0; i < row_loops.count; i++) {
        const char *name = row_loops.items[i];
        if (blocks <= 1) {
            LIST_PUSH(writer->arena, loops->within_block, name);
        } else if (blocks >= extents[i]) {
            LIST_PUSH(writer->arena, loops->blocks, name);
        } else {
            Halves halves =
                write_split(writer, DIRECTIVE_SPLIT, name, (int64_t)ceil(extents[i] / blocks), "block", "in");
            LIST_PUSH(writer->arena, loops->blocks, halves.outer);
            LIST_PUSH(writer->arena, loops->within_block, halves.inner);
        }
        blocks = blocks / extents[i] < 1.5 ? 1 : blocks / extents[i];
    }
}

static void write_rows(Writer *writer, const Tile *tile, double blocks, DenseLoops *loops)
{
    const Stage *stage = writer->entry->stage;
    Names row_loops = {0}, fused = {0}, gathered = {0};
    double extents[MAX_RANK] = {0}, run = 1;
    for (int i = 0; i < tile->row_axis_count; i++) {
        bool is_fused = i >= tile->row_axis_count - tile->fused;
        Names *list = is_fused ? &fused : &row_loops;
        extents[i] = estimate(stage->shape[tile->row_axes[i]]);
        run *= is_fused ? extents[i] : 1;
        LIST_PUSH(writer->arena, *list, writer->loops.items[tile->row_axes[i]]);
    }
    if (!fused.count)
        return;
    if (tile->row_axes[tile->row_axis_count - 1] - tile->row_axes[tile->row_axis_count - fused.count] >=
        fused.count) {
        for (int axis = 0; axis < stage->rank; axis++)
            if (names_position(fused, writer->loops.items[axis]) < 0)
                LIST_PUSH(writer->arena, gathered, writer->loops.items[axis]);
        names_append(writer->arena, &gathered, fused);
        write_reorder(writer, gathered);
    }
    Halves halves =
        write_split(writer, DIRECTIVE_SPLIT, write_fuse(writer, fused, "rows"), tile->rows, "tile", "row");
    extents[row_loops.count] = ceil(run / tile->rows);
    LIST_PUSH(writer->arena, row_loops, halves.outer);
    loops->rows = halves.inner;
    write_blocks(writer, row_loops, extents, blocks, loops);
}

/* Threads take neighbouring tasks, so the loop that leads is the one whose operand they divide between them.
 * If that is the panel, each thread's share of the columns still goes through one block of rows before the
 * next. */
static void write_columns(Schedule *schedule, Writer *writer, const Contraction *contraction, int width,
                          DenseLoops *loops)
{
    double tiles = ceil(estimate(writer->entry->stage->shape[contraction->vector_axis]) / width);
    int threads = schedule->target->threads;
    Halves columns = write_split(writer, DIRECTIVE_SPLIT, writer->loops.items[contraction->vector_axis],
                                 width, "tile", "lane");
    loops->column_tiles = columns.outer;
    loops->columns = columns.inner;
    if (loops->blocks.count && tiles > threads && threads > 1 &&
        choose_whether(schedule, writer->entry->stage, "share_columns",
                       estimate_count(contraction->panel->stage) >
                           estimate_count(contraction->other->stage))) {
        Halves shares = write_split(writer, DIRECTIVE_SPLIT, columns.outer, (int64_t)ceil(tiles / threads),
                                    "share", "in");
        LIST_PUSH(writer->arena, loops->batch, shares.outer);
        loops->column_tiles = shares.inner;
    }
}

static void write_order(Writer *writer, const DenseLoops *loops, bool is_parallel)
{
    Names order = {0};
    names_append(writer->arena, &order, loops->batch);
    names_append(writer->arena, &order, loops->blocks);
    LIST_PUSH(writer->arena, order, loops->column_tiles);
    int task_loops = order.count;
    names_append(writer->arena, &order, loops->within_block);
    names_append(writer->arena, &order, loops->sums);
    if (loops->rows)
        LIST_PUSH(writer->arena, order, loops->rows);
    LIST_PUSH(writer->arena, order, loops->columns);
    write_reorder(writer, order);
    for (int i = 0; i < task_loops && is_parallel; i++) {
        int axis = names_position(writer->loops, order.items[i]);
        if (axis < 0 || writer->vars.items[axis]->range.high > 0)
            write_directive(writer, DIRECTIVE_PARALLEL, order.items[i], NULL);
    }
    if (loops->rows)
        write_directive(writer, DIRECTIVE_UNROLL, loops->rows, NULL);
    if (!schedule_find(writer->entry, DIRECTIVE_TENSORIZE))
        write_directive(writer, DIRECTIVE_VECTORIZE, loops->columns, NULL);
}

/* Packed panels come from afar the first time through. The blocks of the other operand are too far apart for
 * the processor to guess, which matters once it outgrows the cache and there is no window to hide the wait.
 */
static void write_prefetches(Schedule *schedule, Writer *writer, const Contraction *contraction,
                             const DenseLoops *loops, int width)
{
    Stage *panel = contraction->panel->stage, *other = contraction->other->stage;
    const Stage *stage = writer->entry->stage;
    const Target *target = schedule->target;
    if (loops->sums.count &&
        (schedule_of(schedule, panel)->is_prepared || schedule_of(schedule, panel)->is_copy) &&
        choose_whether(schedule, stage, "prefetch_panel",
                       estimate_count(panel) * sizeof(float) > target->l1_bytes))
        write_directive(writer, DIRECTIVE_PREFETCH, panel->name, loops->sums.items[loops->sums.count - 1],
                        NULL)
            ->factor = PANEL_PREFETCH_BYTES / (width * (int)sizeof(float));
    bool has_window =
        estimate_work(stage) > estimate_count(other) * estimate(stage->shape[contraction->vector_axis]) * 1.5;
    if (loops->sum_blocks && !has_window &&
        estimate_count(other) * sizeof(float) > target->l2_bytes * CACHE_SHARE &&
        estimate_count(panel) * sizeof(float) > target->l2_bytes)
        write_directive(writer, DIRECTIVE_PREFETCH, other->name, loops->sum_blocks, NULL)->factor =
            BLOCK_PREFETCH_TURNS;
}

void write_dense_loops(Schedule *schedule, Writer *writer, const Contraction *contraction)
{
    const Stage *stage = writer->entry->stage;
    Tile tile = choose_tile(schedule, stage, contraction);
    int width = tile.vectors * schedule->target->vector_lanes;
    DenseLoops loops = {0};
    double batch = 1;
    for (int axis = 0; axis < stage->rank; axis++) {
        if (axis == contraction->vector_axis ||
            (contraction->is_row[axis] && stage->axes[axis]->range.high > 0))
            continue;
        LIST_PUSH(writer->arena, loops.batch, writer->loops.items[axis]);
        batch *= fmax(estimate(stage->shape[axis]), 1);
    }
    double column_tiles = ceil(estimate(stage->shape[contraction->vector_axis]) / width);
    int64_t blocks =
        (int64_t)fmin(count_blocks(schedule, stage, contraction, batch * column_tiles, batch), MAX_FACTOR);
    write_rows(writer, &tile,
               (double)choose_number(schedule, stage, "row_blocks", blocks, blocks / 8, blocks * 8), &loops);
    write_columns(schedule, writer, contraction, width, &loops);
    write_sums(schedule, writer, contraction, &loops);
    write_order(writer, &loops, estimate_work(stage) >= WORK_FOR_THREADS);
    write_prefetches(schedule, writer, contraction, &loops, width);
}
