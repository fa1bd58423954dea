/* Where a training's state lies.
 *
 * The *image* is all of it in one region, and exists only while it is loaded or fetched: what is learned, and
 * then each moment of the weights. One device keeps every tensor. Several keep only the moments, each of its
 * own shard of the weights, and share what is learned on the *board*. That is the region of every step: both
 * sides of what is learned and each replica's gradients, if there are several; and then an *area* for each
 * replica's batch and results. */
#pragma once

#include "daemon/training/training.h"

/* Once `learned` is known. Fails if a device's quota has no room. */
MUST_USE Status holdings_create(Training *training);
void holdings_release(Replica *replica);

/* `order` counts the moments from 0. */
int64_t image_moment_offset(const Training *training, int order);
MUST_USE Status image_take(Training *training);

/* Every tensor of the state, with its data in the image. They live in the training's scratch. */
TrainingState image_describe(Training *training, bool with_moments);

/* For another thread: between the image and the board's current side, if the state is divided. */
void image_copy_shared(const Training *training, bool to_board);

/* These end a phase. They copy between the image and what the devices keep. */
MUST_USE Status holdings_load(Training *training, Phase *next);
MUST_USE Status holdings_fetch(Training *training, bool with_moments, Phase *next);

int64_t board_learned_offset(const Training *training, int side);
int64_t board_gradient_offset(const Training *training, int part);
int64_t board_area_offset(const Training *training, int part);

/* Ends a phase, with room on the board for areas of that size. What they held may be lost. */
MUST_USE Status board_reserve(Training *training, int64_t area_bytes, Phase *next);
