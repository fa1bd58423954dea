/* A tile of r rows by v vectors makes r * v multiply-adds from r + v loads. It is rated by the cycles that
 * the whole result would take on a core that starts two of each every cycle, ragged edges included. */
#include "compiler/schedule/automatic/tile.h"

#include <math.h>

#include "compiler/graph/indices/index.h"
#include "compiler/graph/walk.h"
#include "compiler/schedule/automatic/choice.h"
#include "compiler/schedule/automatic/writer.h"

/* Even where there are ports to spare, the tile with fewer loads is the faster. */
#define CYCLES_LOST_TO_A_LOAD 0.3
#define COST_OF_SCATTERED_ROWS 1.08

enum {
    MULTIPLY_LATENCY = 4,
    L2_BYTES_PER_CYCLE = 22,
    MOST_VECTORS = 8,

    /* Rows that are not a constant distance apart each take an integer register, and rows that are a multiple
     * of CONFLICTING_STEP apart crowd into one or two sets of the cache. */
    MOST_SCATTERED_ROWS = 7,
    CONFLICTING_STEP = 512,
};

typedef struct {
    const Target *target;
    double columns, depth; /* of the panel operand */
    double rows, repeats;  /* rows that tiles run through, and how many times over */
    bool columns_vary;
} Problem;

static double step_cycles(const Problem *problem, double rows, double vectors)
{
    double bytes = vectors * problem->target->vector_lanes * 4;
    double cycles = fmax(fmax(rows * vectors, 1.5 * (rows + vectors)) / 2, MULTIPLY_LATENCY + 0.4);
    if (bytes * problem->depth > problem->target->l1_bytes)
        cycles = fmax(cycles, bytes / L2_BYTES_PER_CYCLE);
    return rows && vectors ? cycles + (rows + vectors) * CYCLES_LOST_TO_A_LOAD : 0;
}

/* Through all the rows, for one tile's columns. */
static double column_cycles(const Problem *problem, int rows, double vectors)
{
    return problem->repeats * (floor(problem->rows / rows) * step_cycles(problem, rows, vectors) +
                               step_cycles(problem, fmod(problem->rows, rows), vectors));
}

/* Columns whose number varies suit no width exactly. They are taken to be many, and to waste half a tile. */
static double total_cycles(const Problem *problem, int rows, int vectors)
{
    enum { LONG_AXIS = 384 };
    double lanes = problem->target->vector_lanes, all_vectors = ceil(problem->columns / lanes);
    if (problem->columns_vary)
        return all_vectors / vectors * column_cycles(problem, rows, vectors) *
               (1 + vectors * lanes / 2 / LONG_AXIS);
    return floor(all_vectors / vectors) * column_cycles(problem, rows, vectors) +
           column_cycles(problem, rows, fmod(all_vectors, vectors));
}

/* Whether the rows of a tile that runs through the last `fused` row axes are a constant distance apart. */
static bool rows_are_regular(Schedule *schedule, const Stage *stage, const Expr *load, const Tile *tile,
                             int64_t *out_step)
{
    const Expr *count = expr_index(stage->pool, 1), *address = schedule_address(schedule, load);
    const int *axes = tile->row_axes + tile->row_axis_count - tile->fused;
    for (int i = 0; i < tile->fused; i++)
        count = size_multiply(count, stage->shape[axes[i]]);
    const Expr *row = expr_var("row", count), *rest = row;
    for (int i = tile->fused - 1; i >= 0; i--) {
        address =
            expr_replace(address, stage->axes[axes[i]], i ? expr_mod(rest, stage->shape[axes[i]]) : rest);
        rest = expr_div(rest, stage->shape[axes[i]]);
    }
    return index_step(address, row, out_step);
}

/* A run of rows whose length varies ends, on average, with half a tile wasted. Such axes are often short. */
static double ragged_cost(const Stage *stage, const Tile *tile)
{
    enum { SHORT_AXIS = 20, USUAL_ROWS = 6 };
    double run = 1;
    bool varies = false;
    for (int i = tile->row_axis_count - tile->fused; i < tile->row_axis_count; i++) {
        const Expr *size = stage->shape[tile->row_axes[i]];
        varies |= size->kind != EXPR_CONSTANT;
        run *= size->kind == EXPR_CONSTANT ? estimate(size) : SHORT_AXIS;
    }
    return varies ? 1 + fmax(tile->rows, USUAL_ROWS) / 2 / run : 1;
}

