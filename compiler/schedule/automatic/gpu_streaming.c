/* GPU loops for stages that are bound by memory: elementwise work, transposes and plain reductions. */
#include <math.h>

#include "compiler/graph/walk.h"
#include "compiler/schedule/automatic/choice.h"
#include "compiler/schedule/automatic/contraction.h"
#include "compiler/schedule/automatic/gpu.h"

enum {
    USUAL_THREADS = 256,
    BLOCKS_PER_UNIT = 4,         /* enough that a unit always has loads in flight */
    WORTH_VECTORS = 1 << 14,     /* fewer elements are better spread over more threads */
    LONG_ROW = 1024,             /* a shorter one is a warp's */
    WORTH_TWO_KERNELS = 1 << 16, /* terms in one sum */
    SHORT_SUM = 16,              /* one thread's */
    LONGEST_UNROLLED_SUM = 49,
};

double classify(Graph *graph, const Expr *size, int64_t threshold)
{
    if (size->kind == EXPR_CONSTANT)
        return (double)size->value.integer;
    bool is_large = graph_decide(graph, expr_less_equal(expr_index(graph->pool, threshold), size));
    return is_large ? fmax(estimate(size), 2.0 * (double)threshold)
                    : fmin(estimate(size), (double)threshold / 2);
}

bool is_thin(Graph *graph, const Expr *size, int64_t thin, const Expr *breadth, int64_t broad)
{
    return graph_decide(graph, expr_and(expr_less_equal(size, expr_index(graph->pool, thin)),
                                        expr_less_equal(expr_index(graph->pool, broad), breadth)));
}

bool has_many_short_rows(Graph *graph, const Expr *rows, const Expr *length)
{
    enum { MANY_ROWS = 1 << 15 };
    return is_thin(graph, length, SHORT_SUM, rows, MANY_ROWS);
}

static int power_of_two_below(double limit)
{
    return limit < 2 ? 1 : 1 << (int)log2(limit);
}

int gpu_block_threads(const Target *target)
{
    return power_of_two_below(
        fmin(USUAL_THREADS, fmin(target->gpu.block_threads, target->gpu.block_limits[0])));
}

static int warp_of(const Target *target)
{
    return power_of_two_below(fmin(fmax(target->gpu.warp, 32), gpu_block_threads(target)));
}

/* The threads along y that fill a block beside `width` along x. */
static int height_beside(const Target *target, int width)
{
    return power_of_two_below(fmin((double)gpu_block_threads(target) / width, target->gpu.block_limits[1]));
}

void write_bind(Writer *writer, const char *loop, const char *to)
{
    write_directive(writer, DIRECTIVE_BIND, loop, to, NULL);
}

const char *write_fuse_range(Writer *writer, int first, int end, const char *name)
{
    return first < end
               ? write_fuse(writer, (Names){writer->loops.items + first, end - first, end - first}, name)
               : NULL;
}

static const Expr *count_terms(const Writer *writer)
{
    const Expr *terms = expr_index(writer->entry->stage->pool, 1);
    for (int i = writer->entry->stage->rank; i < writer->vars.count; i++)
        terms = size_multiply(terms, writer->vars.items[i]->extent);
    return terms;
}

/* Gives each thread one turn of `loop`, or a vector of turns. */
static void write_threads(Writer *writer, const char *loop, int lanes)
{
    if (lanes > 1) {
        Halves halves = write_split(writer, DIRECTIVE_SPLIT, loop, lanes, "thread", "lane");
        write_directive(writer, DIRECTIVE_VECTORIZE, halves.inner, NULL);
        loop = halves.outer;
    }
    write_bind(writer, loop, "thread.x");
}

static void write_elementwise(Schedule *schedule, Writer *writer)
{
    const Stage *stage = writer->entry->stage;
    const Expr *count = stage_count(stage, stage->pool);
    bool is_small = count->kind == EXPR_CONSTANT && count->value.integer < WORTH_VECTORS;
    bool may_widen = !stage->body->has_reduce && dtype_size(stage->type) <= 4;
    int lanes = may_widen && choose_whether(schedule, stage, "vectors", !is_small)
                    ? schedule->target->vector_lanes
                    : 1;
    const char *element = write_fuse_range(writer, 0, stage->rank, "element");
    if (!element)
        return;
    Halves halves = write_split(writer, DIRECTIVE_SPLIT, element,
                                (int64_t)gpu_block_threads(schedule->target) * lanes, "block", "in");
    write_bind(writer, halves.outer, "block.x");
    write_threads(writer, halves.inner, lanes);
    const Expr *terms = count_terms(writer);
    if (terms->kind == EXPR_CONSTANT && terms->value.integer <= LONGEST_UNROLLED_SUM)
        for (int i = stage->rank; i < writer->loops.count; i++)
            if (writer->vars.items[i]->extent->kind == EXPR_CONSTANT && terms->value.integer > 0)
                write_directive(writer, DIRECTIVE_UNROLL, writer->loops.items[i], NULL);
}

