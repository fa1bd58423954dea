/* The automatic scheduler's rules for GPUs. Tensors stay row-major, and neighbouring threads take
 * neighbouring elements. */
#pragma once

#include "compiler/schedule/automatic/writer.h"

/* A sum of products with enough reuse for tiles. Each axis is used by one operand alone, or is a batch. */
typedef enum { SIDE_BATCH, SIDE_ROWS, SIDE_COLUMNS, SIDE_DEPTH } ProductSide;

typedef struct {
    const Expr *loads[2]; /* of the rows' operand, and of the columns' */
    ProductSide sides[MAX_RANK];
    const Expr *extents[3], *depth; /* by side, and of the sum */
} Product;

bool find_product(const Stage *stage, Product *out_product);

/* Whether it would be such a product, if an axis were divided into its groups. */
bool hides_grouped_product(const Stage *stage);

/* Whether the target has a vendor's routine, and the product is large enough for it. */
bool suits_vendor(Schedule *schedule, const Stage *stage);

/* These write the stage's whole block if it is of their kind. They add copies, so they belong to the round of
 * `layout` and `stage`. */
bool write_gpu_product(Schedule *schedule, Writer *writer);
bool write_gpu_transpose(Schedule *schedule, Writer *writer);

/* Elementwise stages and all other reductions. With `may_take_two`, a long reduction may be shared by blocks.
 */
void write_gpu_streaming(Schedule *schedule, Writer *writer, bool may_take_two);

/* A stage of a group, whose first `shared_axes` axes are a block's: spreads the rest over its threads. */
void write_gpu_row(Writer *writer, int shared_axes, int threads);

/* A size that varies is taken to be small or large, with a guard, so that few plans serve all its values. */
double classify(Graph *graph, const Expr *size, int64_t threshold);

/* Whether `size` is at most `thin`, in work so `broad` that threads left idle along it would matter. Smaller
 * work keeps one plan for all its sizes. */
bool is_thin(Graph *graph, const Expr *size, int64_t thin, const Expr *breadth, int64_t broad);

/* Such rows are better with a thread each than with a warp or a block. */
bool has_many_short_rows(Graph *graph, const Expr *rows, const Expr *length);

/* The threads of an ordinary block. */
int gpu_block_threads(const Target *target);

void write_bind(Writer *writer, const char *loop, const char *to);

/* Fuses the loops from `first` to before `end`. NULL if there are none. */
const char *write_fuse_range(Writer *writer, int first, int end, const char *name);
