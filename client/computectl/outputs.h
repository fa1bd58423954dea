/* What becomes of a result's outputs: a summary for people, JSON, or one .npy file each. */
#pragma once

#include <jansson.h>

#include "client/compute.h"
#include "common/tensor.h"

/* The view lasts as long as the result that `output` belongs to. */
MUST_USE Status output_view(const ComputeTensor *output, Tensor *out_tensor);

/* A new array of the tensor's sizes. */
json_t *shape_to_json(const Tensor *tensor);

/* Appends all the values of a small tensor, nested by axis; of a large one, the first few and their range. */
void output_summarise(Text *text, const Tensor *tensor);

/* One file name for each tensor, all different. None leads out of its folder, whatever the tensors are
 * called. */
const char **output_file_names(Arena *arena, const Tensor *tensors, int count);

/* Replaces whatever is at `path`, and does not follow a link there. */
MUST_USE Status output_write(Arena *arena, const char *path, const Tensor *tensor);
