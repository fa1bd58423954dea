/* A dense contraction's loops. A task takes one panel of columns, which stays in cache, through a block of
 * rows:
 *
 *     parallel batch axes, row blocks and column tiles
 *       blocks of the sum, if the panel is deep
 *         row tiles in the block
 *           the sum
 *             unrolled rows, vectorised columns */
#include <math.h>

#include "compiler/graph/walk.h"
#include "compiler/schedule/automatic/choice.h"
#include "compiler/schedule/automatic/dot.h"
#include "compiler/schedule/automatic/loops.h"
#include "compiler/schedule/automatic/tile.h"

/* How much of the second-level cache a block of rows may fill. */
#define CACHE_SHARE 0.4

enum { PANEL_PREFETCH_BYTES = 4096, BLOCK_PREFETCH_TURNS = 2 };

/* With this many rows to use it on, the next panel has time to arrive from memory. */
enum { ROWS_TO_HIDE_MEMORY = 48 };

typedef struct {
    Names batch, blocks, panels, within_block, sums;
    const char *column_tiles, *rows, *columns;
    const char *sum_blocks; /* steps from one block of the broadcast operand to the next, if it has them */
    const char *depth_blocks, *next_panel;
    double first_sum_turns, terms_per_step, block_rows;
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
    DotSums dot = {.terms = 1};
    bool is_dot = write_dot_sums(schedule, writer, contraction, loops->columns, &dot);
    loops->sums = dot.loops;
    loops->first_sum_turns = dot.first_turns;
    loops->terms_per_step = dot.terms;
    if (is_dot)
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
    if (order.count)
        loops->first_sum_turns =
            ceil(estimate(order.items[0].var->extent) /
                 (order.items[0].kind == TERM_QUOTIENT ? (double)order.items[0].factor : 1));
}

/* A deep panel goes through all the rows a block at a time. Few rows use each weight too little to pay for
 * its trip from the second-level cache, so their blocks are cut to fit the first. */
static void write_depth_blocks(Schedule *schedule, Writer *writer, const Tile *tile, DenseLoops *loops)
{
    enum { FEWEST_STEPS = 96, STEPS_FOR_MANY_ROWS = 384, MOST_PARTIAL_BYTES = 1 << 17 };
    const Stage *stage = writer->entry->stage;
    const Target *target = schedule->target;
    double step_bytes = (double)tile->vectors * target->vector_lanes * sizeof(float);
    double depth = estimate_work(stage) / fmax(estimate_count(stage), 1) / loops->terms_per_step;
    if (!writer->has_tasks || loops->block_rows <= tile->rows || depth < 2 * STEPS_FOR_MANY_ROWS ||
        loops->block_rows * step_bytes > MOST_PARTIAL_BYTES)
        return;
    double steps = loops->block_rows < ROWS_TO_HIDE_MEMORY * 1.25
                       ? fmax(target->l1_bytes * 0.55 / step_bytes, FEWEST_STEPS)
                       : STEPS_FOR_MANY_ROWS;
    int64_t blocks =
        depth * step_bytes > target->l2_bytes / 6.0 ? (int64_t)fmin(ceil(depth / steps), MAX_FACTOR) : 1;
    blocks = choose_number(schedule, stage, "depth_blocks", blocks, 1, (int64_t)depth / FEWEST_STEPS);
    if (blocks == 1)
        return;
    int64_t turns = (int64_t)ceil(loops->first_sum_turns / (double)blocks);
    while (fmod(loops->first_sum_turns, (double)turns) != 0 &&
           turns < 1.5 * loops->first_sum_turns / (double)blocks)
        turns++;
    Halves halves = write_split(writer, DIRECTIVE_SPLIT, loops->sums.items[0], turns, "part", "step");
    loops->depth_blocks = halves.outer;
    loops->sum_blocks = loops->sum_blocks == loops->sums.items[0] ? NULL : loops->sum_blocks;
    loops->sums.items[0] = halves.inner;
}

