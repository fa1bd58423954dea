/* GPU loops for a contraction. Its axes are fused into the rows, columns and depth of a matrix product, which
 * makes a convolution an implicit one. A block walks the depth with a tile of each operand in shared memory,
 * and each thread keeps a small tile of the result in registers. */
#include <math.h>

#include "compiler/graph/walk.h"
#include "compiler/schedule/automatic/choice.h"
#include "compiler/schedule/automatic/contraction.h"
#include "compiler/schedule/automatic/gpu.h"
#include "compiler/schedule/gemm.h"
#include "compiler/schedule/rewrites/rewrites.h"

enum { SHORTEST_SIDE = 8, SHORTEST_DEPTH = 3, LARGE_SIDE = 1024, RUN = 4 /* of neighbouring points */ };

typedef struct {
    int threads[2], points[2]; /* along the rows and the columns: in a block, and for each thread */
    int depth;                 /* of one step */
    int parts;                 /* blocks that share the depth */
} BlockTile;

static const BlockTile tiles[] = {
    {{16, 16}, {8, 8}, 8, 1},  {{16, 16}, {8, 4}, 16, 1}, {{16, 16}, {4, 8}, 16, 1},
    {{16, 16}, {4, 4}, 16, 1}, {{8, 16}, {4, 4}, 16, 1},  {{16, 8}, {4, 4}, 16, 1},
    {{8, 8}, {4, 4}, 16, 1},   {{8, 8}, {2, 4}, 16, 1},   {{8, 4}, {2, 4}, 8, 1},
};

bool find_product(const Stage *stage, Product *out_product)
{
    const Expr *loads[2], *one = expr_index(stage->pool, 1);
    if (!find_operands(stage, loads) || expr_find(stage_reduction(stage), EXPR_LOAD).count != 2)
        return false;
    *out_product = (Product){.extents = {one, one, one}, .depth = one};
    int columns = -1;
    for (int axis = stage->rank - 1; axis >= 0; axis--) {
        const Expr *product = stage_reduction(stage)->args[0], *var = stage->axes[axis];
        bool uses[] = {expr_uses(product->args[0], var), expr_uses(product->args[1], var)};
        columns = columns < 0 && uses[0] != uses[1] ? uses[1] : columns;
        ProductSide side = uses[0] == uses[1] ? SIDE_BATCH : uses[columns] ? SIDE_COLUMNS : SIDE_ROWS;
        out_product->sides[axis] = side;
        out_product->extents[side] = size_multiply(out_product->extents[side], var->extent);
    }
    Exprs vars = schedule_loop_vars(stage);
    for (int i = stage->rank; i < vars.count; i++)
        out_product->depth = size_multiply(out_product->depth, vars.items[i]->extent);
    out_product->loads[0] = loads[columns == 0];
    out_product->loads[1] = loads[columns != 0];
    return estimate(out_product->extents[SIDE_ROWS]) >= SHORTEST_SIDE &&
           estimate(out_product->extents[SIDE_COLUMNS]) >= SHORTEST_SIDE &&
           estimate(out_product->depth) >= SHORTEST_DEPTH;
}

bool hides_grouped_product(const Stage *stage)
{
    const Expr *loads[2];
    Product product;
    int axis;
    return find_operands(stage, loads) && !find_product(stage, &product) &&
           find_grouped_axis(stage, &axis) >= SHORTEST_SIDE &&
           estimate_count(stage) >= SHORTEST_SIDE * estimate(stage->shape[axis]);
}

/* The routine cannot take an epilogue. Its tensor cores repay that sooner for 16-bit operands. */
bool suits_vendor(Schedule *schedule, const Stage *stage)
{
    Product product;
    if (!(schedule->target->gpu.features & GPU_HAS_GEMM) || !find_product(stage, &product) ||
        stage_reduction(stage)->count != 2 || !target_has_gemm_for(schedule->target, product.loads[0]->type))
        return false;
    int64_t enough = INT64_C(1) << (dtype_size(product.loads[0]->type) == 2 ? 24 : 29);
    const Expr *work = size_multiply(stage_count(stage, stage->pool), product.depth);
    return graph_decide(schedule->graph, expr_less_equal(expr_index(stage->pool, enough), work));
}

