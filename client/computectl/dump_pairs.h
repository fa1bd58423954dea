/* Which file of one dump answers to which of another. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/arena.h"

typedef enum { SIDE_TRUTH, SIDE_TEST, SIDE_COUNT } Side;

typedef struct {
    const char *tensor;            /* the files' name, without ORDER, `.npy` or `.txt` */
    const char *node;              /* that, without `_output_PORT` */
    int iteration;                 /* from 0 */
    uint64_t order;                /* the truth's, if it has a file; 0 for a name with none */
    const char *paths[SIDE_COUNT]; /* one may be NULL */
} DumpPair;

typedef LIST(DumpPair) DumpPairs;

/* In the order that the nodes ran. Folders, hidden files that are no node's, and files that `is_spared` picks
 * by name are left out. */
MUST_USE Status dump_pairs_find(Arena *arena, const char *const folders[SIDE_COUNT],
                                bool (*is_spared)(const char *name), DumpPairs *out_pairs);