/* The index of a load that steps through neighbouring elements, or NULL. */
static const Expr *innermost_index(Schedule *schedule, const Expr *load)
{
    const Layout *layout = &schedule_of(schedule, load->stage)->layout;
    for (int i = layout->count - 1; i >= 0; i--)
        if (load->args[layout->terms[i].axis]->has_vars)
            return load->args[layout->terms[i].axis];
    return NULL;
}

/* Whether the largest tensor that the sum reads lies along the sum, and not across the results. */
static bool sums_along_memory(Schedule *schedule, const Writer *writer)
{
    const Stage *stage = writer->entry->stage;
    Exprs loads = expr_find(stage_reduction(stage), EXPR_LOAD);
    const Expr *largest = NULL;
    FOR_EACH (load, loads)
        largest =
            !largest || estimate_count((*load)->stage) > estimate_count(largest->stage) ? *load : largest;
    const Expr *index = largest ? innermost_index(schedule, largest) : NULL;
    bool uses_sum = false;
    for (int i = 0; index && i < writer->vars.count; i++) {
        if (i < stage->rank && expr_uses(index, writer->vars.items[i]) &&
            axis_stepped_by(largest, writer->vars.items[i]) >= 0)
            return false;
        uses_sum |= i >= stage->rank && expr_uses(index, writer->vars.items[i]);
    }
    return uses_sum || !index;
}

/* How many blocks should share each sum, where the results alone would leave the device idle. A block takes
 * `results_each` results, and `step` terms of each at a time. */
static int count_parts(Schedule *schedule, const Writer *writer, int results_each, int step)
{
    enum { FEWEST_STEPS = 4, MOST_PARTS = 1024, FEW_RESULTS_IN_BLOCKS = 8 };
    Graph *graph = schedule->graph;
    const Expr *results = stage_count(writer->entry->stage, graph->pool), *terms = count_terms(writer);
    int64_t units = schedule->target->gpu.units, enough = WORTH_TWO_KERNELS / results_each;
    if (!graph_decide(graph, expr_less_equal(expr_index(graph->pool, enough), terms)) ||
        !graph_decide(graph, expr_less(results, expr_index(graph->pool, 2 * units * results_each))))
        return 1;
    double blocks = results->kind == EXPR_CONSTANT ? ceil(fmax(estimate(results), 1) / results_each)
                                                   : FEW_RESULTS_IN_BLOCKS;
    double wanted = ceil((double)(BLOCKS_PER_UNIT * units) / blocks);
    return (int)(terms->kind == EXPR_CONSTANT
                     ? fmin(fmin(wanted, MOST_PARTS), ceil(estimate(terms) / step / FEWEST_STEPS))
                     : fmin(wanted, MOST_PARTS));
}

static void write_parts(Writer *writer, const char *steps, int parts)
{
    if (parts > 1)
        write_bind(writer, write_split(writer, DIRECTIVE_SPLIT_REDUCE, steps, parts, "turn", "part").inner,
                   "block.y");
}

/* A warp for each short row, and a block or more for each long one. */
static void write_row_sums(Schedule *schedule, Writer *writer, bool may_take_two)
{
    const Target *target = schedule->target;
    const Expr *terms = count_terms(writer);
    double length = classify(schedule->graph, terms, LONG_ROW);
    int threads = choose_whether(schedule, writer->entry->stage, "block_per_row", length >= LONG_ROW)
                      ? gpu_block_threads(target)
                      : warp_of(target),
        rows = height_beside(target, threads);
    bool is_ragged =
        terms->kind == EXPR_CONSTANT && (terms->value.integer % target->vector_lanes || length < 2 * threads);
    int lanes = is_ragged ? 1 : target->vector_lanes, rank = writer->entry->stage->rank;

    const char *row = write_fuse_range(writer, 0, rank, "row"),
               *term = write_fuse_range(writer, rank, writer->loops.count, "term");
    if (row && rows > 1) {
        Halves halves = write_split(writer, DIRECTIVE_SPLIT, row, rows, "block", "in");
        write_bind(writer, halves.inner, "thread.y");
        row = halves.outer;
    }
    if (row)
        write_bind(writer, row, "block.x");
    Halves halves = write_split(writer, DIRECTIVE_SPLIT_REDUCE, term, (int64_t)threads * lanes, "step", "in");
    write_threads(writer, halves.inner, lanes);
    if (may_take_two && length >= LONG_ROW)
        write_parts(writer, halves.outer, count_parts(schedule, writer, 1, threads * lanes));
}

/* A warp's threads take neighbouring results, and the block's warps share the terms. */
static void write_column_sums(Schedule *schedule, Writer *writer, bool may_take_two)
{
    int width = warp_of(schedule->target), height = height_beside(schedule->target, width),
        rank = writer->entry->stage->rank;
    const char *column = write_fuse_range(writer, 0, rank, "column"),
               *term = write_fuse_range(writer, rank, writer->loops.count, "term");
    Halves columns = write_split(writer, DIRECTIVE_SPLIT, column, width, "block", "in");
    write_bind(writer, columns.outer, "block.x");
    write_bind(writer, columns.inner, "thread.x");
    Halves terms = write_split(writer, DIRECTIVE_SPLIT_REDUCE, term, height, "step", "in");
    write_bind(writer, terms.inner, "thread.y");
    if (may_take_two)
        write_parts(writer, terms.outer, count_parts(schedule, writer, width, height));
}