static int tile_side(const BlockTile *tile, int side)
{
    return tile->threads[side] * tile->points[side];
}

static bool fits(const GpuTarget *gpu, const BlockTile *tile, DType type)
{
    int words = (dtype_size(type) + 3) / 4,
        row_bytes = (tile_side(tile, 0) + tile_side(tile, 1) + 2 * RUN) * dtype_size(type);
    return tile->threads[0] * tile->threads[1] <= gpu->block_threads &&
           tile->threads[0] <= gpu->block_limits[1] && tile->threads[1] <= gpu->block_limits[0] &&
           2 * tile->depth * row_bytes <= gpu->shared_bytes &&
           2 * tile->points[0] * tile->points[1] * words <= gpu->thread_registers;
}

/* In cycles, for sizes by side and then the depth. A unit issues so many instructions a cycle, once it has
 * enough threads to hide their latency. */
static double estimate_time(const GpuTarget *gpu, const BlockTile *tile, const double *sizes)
{
    enum {
        ISSUE_WIDTH = 128,
        THREADS_TO_FILL = 256,
        FETCH_COST = 16,
        LAUNCH_COST = 5000,
        BYTES_A_CYCLE = 16
    };
    double rows = tile_side(tile, 0), columns = tile_side(tile, 1),
           threads = tile->threads[0] * tile->threads[1];
    double blocks =
        sizes[SIDE_BATCH] * ceil(sizes[SIDE_ROWS] / rows) * ceil(sizes[SIDE_COLUMNS] / columns) * tile->parts;
    if (tile->parts > 1 && blocks / tile->parts >= 2 * gpu->units)
        return INFINITY; /* the last wave might be fuller, but not by enough to trust this count */
    double each = ceil(blocks / gpu->units), steps = ceil(ceil(sizes[3] / tile->depth) / tile->parts) + 1;
    double instructions =
        rows * columns + threads * (tile->points[0] + tile->points[1]) + FETCH_COST * (rows + columns);
    double time =
        each * steps * tile->depth * instructions / ISSUE_WIDTH / fmin(each * threads / THREADS_TO_FILL, 1);
    double partial_bytes =
        2 * sizeof(float) * tile->parts * sizes[SIDE_BATCH] * sizes[SIDE_ROWS] * sizes[SIDE_COLUMNS];
    return tile->parts > 1 ? time + LAUNCH_COST + partial_bytes / BYTES_A_CYCLE / gpu->units : time;
}

static double classify_side(Graph *graph, const Product *product, ProductSide side, ProductSide other)
{
    enum { THIN_SIDE = 16, LARGE_OPERAND = 1 << 20 };
    const Expr *size = product->extents[side],
               *operand = size_multiply(product->extents[other], product->depth);
    return size->kind != EXPR_CONSTANT && is_thin(graph, size, THIN_SIDE, operand, LARGE_OPERAND)
               ? THIN_SIDE
               : classify(graph, size, LARGE_SIDE);
}

/* False if none fits the device. */
static bool choose_block_tile(Schedule *schedule, const Stage *stage, const Product *product,
                              BlockTile *out_tile)
{
    enum { MOST_PARTS = 32, FEWEST_STEPS = 4, USUAL_BATCH = 48 };
    Graph *graph = schedule->graph;
    const Expr *batch = product->extents[SIDE_BATCH];
    double sizes[] = {batch->kind == EXPR_CONSTANT ? estimate(batch) : USUAL_BATCH,
                      classify_side(graph, product, SIDE_ROWS, SIDE_COLUMNS),
                      classify_side(graph, product, SIDE_COLUMNS, SIDE_ROWS),
                      classify(graph, product->depth, LARGE_SIDE)};
    Choice choice = choice_start(schedule, stage, "block_tile");
    for (int i = 0; i < COUNT_OF(tiles); i++) {
        BlockTile tile = tiles[i];
        tile.depth = sizes[3] <= tile.depth / 2.0 ? tile.depth / 2 : tile.depth;
        if (!fits(&schedule->target->gpu, &tile, stage_reduction(stage)->type))
            continue;
        do {
            double time = estimate_time(&schedule->target->gpu, &tile, sizes);
            if (choice_offer(&choice, time, "%dx%d*%dx%d*%d/%d", tile.threads[0], tile.threads[1],
                             tile.points[0], tile.points[1], tile.depth, tile.parts))
                *out_tile = tile;
            tile.parts *= 2;
        } while (tile.parts <= MOST_PARTS && tile.parts * tile.depth * FEWEST_STEPS <= sizes[3]);
    }
    return choice.least < INFINITY;
}

