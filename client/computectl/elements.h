/* A tensor's elements one at a time, whatever their type. `index` counts in row-major order. */
#pragma once

#include "common/tensor.h"

/* Integers past 2^53 are rounded. */
double element_value(const Tensor *tensor, int64_t index);

/* A float is rounded. For any other type, the value must be one that it can hold. */
void element_set(Tensor *tensor, int64_t index, double value);

/* Appends an integer exactly, and a float to six digits. */
void element_print(Text *text, const Tensor *tensor, int64_t index);

/* Appends a number that reads back as the same element. A bool is 0 or 1. */
void element_print_exactly(Text *text, const Tensor *tensor, int64_t index);

/* Floats get values from -1 to 1. Integers and bools get 0 or 1, which any index or mask can take. The values
 * depend only on the tensor's name. */
void elements_fill_random(Tensor *tensor);

/* Steps `state`, which may start as any number, and gives 64 random bits. */
uint64_t random_next(uint64_t *state);
