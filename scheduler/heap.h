/* An intrusive pairing heap, so that queueing allocates nothing and cannot fail. An operation takes amortised
 * logarithmic time. */
#pragma once

#include <stdint.h>

typedef struct HeapNode {
    double key;      /* change it only while the node is in no heap */
    uint64_t serial; /* of equal keys, the first inserted is least */
    struct HeapNode *child, *next;
    struct HeapNode *previous; /* a sibling, or for a first child its parent */
} HeapNode;

typedef struct {
    HeapNode *least;
    uint64_t insertions, comparisons; /* so far */
} Heap;

void heap_insert(Heap *heap, HeapNode *node);
void heap_remove(Heap *heap, HeapNode *node);
