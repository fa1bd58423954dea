/* What the operators share whose sizes depend on data. Each marks the items that it keeps, and has them moved
 * to the front of a list that is as long as it could ever need. */
#pragma once

#include "compiler/onnx/node.h"

typedef struct {
    Stage *marks;  /* bool[n] */
    Stage *totals; /* i64[n]: how many are marked, up to each item and with it */
    Stage *count;  /* i64[]: how many in all */
    Stage *items;  /* i64[n]: those that are marked and then the others, each in order */
} Partition;

Partition partition_by(Node *node, Stage *marks);

/* The item at a place in the list. */
const Expr *partition_item(const Partition *partition, const Expr *place);

/* An element of a stage that holds indices below `size`, as an index. */
const Expr *read_index_at(Stage *stage, Tuple position, const Expr *size);

/* Where row-major order puts the element of that number. */
Tuple position_of_element(Tuple shape, const Expr *number);
