/* Reads floats of any width. */
#pragma once

#include "common/dtype.h"

/* `type` is one of the float types. `data` need not be aligned. */
double float_element_at(DType type, const void *data, int64_t index);