static double count_rows(const Stage *stage, const Contraction *contraction)
{
    double rows = 1;
    for (int axis = 0; axis < stage->rank; axis++)
        rows *= contraction->is_row[axis] ? estimate(stage->shape[axis]) : 1;
    return rows;
}

/* How many blocks to cut the rows into. Each must fit in cache, and together they must give the threads
 * enough tasks. A thread that keeps the same rows from layer to layer finds them in its own cache, but each
 * block reads all the panels again. */
static double count_blocks(const Schedule *schedule, const Stage *stage, const Contraction *contraction,
                           double other_tasks, double batch)
{
    enum { FEWEST_TASKS_PER_THREAD = 3 };
    const Target *target = schedule->target;
    double room = target->l2_bytes * CACHE_SHARE, threads = target->threads,
           rows = count_rows(stage, contraction);
    double blocks =
        estimate_count(contraction->other->stage) * dtype_size(contraction->other->type) / batch / room;
    /* If the columns vary, a request that is worth many threads brings its own tasks. */
    if (estimate_work(stage) >= WORK_FOR_THREADS && threads > 1 &&
        stage->shape[contraction->vector_axis]->kind == EXPR_CONSTANT) {
        bool panels_stay = estimate_count(contraction->panel->stage) * sizeof(float) / batch < room;
        double wanted = TASKS_PER_THREAD * threads / other_tasks;
        blocks = fmax(blocks, panels_stay ? wanted : fmin(wanted, floor(rows / (2 * ROWS_TO_HIDE_MEMORY))));
        blocks = fmax(blocks, FEWEST_TASKS_PER_THREAD * threads / other_tasks);
        if (batch == 1 && rows >= ROWS_TO_HIDE_MEMORY * threads)
            blocks = ceil(blocks / threads) * threads;
    }
    /* Rows that vary with the request need a loop of blocks, however few they are thought to be. */
    bool may_grow = stage_count(stage, stage->pool)->kind != EXPR_CONSTANT && batch == 1;
    return ceil(fmax(blocks, may_grow ? 1.1 : 1));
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
        extents[i] = writer->extents[tile->row_axes[i]];
        if (extents[i] == 1 && !is_fused)
            continue;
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
                       count_rows(writer->entry->stage, contraction) < ROWS_TO_HIDE_MEMORY * threads &&
                           estimate_count(contraction->panel->stage) >
                               estimate_count(contraction->other->stage))) {
        Halves shares = write_split(writer, DIRECTIVE_SPLIT, columns.outer, (int64_t)ceil(tiles / threads),
                                    "share", "in");
        LIST_PUSH(writer->arena, loops->batch, shares.outer);
        loops->column_tiles = shares.inner;
    }
    if (tiles > 1 || !loops->next_panel)
        loops->next_panel = loops->column_tiles;
}

