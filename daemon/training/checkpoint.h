/* A training's state as a file, with a version and a checksum. These are pure, and may run on any thread. */
#pragma once

#include "daemon/training/state.h"

/* Appends to `out`. */
void checkpoint_write(Text *out, const TrainingState *state);

/* `file` is not trusted. The result lives in `arena`, and points into `file`. It is for the caller to check
 * that it suits the model. */
MUST_USE Status checkpoint_read(Arena *arena, Bytes file, TrainingState *out_state);
