/* `rewrite winograd2` and `winograd4`: a 3 x 3 convolution, by tiles of m x m results. Each tile of the image
 * and each filter is evaluated at (m + 2) x (m + 2) points, where convolving is multiplying. That leaves a
 * matrix product over the channels for each point, with 2.25 or 4 times fewer multiplications in all.
 *
 * The image and the result are transformed down their columns, and then along their rows. */
#include <math.h>

#include "compiler/graph/walk.h"
#include "compiler/schedule/rewrites/rewrites.h"

enum { TAPS = 3, MOST_POINTS = 6 };

typedef double Matrix[MOST_POINTS][MOST_POINTS];

typedef struct {
    Matrix image, filter, result;
} Transforms;

/* Multiplies a polynomial, lowest power first, by (x - root). */
static void add_root(double *polynomial, double root)
{
    for (int power = MOST_POINTS - 1; power >= 0; power--)
        polynomial[power] = (power ? polynomial[power - 1] : 0) - root * polynomial[power];
}

/* Toom-Cook's, for these roots and a last point at infinity. */
static Transforms make_transforms(const double *roots, int count)
{
    Transforms made = {0};
    for (int point = 0; point <= count; point++) {
        double scale = 1;
        made.image[point][0] = 1;
        for (int other = 0; other < count; other++) {
            if (other == point)
                continue;
            add_root(made.image[point], roots[other]);
            scale *= point < count ? roots[point] - roots[other] : 1;
        }
        for (int tap = 0; tap < TAPS; tap++)
            made.filter[point][tap] = point < count ? pow(roots[point], tap) / scale : tap == TAPS - 1;
        for (int place = 0; place < count - 1; place++)
            made.result[place][point] = point < count ? pow(roots[point], place) : place == count - 2;
    }
    return made;
}

/* The sum over `var` of matrix[row][var] * term. It is written out for each row, so that zeros and ones cost
 * nothing once `row` is unrolled. */
static const Expr *mix(Matrix matrix, const Expr *row, const Expr *var, const Expr *term)
{
    const Expr *chosen = NULL;
    for (int64_t i = row->range.high; i >= 0; i--) {
        const Expr *sum = NULL;
        for (int64_t j = var->range.high; j >= 0; j--) {
            if (matrix[i][j] == 0)
                continue;
            const Expr *part = expr_mul(expr_real(term->pool, term->type, matrix[i][j]),
                                        expr_replace(term, var, expr_index(term->pool, j)));
            sum = sum ? expr_add(sum, part) : part;
        }
        chosen = chosen ? expr_select(expr_equal(row, expr_index(row->pool, i)), sum, chosen) : sum;
    }
    return chosen;
}

static const Expr *entry_of(Matrix matrix, const Expr *row, const Expr *column, DType type)
{
    const Expr *var = expr_var("", column->extent);
    return mix(matrix, row, var, expr_cast(type, expr_equal(var, column)));
}

/* The axis along which `tap` slides the image, and which the filter does not use. NULL if there is none. */
static const Expr *find_slid_axis(const Stage *stage, const Convolution *convolution, const Expr *tap)
{
    if (!expr_is(tap->extent, TAPS) || !expr_uses(convolution->image, tap))
        return NULL;
    for (int i = 0; i < stage->rank; i++) {
        const Expr *axis = stage->axes[i], *moved[] = {expr_add(axis, tap), expr_index(stage->pool, 0)};
        if (!expr_uses(convolution->filter, axis) &&
            expr_substitute(convolution->image, (const Expr *[]){axis, tap}, moved, 2) == convolution->image)
            return axis;
    }
    return NULL;
}

static bool sort_variables(const Stage *stage, Convolution *found)
{
    const Expr *reduction = stage_reduction(stage);
    Arena *arena = expr_arena(reduction);
    int windows = 0;
    for (int i = 1; i < reduction->count; i++) {
        const Expr *var = reduction->args[i], *axis = windows < 2 ? find_slid_axis(stage, found, var) : NULL;
        if (axis) {
            found->axes[windows] = axis;
            found->taps[windows++] = var;
        } else {
            LIST_PUSH(arena, found->channels, var);
        }
    }
    for (int i = 0; i < stage->rank; i++) {
        const Expr *axis = stage->axes[i];
        bool is_image = expr_uses(found->image, axis), is_filter = expr_uses(found->filter, axis);
        if (is_image && is_filter)
            return false;
        if (is_filter)
            LIST_PUSH(arena, found->filters, axis);
        else if (is_image && expr_position(found->axes, windows, axis) < 0)
            LIST_PUSH(arena, found->images, axis);
    }
    return windows == 2 && found->axes[0] != found->axes[1] &&
           4 + found->images.count + found->filters.count + found->channels.count <= MAX_RANK;
}

bool find_convolution(const Stage *stage, Convolution *out_convolution)
{
    const Expr *reduction = stage_reduction(stage), *product = reduction ? reduction->args[0] : NULL;
    if (!product || reduction->combiner != EXPR_ADD || product->kind != EXPR_MUL ||
        !dtype_is_float(product->type))
        return false;
    for (int side = 0; side < 2; side++) {
        *out_convolution = (Convolution){.image = product->args[side], .filter = product->args[1 - side]};
        if (sort_variables(stage, out_convolution))
            return true;
    }
    return false;
}

typedef struct {
    Graph *graph;
    const Stage *stage;
    Stages *added;
} Maker;

#define VARS(...) ((Exprs){(const Expr *[]){__VA_ARGS__}, COUNT_OF(((const Expr *[]){__VA_ARGS__})), 0})
#define STORE(maker, role, value, ...) \
    store(maker, role, value, (Exprs[]){__VA_ARGS__}, COUNT_OF(((Exprs[]){__VA_ARGS__})))

