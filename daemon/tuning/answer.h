/* Whether a candidate gave the right answer. */
#pragma once

#include "common/tensor.h"

/* `expected` has the elements of a tensor like `got`. Floats may differ by rounding, on the scale of the
 * largest, but must have their NaNs and infinities in the same places. All else must be equal. */
bool answer_agrees(const Tensor *got, const void *expected);