static void write_order(Writer *writer, const DenseLoops *loops, bool is_parallel)
{
    Names order = {0};
    names_append(writer->arena, &order, loops->batch);
    names_append(writer->arena, &order, loops->blocks);
    names_append(writer->arena, &order, loops->panels);
    LIST_PUSH(writer->arena, order, loops->column_tiles);
    int task_loops = order.count;
    if (loops->depth_blocks)
        LIST_PUSH(writer->arena, order, loops->depth_blocks);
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

/* Packed panels come from afar the first time through, so each is fetched while the one before is used. The
 * blocks of the other operand are too far apart for the processor to guess, which matters once it outgrows
 * the cache and there is no window to hide the wait. */
static void write_prefetches(Schedule *schedule, Writer *writer, const Contraction *contraction,
                             const DenseLoops *loops, int width)
{
    Stage *panel = contraction->panel->stage, *other = contraction->other->stage;
    const Stage *stage = writer->entry->stage;
    const Target *target = schedule->target;
    const StageSchedule *packed = schedule_of(schedule, panel);
    if (loops->sums.count && writer->has_tasks && (packed->is_prepared || packed->is_copy) &&
        choose_whether(schedule, stage, "prefetch_panel", !stays_in_first_cache(target, panel))) {
        bool is_reused = count_rows(stage, contraction) > MOST_ROWS;
        const char *loop = !is_reused            ? loops->sums.items[loops->sums.count - 1]
                           : loops->depth_blocks ? loops->depth_blocks
                                                 : loops->next_panel;
        Directive *prefetch = write_directive(writer, DIRECTIVE_PREFETCH, panel->name, loop, NULL);
        prefetch->factor = is_reused ? 1 : PANEL_PREFETCH_BYTES / (width * (int)sizeof(float));
        prefetch->spread = is_reused;
    }
    bool has_window =
        estimate_work(stage) > estimate_count(other) * estimate(stage->shape[contraction->vector_axis]) * 1.5;
    if (loops->sum_blocks && !has_window &&
        estimate_count(other) * sizeof(float) > target->l2_bytes * CACHE_SHARE &&
        estimate_count(panel) * sizeof(float) > target->l2_bytes)
        write_directive(writer, DIRECTIVE_PREFETCH, other->name, loops->sum_blocks, NULL)->factor =
            BLOCK_PREFETCH_TURNS;
}

/* An axis that both operands use is a batch. One that only the panel uses counts panels, as the columns do.
 * Gives the number of points on each kind. */
static void sort_outer_axes(const Writer *writer, const Contraction *contraction, DenseLoops *loops,
                            double *out_batch, double *out_panels)
{
    *out_batch = *out_panels = 1;
    for (int axis = 0; axis < writer->entry->stage->rank; axis++) {
        const Expr *var = writer->vars.items[axis];
        if (axis == contraction->vector_axis || (!writer->has_tasks && writer->extents[axis] == 1) ||
            (contraction->is_row[axis] && var->range.high > 0))
            continue;
        bool counts_panels = var->range.high > 0 && !expr_uses(contraction->other, var);
        Names *list = counts_panels ? &loops->panels : &loops->batch;
        LIST_PUSH(writer->arena, *list, writer->loops.items[axis]);
        *(counts_panels ? out_panels : out_batch) *= fmax(writer->extents[axis], 1);
        loops->next_panel = var->range.high > 0 ? writer->loops.items[axis] : loops->next_panel;
    }
}

void write_dense_loops(Schedule *schedule, Writer *writer, const Contraction *contraction)
{
    const Stage *stage = writer->entry->stage;
    Tile tile = choose_tile(schedule, stage, contraction);
    int width = tile_width(schedule->target, stage, contraction, tile);
    DenseLoops loops = {0};
    double batch, panels;
    sort_outer_axes(writer, contraction, &loops, &batch, &panels);
    double column_tiles = panels * ceil(estimate(stage->shape[contraction->vector_axis]) / width);
    int64_t blocks =
        (int64_t)fmin(count_blocks(schedule, stage, contraction, batch * column_tiles, batch), MAX_FACTOR);
    if (writer->has_tasks)
        blocks = choose_number(schedule, stage, "row_blocks", blocks, blocks / 8, blocks * 8);
    else if (tile.row_axis_count)
        tile = tile_for_band(schedule->target, tile, writer->extents[tile.row_axes[tile.row_axis_count - 1]]);
    write_rows(writer, &tile, writer->has_tasks ? (double)blocks : 1, &loops);
    write_columns(schedule, writer, contraction, width, &loops);
    write_sums(schedule, writer, contraction, &loops);
    loops.block_rows = count_rows(stage, contraction) / (double)blocks;
    write_depth_blocks(schedule, writer, &tile, &loops);
    write_order(writer, &loops, writer->has_tasks && estimate_work(stage) >= WORK_FOR_THREADS);
    write_prefetches(schedule, writer, contraction, &loops, width);
}
