/* Examples and their labels, fitted to a model. */
#pragma once

#include "client/computectl/training/column.h"
#include "client/computectl/training/options.h"
#include "common/hash.h"

typedef struct {
    LIST(Column) columns; /* the model's inputs in its order, and then the labels */
    int64_t rows;
    size_t row_bytes; /* of all columns, as they are sent */
} Dataset;

/* `function` is the model's entry in an upload's report. Every label is checked. */
MUST_USE Status dataset_open(Session *session, const DataFiles *files, const json_t *function,
                             bool has_classes, Dataset *out_dataset);

/* Makes those rows the request's inputs and labels. They are put in `buffer`, which is from `dataset_buffer`.
 */
MUST_USE Status dataset_fill(const Dataset *dataset, const int64_t *rows, int64_t count, void *buffer,
                             ComputeRequest *request);
void *dataset_buffer(Arena *arena, const Dataset *dataset, int64_t most_rows);

/* Names the first of those rows that holds a NaN or an infinity. */
MUST_USE Status dataset_check_finite(const Dataset *dataset, const int64_t *rows, int64_t count);

/* It reads every byte. */
Hash dataset_hash(const Dataset *dataset);
