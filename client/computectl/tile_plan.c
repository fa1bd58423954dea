/* An Ascend core convolves a tile at a time. L1 takes a patch of the image and its weights from the device's
 * memory, Cin1 blocks of channels at once. One block goes on to L0A, as the rows of an im2col matrix, and its
 * weights to L0B. Their product is added to the tile's sums, which stay in L0C until the last block. */
#include "client/computectl/tile_plan.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/computectl/table.h"

#define CHIP "atlas-a2"

enum { OPERAND_BYTES = 2, SUM_BYTES = 4, BLOCK_BYTES = CHANNEL_BLOCK * OPERAND_BYTES };

static const struct {
    const char *name, *key;
    int capacity;
} BUFFERS[TILE_BUFFER_COUNT] = {
    {"L1", "l1", 512 << 10}, {"L0A", "l0a", 64 << 10}, {"L0B", "l0b", 64 << 10}, {"L0C", "l0c", 128 << 10}};

static const Tile SMALLEST = {1, 1, 1, CHANNEL_BLOCK};

Status tile_parse(const char *chip, const char *sizes, Tile *out_tile)
{
    *out_tile = (Tile){0};
    if (sizes && !chip)
        return status_error(STATUS_INVALID_ARGUMENT, "--tiles needs --plan " CHIP);
    if (chip && strcmp(chip, CHIP) != 0)
        return status_error(STATUS_INVALID_ARGUMENT, "--plan: expected " CHIP ", got \"%s\"", chip);
    if (!sizes)
        return OK;
    int64_t *fields[] = {&out_tile->ho, &out_tile->wo, &out_tile->cin1, &out_tile->cout};
    const char *word = sizes;
    for (int index = 0; index < COUNT_OF(fields); index++) {
        char *end = NULL;
        *fields[index] = strtoll(word, &end, 10);
        if (*fields[index] < 1 || *fields[index] > INT32_MAX ||
            *end != (index + 1 < COUNT_OF(fields) ? ',' : '\0'))
            return status_error(STATUS_INVALID_ARGUMENT,
                                "--tiles: expected HO,WO,CIN1,COUT, each from 1 to %d, got \"%s\"", INT32_MAX,
                                sizes);
        word = end + 1;
    }
    if (out_tile->cout % CHANNEL_BLOCK)
        return status_error(STATUS_INVALID_ARGUMENT, "--tiles: COUT must be a multiple of %d, got %" PRId64,
                            CHANNEL_BLOCK, out_tile->cout);
    return OK;
}

/* ---- One tile's budget ---- */

/* One tile that would hold all of an image's work. */
static Tile whole_image(const Convolution *conv)
{
    const int64_t *x = conv->x.blocked.shape, *y = conv->y.blocked.shape;
    return (Tile){.ho = y[2], .wo = y[3], .cin1 = x[1], .cout = y[1] * CHANNEL_BLOCK};
}

static double count_tiles(int64_t whole, int64_t part)
{
    return ceil((double)whole / (double)part);
}

/* The image's rows that `tiles` tiles read to make `results` rows between them. Columns are alike. */
static double patch_span(int64_t results, double tiles, int64_t stride, int64_t dilation, int64_t kernel)
{
    return ((double)results - tiles) * (double)stride + tiles * (double)(dilation * (kernel - 1) + 1);
}

/* The pixels that tiles of that size read to cover `area`. Where patches overlap, each counts. */
static double count_pixels(const Convolution *conv, Tile area, Tile tile)
{
    return patch_span(area.ho, count_tiles(area.ho, tile.ho), conv->stride_h, conv->dilation_h, conv->kh) *
           patch_span(area.wo, count_tiles(area.wo, tile.wo), conv->stride_w, conv->dilation_w, conv->kw);
}