/* Makes `value` a stage, with those variables as its axes, and gives a load that means the same. */
static const Expr *store(const Maker *maker, const char *role, const Expr *value, const Exprs *groups,
                         int group_count)
{
    const Expr *vars[MAX_RANK] = {0}, *shape[MAX_RANK] = {0};
    const char *names[MAX_RANK] = {0};
    int rank = 0;
    for (int i = 0; i < group_count; i++) {
        FOR_EACH (var, groups[i]) {
            vars[rank] = *var;
            names[rank] = (*var)->name;
            shape[rank++] = (*var)->extent;
        }
    }
    Arena *arena = maker->graph->arena;
    Stage *stage = graph_declare(maker->graph, arena_format(arena, "%s.%s", maker->stage->name, role),
                                 value->type, rank, shape, names);
    stage->node = maker->stage->node;
    stage->body = expr_substitute(value, vars, stage->axes, rank);
    LIST_PUSH(arena, *maker->added, stage);
    return expr_load(stage, vars);
}

/* The variables of one direction. */
typedef struct {
    const Expr *tile, *point, *pixel, *result; /* the last three count within a tile */
} Direction;

static Direction direction_along(const Expr *axis, int size, const char *name)
{
    Arena *arena = expr_arena(axis);
    const Expr *points = expr_index(axis->pool, size + TAPS - 1);
    return (Direction){expr_var(arena_format(arena, "tile_%s", name), expr_ceil_div_by(axis->extent, size)),
                       expr_var(arena_format(arena, "point_%s", name), points), expr_var("", points),
                       expr_var(name, expr_index(axis->pool, size))};
}

/* The last tiles may reach past all that the convolution reads. */
static const Expr *image_at(const Convolution *convolution, const Expr *y, const Expr *x)
{
    const Expr *const *axes = convolution->axes, *zero = expr_index(y->pool, 0);
    const Expr *pixel = expr_substitute(
        convolution->image, (const Expr *[]){axes[0], axes[1], convolution->taps[0], convolution->taps[1]},
        (const Expr *[]){y, x, zero, zero}, 4);
    const Expr *is_read = expr_and(expr_less(y, expr_add_by(axes[0]->extent, TAPS - 1)),
                                   expr_less(x, expr_add_by(axes[1]->extent, TAPS - 1)));
    return expr_select(is_read, pixel, expr_real(y->pool, pixel->type, 0));
}

static void rewrite_winograd(Graph *graph, Stage *stage, Stages *added, const double *roots, int root_count)
{
    Convolution it;
    if (!find_convolution(stage, &it))
        return;
    int size = root_count - 1;
    Transforms matrices = make_transforms(roots, root_count);
    Maker maker = {graph, stage, added};
    Direction y = direction_along(it.axes[0], size, "y"), x = direction_along(it.axes[1], size, "x");
    Exprs points = VARS(y.point, x.point), tiles = VARS(y.tile, x.tile);

    const Expr *down =
        STORE(&maker, "factors", entry_of(matrices.filter, y.point, it.taps[0], it.filter->type),
              VARS(y.point, it.taps[0]));
    const Expr *along = expr_load(down->stage, (const Expr *[]){x.point, it.taps[1]});
    const Expr *filter = expr_mul(expr_mul(down, along), it.filter);
    filter =
        STORE(&maker, "filters", expr_reduce(EXPR_ADD, filter, it.taps, 2), points, it.filters, it.channels);

    const Expr *row = expr_var("y", expr_add_by(expr_mul_by(y.tile->extent, size), TAPS - 1));
    const Expr *column = expr_var("x", expr_add_by(expr_mul_by(x.tile->extent, size), TAPS - 1));
    const Expr *image =
        STORE(&maker, "image", image_at(&it, row, column), it.images, VARS(row, column), it.channels);
    image = expr_replace(image, row, expr_add(expr_mul_by(y.tile, size), y.pixel));
    image = STORE(&maker, "strips", mix(matrices.image, y.point, y.pixel, image), it.images,
                  VARS(y.tile, y.point, column), it.channels);
    image = expr_replace(image, column, expr_add(expr_mul_by(x.tile, size), x.pixel));
    image = STORE(&maker, "tiles", mix(matrices.image, x.point, x.pixel, image), points, it.images, tiles,
                  it.channels);

    const Expr *result = expr_reduce(EXPR_ADD, expr_mul(image, filter), it.channels.items, it.channels.count);
    result = STORE(&maker, "products", result, points, it.images, tiles, it.filters);
    result = STORE(&maker, "rows", mix(matrices.result, y.result, y.point, result), it.images,
                   VARS(y.tile, y.result, x.point, x.tile), it.filters);
    result = expr_substitute(mix(matrices.result, x.result, x.point, result),
                             (const Expr *[]){y.tile, y.result, x.tile, x.result},
                             (const Expr *[]){expr_div_by(it.axes[0], size), expr_mod_by(it.axes[0], size),
                                              expr_div_by(it.axes[1], size), expr_mod_by(it.axes[1], size)},
                             4);
    stage->body = expr_replace(stage->body, stage_reduction(stage), result);
}

void rewrite_winograd2(Graph *graph, Stage *stage, Stages *added)
{
    static const double roots[] = {0, 1, -1};
    rewrite_winograd(graph, stage, added, roots, COUNT_OF(roots));
}

/* Roots that are nearly each other's reciprocals lose less to rounding than 1 and 2 do. */
void rewrite_winograd4(Graph *graph, Stage *stage, Stages *added)
{
    static const double roots[] = {0, 0.625, -0.625, 1.5, -1.5};
    rewrite_winograd(graph, stage, added, roots, COUNT_OF(roots));
}
