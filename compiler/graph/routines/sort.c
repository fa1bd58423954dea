/* A merge sort of indices. The first pass sorts each tile by insertion, and each later one merges pairs of
 * runs. Only the wanted front of a run is ever written, so picking a few of many takes linear work. In every
 * pass a task is one tile of the result, which keeps it short however long the row is. */
#include <string.h>

#include "compiler/graph/routines/routines.h"

enum { TILE = 32, WIDE_TILE = 1024, PASSES_TO_A_GUARD = 5, MOST_MERGES = 50 };

typedef struct {
    Graph *graph;
    Arena *arena;
    Sort sort;
    Stage *result;
    const Expr *length, *tile;
    int64_t first_width; /* of the first pass's tiles, and so of the runs that it leaves */
    const Expr *zero;
} Sorter;

/* An element of the task's own row. */
static const Expr *element(const Sorter *sorter, Stage *stage, const Expr *index, const Expr *part)
{
    const Expr *position[MAX_RANK + 1] = {0};
    memcpy(position, sorter->result->axes, sizeof sorter->result->axes);
    position[sorter->sort.axis] = index;
    position[sorter->sort.axis + 1] = part;
    return stage_read(stage, position);
}

static const Expr *entry(const Sorter *sorter, Stage *order, const Expr *place)
{
    return element(sorter, order, place, NULL);
}

/* ---- Comparing ---- */

static const Expr *is_below(const Expr *a, const Expr *b)
{
    if (a->type == DTYPE_BOOL)
        return expr_and(expr_not(a), b);
    return dtype_is_float(a->type) ? expr_and(expr_equal(a, a), expr_not(expr_less_equal(b, a)))
                                   : expr_less(a, b);
}

const Expr *sort_tells_apart(const Expr *a, const Expr *b)
{
    return expr_or(is_below(a, b), is_below(b, a));
}

/* Takes `then` if key `a` belongs strictly before key `b`. Lists are judged where they first differ. */
static const Step *if_precedes(const Sorter *sorter, const Expr *a, const Expr *b, const Step *then,
                               const Step *otherwise)
{
    Sort sort = sorter->sort;
    bool is_list = sort.keys->rank > sort.axis + 1;
    const Expr *parts = is_list ? sort.keys->shape[sort.axis + 1] : expr_index(a->pool, 1);
    const Expr *part = expr_is(parts, 1) ? sorter->zero : step_counter(a->pool, "part");
    const Expr *first = element(sorter, sort.keys, a, part), *second = element(sorter, sort.keys, b, part);
    const Expr *precedes = sort.is_descending ? is_below(second, first) : is_below(first, second);
    if (part == sorter->zero)
        return step_if(precedes, then, otherwise);
    const Expr *has_part = expr_less(part, parts);
    return STEPS(
        sorter->arena, step_set(part, sorter->zero),
        step_while(expr_and_then(has_part, expr_not(sort_tells_apart(first, second))), step_advance(part, 1)),
        step_if(expr_and_then(has_part, precedes), then, otherwise));
}

/* ---- Sorting a tile ---- */

/* A gap moves down from the end of those kept so far. What it pushes past the wanted places is dropped. */
static const Step *insert_tile(const Sorter *sorter, Stage *order)
{
    ExprPool *pool = order->pool;
    const Expr *start = expr_mul_by(sorter->tile, sorter->first_width), *wanted = sorter->sort.wanted;
    const Expr *seen = expr_var("seen", expr_index(pool, sorter->first_width)),
               *index = expr_add(start, seen);
    const Expr *gap = step_counter(pool, "gap"), *floor = step_counter(pool, "floor");
    const Expr *in_gap = entry(sorter, order, expr_add(start, gap));
    const Expr *below = entry(sorter, order, expr_add_by(expr_add(start, gap), -1));
    const Expr *is_kept = expr_less(gap, wanted);
    const Step *shift =
        STEPS(sorter->arena, step_if(is_kept, step_set(in_gap, below), NULL), step_advance(gap, -1));
    const Step *insert = STEPS(
        sorter->arena, step_set(gap, expr_min(seen, wanted)), step_set(floor, sorter->zero),
        step_while(expr_less(floor, gap), if_precedes(sorter, index, below, shift, step_set(floor, gap))),
        step_if(is_kept, step_set(in_gap, index), NULL));
    return step_for(seen, expr_min(seen->extent, expr_sub(sorter->length, start)), insert);
}

/* ---- Merging ---- */

/* Two neighbouring runs, and how many places of their merger are filled. All are counters. */
typedef struct {
    Stage *from;
    const Expr *start, *width;
    const Expr *left_count, *right_count;
    const Expr *filled, *from_left;
} Merge;

static const Expr *left_entry(const Sorter *sorter, const Merge *merge, const Expr *place)
{
    return entry(sorter, merge->from, expr_add(merge->start, place));
}

static const Expr *right_entry(const Sorter *sorter, const Merge *merge, const Expr *place)
{
    return left_entry(sorter, merge, expr_add(merge->width, place));
}

/* Finds by bisection how many of the places before this tile the left run fills. */
static const Step *find_split(const Sorter *sorter, const Merge *merge)
{
    ExprPool *pool = sorter->graph->pool;
    const Expr *low = merge->from_left, *high = step_counter(pool, "high"),
               *middle = step_counter(pool, "middle");
    const Expr *rival = right_entry(sorter, merge, expr_add_by(expr_sub(merge->filled, middle), -1));
    const Step *halve = STEPS(sorter->arena, step_set(middle, expr_div_by(expr_add(low, high), 2)),
                              if_precedes(sorter, rival, left_entry(sorter, merge, middle),
                                          step_set(high, middle), step_set(low, expr_add_by(middle, 1))));
    return STEPS(
        sorter->arena, step_set(low, expr_max(sorter->zero, expr_sub(merge->filled, merge->right_count))),
        step_set(high, expr_min(merge->filled, merge->left_count)), step_while(expr_less(low, high), halve));
}

