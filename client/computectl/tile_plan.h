/* Fits a convolution's tile to the buffers of an Ascend core, and writes that tiling as a schedule. The
 * compiler knows nothing of this: any device can run the schedule. */
#pragma once

#include <jansson.h>

#include "client/computectl/convolution.h"

typedef enum { BUFFER_L1, BUFFER_L0A, BUFFER_L0B, BUFFER_L0C, TILE_BUFFER_COUNT } TileBuffer;

typedef struct {
    int64_t ho, wo; /* rows and columns of the result */
    int64_t cin1;   /* blocks of input channels */
    int64_t cout;   /* output channels, in whole blocks */
} Tile;

/* Bytes are doubles, so that no tile overflows them. */
typedef struct {
    Tile tile;
    int stages;      /* 2 if the next operands arrive while these are in use */
    int64_t cout_l0; /* the output channels that L0B holds at once */
    double needs[TILE_BUFFER_COUNT];
    double bytes_moved; /* to and from the device's memory, by the whole convolution */
} TilePlan;

/* Reads the values of --plan and --tiles, which may be NULL. Without --tiles, the tile is all zero. */
MUST_USE Status tile_parse(const char *chip, const char *sizes, Tile *out_tile);

/* Budgets the tile given, or if that is all zero, finds the one that moves the fewest bytes. */
MUST_USE Status tile_plan(Arena *arena, const Convolution *conv, Tile given, TilePlan *out_plan);

/* Blocks for conv2d_nc1hwc0, on any target. */
const char *tile_plan_schedule(Arena *arena, const TilePlan *plan);

void tile_plan_print(Arena *arena, const TilePlan *plan);
void tile_plan_add_to_json(Arena *arena, const TilePlan *plan, json_t *report);
