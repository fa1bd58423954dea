/* Triton's classification: the highest elements of an output, as strings "VALUE:INDEX" or
 * "VALUE:INDEX:LABEL". */
#pragma once

#include "common/bytes.h"
#include "daemon/functions/function.h"

typedef struct {
    Names labels;    /* by index; there may be too few, and some may be empty */
    bool is_batched; /* each entry of the first axis is classified by itself */
    int64_t count;   /* of each row's classes; `classes_measure` lowers it to the row's length */

    int rank; /* these are the result's */
    int64_t shape[2];
    Bytes strings; /* each after its length in 4 bytes */
} Classes;

/* Starts one for that output of a function. */
Classes classes_for(const Function *function, const char *output, int64_t count);

/* Sets the result's shape. */
MUST_USE Status classes_measure(const Tensor *scores, Classes *classes);

/* Then its strings, on any thread. Of equals the first comes first, and NaNs come last. */
void classes_choose(Arena *arena, const Tensor *scores, Classes *classes);