void write_gpu_streaming(Schedule *schedule, Writer *writer, bool may_take_two)
{
    enum { LONG_COLUMN = 64 };
    const Stage *stage = writer->entry->stage;
    const Expr *results = stage_count(stage, stage->pool);
    const Expr *length = count_terms(writer);
    double terms = has_many_short_rows(schedule->graph, results, length) ? SHORT_SUM : estimate(length);
    int64_t enough_results =
        (int64_t)schedule->target->gpu.units * BLOCKS_PER_UNIT * gpu_block_threads(schedule->target) / 2;
    if (terms > SHORT_SUM && (expr_is(results, 1) || sums_along_memory(schedule, writer)))
        write_row_sums(schedule, writer, may_take_two);
    else if (terms >= LONG_COLUMN &&
             graph_decide(schedule->graph, expr_less(results, expr_index(stage->pool, enough_results))))
        write_column_sums(schedule, writer, may_take_two);
    else
        write_elementwise(schedule, writer);
}

void write_gpu_row(Writer *writer, int shared_axes, int threads)
{
    const Stage *stage = writer->entry->stage;
    bool has_elements = false;
    for (int axis = shared_axes; axis < stage->rank; axis++)
        has_elements |= stage->axes[axis]->range.high > 0;
    const char *loop = has_elements ? write_fuse_range(writer, shared_axes, stage->rank, "element")
                                    : write_fuse_range(writer, stage->rank, writer->loops.count, "term");
    if (loop)
        write_bind(writer,
                   write_split(writer, has_elements ? DIRECTIVE_SPLIT : DIRECTIVE_SPLIT_REDUCE, loop, threads,
                               "step", "in")
                       .inner,
                   "thread.x");
}

/* The axis of the result along which `load` lies in memory, if that is not the last and a tile of the two is
 * a box of its tensor. Otherwise -1. */
static int transposed_axis(Schedule *schedule, const Stage *stage, const Expr *load, int side)
{
    const Expr *index = innermost_index(schedule, load), *last = stage->axes[stage->rank - 1];
    if (!index || !load->is_total || expr_find(load, EXPR_DIV).count || expr_find(load, EXPR_MOD).count ||
        expr_loads_of(stage->body, load->stage).count > 1 || expr_uses(index, last) ||
        axis_stepped_by(load, last) < 0)
        return -1;
    for (int axis = 0; axis < stage->rank - 1; axis++)
        if (expr_uses(index, stage->axes[axis]) && axis_stepped_by(load, stage->axes[axis]) >= 0 &&
            axis_stepped_by(load, stage->axes[axis]) != axis_stepped_by(load, last) &&
            fmin(estimate(stage->shape[axis]), estimate(last->extent)) >= side / 2.0)
            return axis;
    return -1;
}

/* A square goes through shared memory, so that it is both read and written along rows. */
bool write_gpu_transpose(Schedule *schedule, Writer *writer)
{
    const Stage *stage = writer->entry->stage;
    int side = warp_of(schedule->target), height = height_beside(schedule->target, side), axis = -1;
    Exprs loads = stage->rank < 2 || stage->body->has_reduce ? (Exprs){0} : expr_find(stage->body, EXPR_LOAD);
    const Expr *load = NULL;
    for (int i = 0; i < loads.count && axis < 0; i++)
        axis = transposed_axis(schedule, stage, load = loads.items[i], side);
    if (axis < 0 || (side + 1) * side * dtype_size(load->type) > schedule->target->gpu.shared_bytes)
        return false;
    Halves rows = write_split(writer, DIRECTIVE_SPLIT, writer->loops.items[axis], side, "block", "in");
    Halves columns =
        write_split(writer, DIRECTIVE_SPLIT, writer->loops.items[stage->rank - 1], side, "block", "in");
    Halves row =
        write_split(writer, DIRECTIVE_SPLIT, rows.inner, height < side ? height : side, "step", "thread");
    Names blocks = {0}, order = {0};
    for (int other = 0; other < stage->rank; other++)
        LIST_PUSH(writer->arena, blocks,
                  other == axis              ? rows.outer
                  : other == stage->rank - 1 ? columns.outer
                                             : writer->loops.items[other]);
    names_append(writer->arena, &order, blocks);
    names_append(writer->arena, &order, (Names){(const char *[]){row.inner, columns.inner, row.outer}, 3, 3});
    write_reorder(writer, order);
    const char *tile = write_fuse(writer, blocks, "tile");
    write_bind(writer, tile, "block.x");
    write_bind(writer, row.inner, "thread.y");
    write_bind(writer, columns.inner, "thread.x");
    write_directive(writer, DIRECTIVE_UNROLL, row.outer, NULL);
    write_directive(writer, DIRECTIVE_STAGE, load->stage->name, tile, NULL)->in_shared = true;
    return true;
}