/* A tile holds whole blocks of channels, and in a grouped convolution it stays within one group. Nor does it
 * straddle the panels of an operand that the stage reads only a part of at a time, as with attention's heads.
 */
static bool suits_columns(Schedule *schedule, const Stage *stage, const Contraction *contraction, int vectors)
{
    int width = vectors * schedule->target->vector_lanes;
    const Expr *var = stage->axes[contraction->vector_axis];
    const Expr *column = contraction->panel->args[axis_stepped_by(contraction->panel, var)];
    int64_t step = 0;
    if (vectors == 1)
        return true;
    if (!lane_step(schedule_address(schedule, contraction->other), var, width, &step) || step)
        return false;
    return (vectors & (vectors - 1)) == 0 || (width % CHANNEL_BLOCK == 0 && column == var);
}

/* Beside the sums, a row of the panel and one broadcast value are in registers. */
static int rows_that_fit(const Target *target, int vectors)
{
    return (target->vector_registers - 1) / vectors - 1;
}

static Tile choose_dense_tile(Schedule *schedule, const Stage *stage, const Contraction *contraction,
                              Tile tile)
{
    const Target *target = schedule->target;
    const Expr *columns = stage->shape[contraction->vector_axis];
    Problem problem = {.target = target,
                       .columns = estimate(columns),
                       .depth = estimate_work(stage) / fmax(estimate_count(stage), 1),
                       .rows = 1,
                       .repeats = 1,
                       .columns_vary = columns->kind != EXPR_CONSTANT};
    for (int i = 0; i < tile.row_axis_count; i++)
        problem.repeats *= estimate(stage->shape[tile.row_axes[i]]);
    Tile best = tile;
    Choice choice = choice_start(schedule, stage, "tile");
    for (tile.fused = tile.row_axis_count > 0; tile.fused <= tile.row_axis_count; tile.fused++) {
        double extent =
            tile.fused ? estimate(stage->shape[tile.row_axes[tile.row_axis_count - tile.fused]]) : 1;
        problem.rows *= extent;
        problem.repeats /= extent;
        int64_t step = 0;
        bool is_regular = rows_are_regular(schedule, stage, contraction->other, &tile, &step);
        double most_rows =
            fmin(problem.rows, is_regular && step % CONFLICTING_STEP ? MOST_ROWS : MOST_SCATTERED_ROWS);
        for (tile.vectors = 1; tile.vectors <= MOST_VECTORS; tile.vectors++) {
            if (!suits_columns(schedule, stage, contraction, tile.vectors))
                continue;
            int most = rows_that_fit(target, tile.vectors);
            for (tile.rows = (int)fmin(most, most_rows); tile.rows >= 1; tile.rows--) {
                double cycles = total_cycles(&problem, tile.rows, tile.vectors) *
                                (is_regular ? 1 - 1e-3 * tile.fused : COST_OF_SCATTERED_ROWS) *
                                ragged_cost(stage, &tile);
                if (choice_offer(&choice, cycles, "%dx%d/%d", tile.rows, tile.vectors, tile.fused))
                    best = tile;
            }
        }
    }
    return best;
}

Tile choose_tile(Schedule *schedule, const Stage *stage, const Contraction *contraction)
{
    Tile tile = {.vectors = 1, .rows = 1};
    for (int axis = 0; axis < stage->rank; axis++)
        if (contraction->is_row[axis] && stage->axes[axis]->range.high > 0)
            tile.row_axes[tile.row_axis_count++] = axis;
    tile.fused = tile.row_axis_count > 0;
    return contraction->is_dense ? choose_dense_tile(schedule, stage, contraction, tile) : tile;
}

int tile_width(const Target *target, const Stage *stage, const Contraction *contraction, Tile tile)
{
    const Expr *var = stage->axes[contraction->vector_axis], *panel = contraction->panel;
    bool is_short_group = panel->type == DTYPE_F32 && panel->args[axis_stepped_by(panel, var)] != var &&
                          var->extent->kind == EXPR_CONSTANT && var->range.high > 0 &&
                          var->range.high < target->vector_lanes;
    return is_short_group ? (int)var->extent->value.integer : tile.vectors * target->vector_lanes;
}

int even_rows(double extent, int most)
{
    return (int)ceil(extent / ceil(extent / most));
}

Tile tile_for_band(const Target *target, Tile tile, double run)
{
    tile.fused = tile.row_axis_count > 0;
    tile.rows = even_rows(run, (int)fmin(rows_that_fit(target, tile.vectors), MOST_ROWS));
    return tile;
}
