/* Checks a `batches` request against the function, and sets the training's `batches`. */
#pragma once

#include "daemon/training/training.h"

MUST_USE Status rows_read(Training *training);