/* Every tile fetches its own patch and weights, and stores its results. */
static double count_bytes_moved(const Convolution *conv, Tile tile)
{
    Tile whole = whole_image(conv);
    double patches = count_tiles(whole.cout, tile.cout) * count_pixels(conv, whole, tile);
    double weights = count_tiles(whole.ho, tile.ho) * count_tiles(whole.wo, tile.wo) *
                     (double)(conv->kh * conv->kw) * (double)whole.cout;
    return (double)(conv->batch * whole.cin1) * (patches + weights) * BLOCK_BYTES +
           (double)tensor_bytes(&conv->y.blocked);
}

static TilePlan budget(const Convolution *conv, Tile tile, int stages)
{
    double results = (double)(tile.ho * tile.wo), taps = (double)(conv->kh * conv->kw);
    double window_bytes = stages * taps * BLOCK_BYTES; /* a row of L0A, or a column of L0B */
    double blocks_in_l0b = fmax(1, floor(BUFFERS[BUFFER_L0B].capacity / (window_bytes * CHANNEL_BLOCK)));
    TilePlan plan = {tile, stages, (int64_t)fmin(blocks_in_l0b * CHANNEL_BLOCK, (double)tile.cout),
                     .bytes_moved = count_bytes_moved(conv, tile)};
    plan.needs[BUFFER_L1] = stages * (double)tile.cin1 *
                            (count_pixels(conv, tile, tile) + taps * (double)tile.cout) * BLOCK_BYTES;
    plan.needs[BUFFER_L0A] = results * window_bytes;
    plan.needs[BUFFER_L0B] = (double)plan.cout_l0 * window_bytes;
    plan.needs[BUFFER_L0C] = results * (double)tile.cout * SUM_BYTES;
    return plan;
}

static bool fits(const Convolution *conv, Tile tile, int stages)
{
    TilePlan plan = budget(conv, tile, stages);
    for (TileBuffer buffer = 0; buffer < TILE_BUFFER_COUNT; buffer++)
        if (plan.needs[buffer] > BUFFERS[buffer].capacity)
            return false;
    return true;
}

static const char *describe_overflow(Arena *arena, TilePlan plan)
{
    Text text = {.arena = arena};
    for (TileBuffer buffer = 0; buffer < TILE_BUFFER_COUNT; buffer++)
        if (plan.needs[buffer] > BUFFERS[buffer].capacity)
            text_format(&text, "%s%s needs %.0f bytes, but holds %d", text.length ? "; " : "",
                        BUFFERS[buffer].name, plan.needs[buffer], BUFFERS[buffer].capacity);
    return text_string(&text);
}

/* ---- The search ---- */

/* Tries every tile that fits, which the buffers keep to some thousands. The smallest of equals wins. */
static Tile choose_results(const Convolution *conv, int stages)
{
    Tile whole = whole_image(conv), best = SMALLEST;
    for (Tile tall = SMALLEST; tall.ho <= whole.ho && fits(conv, tall, stages); tall.ho++)
        for (Tile wide = tall; wide.wo <= whole.wo && fits(conv, wide, stages); wide.wo++)
            for (Tile deep = wide; deep.cout <= whole.cout && fits(conv, deep, stages);
                 deep.cout += CHANNEL_BLOCK)
                if (count_bytes_moved(conv, deep) < count_bytes_moved(conv, best))
                    best = deep;
    return best;
}

/* Cin1 changes no count of bytes, so it takes what is left of L1, for the fewest transfers. */
static Tile choose_tile(const Convolution *conv, int stages)
{
    Tile tile = choose_results(conv, stages);
    double room = BUFFERS[BUFFER_L1].capacity / budget(conv, tile, stages).needs[BUFFER_L1];
    tile.cin1 = (int64_t)fmax(1, fmin(room, (double)whole_image(conv).cin1));
    return tile;
}

