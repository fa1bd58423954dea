/* Chooses the block of results that a contraction keeps in registers. */
#pragma once

#include "compiler/schedule/automatic/contraction.h"

enum { MOST_ROWS = 14 };

typedef struct {
    int vectors, rows;
    int row_axes[MAX_RANK], row_axis_count; /* those longer than 1, outermost first */
    int fused;                              /* the tile's rows run through this many of the last of them */
} Tile;

Tile choose_tile(Schedule *schedule, const Stage *stage, const Contraction *contraction);

/* The same vectors, with rows for a band that is `run` long on the last row axis. */
Tile tile_for_band(const Target *target, Tile tile, double run);

/* The most rows, up to `most`, that leave no short last tile. */
int even_rows(double extent, int most);

/* Channels to a block. It is the same for every processor, and a whole number of vectors on each. */
enum { CHANNEL_BLOCK = 16 };

/* The columns in a tile, and in a block of its panel: whole vectors, or one group that is shorter than a
 * vector. */
int tile_width(const Target *target, const Stage *stage, const Contraction *contraction, Tile tile);
