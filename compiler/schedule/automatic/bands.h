/* A *band* is a few rows of a stage. Computing its producers a band at a time keeps what passes between two
 * products in one core's cache: the scores of attention, the tiles of Winograd's convolution, or the wide
 * image between a pointwise convolution and a depthwise one. */
#pragma once

#include "compiler/schedule/automatic/writer.h"

/* Writes the loops of the stage and of those producers, if that pays. */
bool write_as_bands(Schedule *schedule, Writer *writer);