typedef struct {
    const char *block, *run, *thread, *point; /* `run` is NULL if a thread has only one */
} SideLoops;

/* A thread's points come in short runs, a whole row of threads apart, so that a warp reads shared memory
 * without conflicts and stores whole lines. */
static SideLoops split_side(Writer *writer, const char *loop, const BlockTile *tile, int side)
{
    int run = tile->points[side] < RUN ? tile->points[side] : RUN;
    Halves blocks = write_split(writer, DIRECTIVE_SPLIT, loop, tile_side(tile, side), "block", "in"),
           runs = {NULL, blocks.inner};
    if (tile->points[side] > run)
        runs = write_split(writer, DIRECTIVE_SPLIT, blocks.inner, (int64_t)tile->threads[side] * run, "run",
                           "in");
    Halves points = write_split(writer, DIRECTIVE_SPLIT, runs.inner, run, "thread", "point");
    return (SideLoops){blocks.outer, runs.outer, points.outer, points.inner};
}

static void add_names(Arena *arena, Names *names, const char *const *more, int count)
{
    for (int i = 0; i < count; i++)
        if (more[i])
            LIST_PUSH(arena, *names, more[i]);
}

/* A summed variable that is no window's, and of which a step of the depth takes a whole part. With that one
 * innermost, a step stays at one place in the window, so it tests the padding once and divides nothing. Gives
 * its place among the loops, or -1. */
static int find_channels(const Writer *writer, const Product *product, int step)
{
    const Stage *stage = writer->entry->stage;
    int channels = -1;
    bool has_window = false;
    for (int i = stage->rank; i < writer->vars.count; i++) {
        const Expr *var = writer->vars.items[i];
        if (is_window(stage, product->loads[0], var) || is_window(stage, product->loads[1], var))
            has_window = true;
        else if (expr_is(expr_mod_by(var->extent, step), 0))
            channels = i;
    }
    return has_window ? channels : -1;
}

/* Stores a tensor in the order of the loops that read it. */
static void write_packing(Writer *writer, const Expr *load, Names order)
{
    int deepest[MAX_RANK] = {0};
    for (int depth = 0; depth < order.count; depth++) {
        const Expr *var = writer->vars.items[names_position(writer->loops, order.items[depth])];
        for (int axis = 0; axis < load->count; axis++)
            deepest[axis] = expr_uses(load->args[axis], var) ? depth : deepest[axis];
    }
    Layout layout = {0};
    for (int depth = 0; depth < order.count; depth++)
        for (int axis = 0; axis < load->count; axis++)
            if (deepest[axis] == depth)
                layout_append(&layout, axis, TERM_WHOLE, 0);
    write_layout(writer, load->stage, &layout);
}

/* The loops of each side, and then those of the depth. */
static void sort_loops(Schedule *schedule, Writer *writer, const Product *product, int step, Names *out_sides)
{
    const Stage *stage = writer->entry->stage;
    const Expr *weights = product->loads[!schedule_of(schedule, product->loads[0]->stage)->is_prepared];
    bool may_pack = schedule_of(schedule, weights->stage)->is_prepared && !writer->entry->is_prepared;
    int channels = may_pack ? find_channels(writer, product, step) : -1;
    for (int i = 0; i < writer->loops.count; i++)
        if (i != channels)
            LIST_PUSH(writer->arena, out_sides[i < stage->rank ? product->sides[i] : SIDE_DEPTH],
                      writer->loops.items[i]);
    if (channels < 0)
        return;
    LIST_PUSH(writer->arena, out_sides[SIDE_DEPTH], writer->loops.items[channels]);
    static const ProductSide stored[] = {SIDE_BATCH, SIDE_DEPTH, SIDE_ROWS, SIDE_COLUMNS};
    Names order = {0};
    for (int i = 0; i < COUNT_OF(stored); i++)
        names_append(writer->arena, &order, out_sides[stored[i]]);
    write_packing(writer, weights, order);
}