/* The right run's element goes first only if it must, which is what makes the sort stable. */
static const Step *take_next(const Sorter *sorter, const Merge *merge, Stage *order)
{
    const Expr *from_right = expr_sub(merge->filled, merge->from_left);
    const Expr *left = left_entry(sorter, merge, merge->from_left),
               *right = right_entry(sorter, merge, from_right);
    const Expr *next = entry(sorter, order, expr_add(merge->start, merge->filled));
    const Step *take_left = STEPS(sorter->arena, step_set(next, left), step_advance(merge->from_left, 1));
    const Step *take_right = step_set(next, right);
    const Step *take_better = step_if(expr_less(merge->from_left, merge->left_count),
                                      if_precedes(sorter, right, left, take_right, take_left), take_right);
    return STEPS(sorter->arena, step_if(expr_less(from_right, merge->right_count), take_better, take_left),
                 step_advance(merge->filled, 1));
}

/* The runs' width is read from memory, so that all passes share one kernel. */
static const Expr *read_width(const Sorter *sorter, int64_t width)
{
    Tensor tensor = {.name = arena_format(sorter->arena, "%s.width", sorter->result->name),
                     .type = DTYPE_I64,
                     .data = arena_copy(sorter->arena, &width, sizeof width)};
    Stage *holder = graph_constant(sorter->graph, &tensor);
    holder->is_opaque = true;
    return expr_load(holder, NULL);
}

static const Expr *run_count(const Sorter *sorter, const Merge *merge, const Expr *start)
{
    const Expr *rest = expr_max(sorter->zero, expr_sub(sorter->length, start));
    return expr_min(expr_min(merge->width, sorter->sort.wanted), rest);
}

static const Step *merge_tile(const Sorter *sorter, Stage *order, Stage *from, int64_t width)
{
    Arena *arena = sorter->arena;
    ExprPool *pool = order->pool;
    Merge merge = {from,
                   step_counter(pool, "start"),
                   step_counter(pool, "width"),
                   step_counter(pool, "left_count"),
                   step_counter(pool, "right_count"),
                   step_counter(pool, "filled"),
                   step_counter(pool, "from_left")};
    const Expr *first = expr_mul_by(sorter->tile, TILE), *end = step_counter(pool, "end");
    const Expr *total = expr_min(sorter->sort.wanted, expr_add(merge.left_count, merge.right_count));
    const Expr *has_more = expr_less(merge.filled, end);
    return STEPS(arena, step_set(merge.width, read_width(sorter, width)),
                 step_set(merge.filled, expr_mod(first, expr_mul_by(merge.width, 2))),
                 step_set(merge.start, expr_sub(first, merge.filled)),
                 step_set(merge.left_count, run_count(sorter, &merge, merge.start)),
                 step_set(merge.right_count, run_count(sorter, &merge, expr_add(merge.start, merge.width))),
                 step_set(end, expr_min(total, expr_add_by(merge.filled, TILE))),
                 step_if(has_more, find_split(sorter, &merge), NULL),
                 step_while(has_more, take_next(sorter, &merge, order)));
}

/* ---- Passes ---- */

/* A spare pass only copies. With some, a plan serves lengths over a wide range. */
static int count_merges(const Sorter *sorter)
{
    bool is_fixed = sorter->length->kind == EXPR_CONSTANT;
    int step = is_fixed ? 1 : PASSES_TO_A_GUARD, merges = is_fixed ? 0 : step;
    while (merges < MOST_MERGES && sorter->first_width << merges < graph_value(sorter->length))
        merges += step;
    const Expr *longest = expr_index(sorter->graph->pool, sorter->first_width << merges);
    graph_decide(sorter->graph, expr_less_equal(sorter->length, longest));
    return merges;
}

/* `runs` is NULL in the first. */
static void add_pass(Sorter *sorter, Stage *order, Stage *runs, int64_t width)
{
    Phase phase = {0};
    sorter->tile = expr_var("tile", expr_ceil_div_by(sorter->length, runs ? TILE : sorter->first_width));
    for (int axis = 0; axis <= sorter->sort.axis; axis++)
        LIST_PUSH(sorter->arena, phase.rows,
                  axis < sorter->sort.axis ? sorter->result->axes[axis] : sorter->tile);
    phase.body = runs ? merge_tile(sorter, order, runs, width) : insert_tile(sorter, order);
    graph_run(sorter->graph, runs ? "merge" : "sort", order, &phase, 1);
}

/* An insertion moves only what is kept. Where that is little, a wider tile costs no more at worst, and turns
 * most keys away with one comparison. */
void graph_sort(Graph *graph, Stage *result, Sort sort)
{
    Sorter sorter = {graph,
                     graph->arena,
                     sort,
                     result,
                     result->shape[sort.axis],
                     .first_width = sort.wanted->range.high <= TILE ? WIDE_TILE : TILE,
                     .zero = expr_index(graph->pool, 0)};
    Stage *runs = NULL;
    for (int pass = 0, merges = count_merges(&sorter); pass <= merges; pass++) {
        const char *name = arena_format(graph->arena, "%s.runs%d", result->name, pass);
        Stage *order = pass == merges
                           ? result
                           : graph_declare(graph, name, DTYPE_I64, result->rank, result->shape, NULL);
        add_pass(&sorter, order, runs, (sorter.first_width << pass) / 2);
        runs = order;
    }
}
