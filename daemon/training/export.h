/* A trained model as an ONNX file. This is pure, and may run on any thread. */
#pragma once

#include "daemon/training/state.h"

/* Appends to `out` the model in `snapshot`, which is all of a function's snapshot, with the state's weights
 * and statistics in place of the initializers of their names. All else is as it was. */
MUST_USE Status export_model(Text *out, Bytes snapshot, const TrainingState *state);
