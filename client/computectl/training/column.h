/* One file of training data, whose first axis counts examples, and how its rows become what a model takes. */
#pragma once

#include "common/tensor.h"

typedef struct {
    const char *path;
    bool is_labels;
    Tensor stored;
    Tensor taken;       /* the same rows in the model's type and shape, with no data */
    bool scales_pixels; /* 0 to 255 become 0 to 1 */
} Column;

/* What a model declares, in which -1 is any size, and as the rank, any shape. */
typedef Tensor Declared;

/* Each of these sets `taken` for a column that has `path` and `stored`, or says why the file does not suit.
 * Targets become f32, and labels i64. Only the first size of an output may be open.
 */
MUST_USE Status column_fit_input(Arena *arena, Column *column, const Declared *input);
MUST_USE Status column_fit_targets(Arena *arena, Column *column, const Declared *output);
MUST_USE Status column_fit_labels(Arena *arena, Column *column, const Declared *logits);

size_t column_row_bytes(const Column *column);

/* Writes those rows one after another, as the model takes them. */
void column_gather(const Column *column, const int64_t *rows, int64_t count, void *out_data);

/* Whether the model gets no NaN or infinity from that row. */
bool column_row_is_finite(const Column *column, int64_t row);