Status tile_plan(Arena *arena, const Convolution *conv, Tile given, TilePlan *out_plan)
{
    int stages = fits(conv, SMALLEST, 2) ? 2 : 1;
    if (given.ho && !fits(conv, given, 2))
        return status_error(STATUS_RESOURCE_EXHAUSTED, "the tile does not fit " CHIP ": %s. %s",
                            describe_overflow(arena, budget(conv, given, 2)),
                            stages == 2 ? "Shrink it, or leave --tiles out"
                                        : "None fits in two stages, so leave --tiles out to try one");
    if (!fits(conv, SMALLEST, 1))
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "no tile fits " CHIP
                            ", since the kernel or its dilation is too large. With 1,1,1,16 in one stage, %s",
                            describe_overflow(arena, budget(conv, SMALLEST, 1)));
    *out_plan = budget(conv, given.ho ? given : choose_tile(conv, stages), stages);
    return OK;
}

/* ---- As a schedule ---- */

static void start_blocks(Text *text, Tile tile, const char *target)
{
    text_format(text,
                "schedule conv2d_nc1hwc0.total on %s {\n"
                "  inline\n"
                "}\n"
                "schedule conv2d_nc1hwc0.y on %s {\n"
                "  split i by %" PRId64 " into rows, row\n"
                "  split j by %" PRId64 " into columns, column\n"
                "  split c1 by %" PRId64 " into inputs, input\n"
                "  split o1 by %" PRId64 " into outputs, output\n"
                "  reorder b, outputs, rows, columns, inputs, output, row, column, input, u, v, c0, o0\n"
                "  fuse b, outputs, rows, columns into tile\n",
                target, target, tile.ho, tile.wo, tile.cin1, tile.cout / CHANNEL_BLOCK);
}

/* On a CPU, scratch memory stands for L1 and L0C. A GPU's block takes a tile, and its threads share the sums;
 * it reads the operands in place, since its shared memory is far smaller than L1. */
const char *tile_plan_schedule(Arena *arena, const TilePlan *plan)
{
    Text text = {.arena = arena};
    start_blocks(&text, plan->tile, "cpu");
    text_format(&text, "  parallel tile\n"
                       "  stage x at inputs in local\n"
                       "  stage w at inputs in local packed\n"
                       "  vectorize o0\n"
                       "}\n");
    start_blocks(&text, plan->tile, "gpu");
    text_format(&text, "  fuse output, row, column into pixel\n"
                       "  split pixel by 8 into turn, team\n"
                       "  bind tile to block.x\n"
                       "  bind team to thread.y\n"
                       "  bind o0 to thread.x\n"
                       "}\n");
    return text_string(&text);
}

/* ---- Reports ---- */

void tile_plan_print(Arena *arena, const TilePlan *plan)
{
    Tile tile = plan->tile;
    printf("tile %" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 " (HO,WO,CIN1,COUT) for " CHIP
           ", in %s, moves %s\n",
           tile.ho, tile.wo, tile.cin1, tile.cout, plan->stages == 1 ? "one stage" : "two stages",
           format_bytes(arena, plan->bytes_moved));
    Table table = {.arena = arena};
    for (TileBuffer buffer = 0; buffer < TILE_BUFFER_COUNT; buffer++)
        table_add(&table, "%s\t" TABLE_RIGHT "%.0f\tof\t" TABLE_RIGHT "%d bytes\t" TABLE_RIGHT "%.0f%%",
                  BUFFERS[buffer].name, plan->needs[buffer], BUFFERS[buffer].capacity,
                  100 * plan->needs[buffer] / BUFFERS[buffer].capacity);
    table_print(&table, stdout);
}

void tile_plan_add_to_json(Arena *arena, const TilePlan *plan, json_t *report)
{
    Tile tile = plan->tile;
    for (TileBuffer buffer = 0; buffer < TILE_BUFFER_COUNT; buffer++)
        json_object_set_new(report, BUFFERS[buffer].key, json_integer((json_int_t)plan->needs[buffer]));
    json_object_update_new(
        report, json_pack("{s[IIII] si sI sI ss}", "tiles", (json_int_t)tile.ho, (json_int_t)tile.wo,
                          (json_int_t)tile.cin1, (json_int_t)tile.cout, "stages", plan->stages, "cout_l0",
                          (json_int_t)plan->cout_l0, "bytes_moved", (json_int_t)plan->bytes_moved, "schedule",
                          tile_plan_schedule(arena, plan)));
}