/* Gives the batch's loops, and the one loop of each other side. */
static void fuse_sides(Schedule *schedule, Writer *writer, const Product *product, int step, Names *out_batch,
                       const char **out_loops)
{
    Names sides[SIDE_DEPTH + 1] = {0}, order = {0};
    sort_loops(schedule, writer, product, step, sides);
    for (int side = 0; side < COUNT_OF(sides); side++)
        names_append(writer->arena, &order, sides[side]);
    write_reorder(writer, order);
    *out_batch = sides[SIDE_BATCH];
    out_loops[0] = write_fuse(writer, sides[SIDE_ROWS], "row");
    out_loops[1] = write_fuse(writer, sides[SIDE_COLUMNS], "column");
    out_loops[2] = write_fuse(writer, sides[SIDE_DEPTH], "depth");
}

static void write_tiles(Schedule *schedule, Writer *writer, const Product *product, const BlockTile *tile)
{
    Names blocks = {0}, order = {0};
    const char *fused[3];
    fuse_sides(schedule, writer, product, tile->depth, &blocks, fused);
    SideLoops rows = split_side(writer, fused[0], tile, 0), columns = split_side(writer, fused[1], tile, 1);
    Halves depth = write_split(writer, DIRECTIVE_SPLIT, fused[2], tile->depth, "step", "in"),
           parts = {depth.outer, NULL};
    if (tile->parts > 1)
        parts = write_split(writer, DIRECTIVE_SPLIT_REDUCE, depth.outer, tile->parts, "turn", "part");

    const char *outer[] = {columns.block, parts.inner, rows.thread, columns.thread, parts.outer};
    const char *unrolled[] = {depth.inner, rows.run, rows.point, columns.run};
    LIST_PUSH(writer->arena, blocks, rows.block);
    names_append(writer->arena, &order, blocks);
    add_names(writer->arena, &order, outer, COUNT_OF(outer));
    add_names(writer->arena, &order, unrolled, COUNT_OF(unrolled));
    LIST_PUSH(writer->arena, order, columns.point);
    write_reorder(writer, order);

    write_bind(writer, columns.block, "block.x");
    write_bind(writer, write_fuse(writer, blocks, "batch_block"), "block.y");
    if (parts.inner)
        write_bind(writer, parts.inner, "block.z");
    write_bind(writer, columns.thread, "thread.x");
    write_bind(writer, rows.thread, "thread.y");
    for (int i = 0; i < COUNT_OF(unrolled); i++)
        if (unrolled[i])
            write_directive(writer, DIRECTIVE_UNROLL, unrolled[i], NULL);
    write_directive(writer, DIRECTIVE_VECTORIZE, columns.point, NULL);
    for (int side = 0; side < 2; side++) {
        Directive *copy =
            write_directive(writer, DIRECTIVE_STAGE, product->loads[side]->stage->name, parts.outer, NULL);
        copy->in_shared = copy->double_buffered = copy->packed = copy->gathered = true;
    }
}

bool write_gpu_product(Schedule *schedule, Writer *writer)
{
    Stage *stage = writer->entry->stage;
    Product product;
    BlockTile tile = {0};
    Gemm gemm;
    if (suits_vendor(schedule, stage) && !gemm_match(schedule, stage, &gemm)) {
        write_directive(writer, DIRECTIVE_CALL, GEMM_ROUTINE_NAME, NULL);
        return true;
    }
    if (!find_product(stage, &product) || !choose_block_tile(schedule, stage, &product, &tile))
        return false;
    write_tiles(schedule, writer, &product, &tile);
    return true;
}
