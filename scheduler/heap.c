#include "scheduler/heap.h"

#include <stdbool.h>
#include <stddef.h>

/* Both are roots, and either may be NULL. */
static HeapNode *meld(Heap *heap, HeapNode *a, HeapNode *b)
{
    if (!a || !b)
        return a ? a : b;
    heap->comparisons++;
    bool a_wins = a->key < b->key || (a->key == b->key && a->serial < b->serial);
    HeapNode *parent = a_wins ? a : b, *child = a_wins ? b : a;
    child->previous = parent;
    child->next = parent->child;
    if (child->next)
        child->next->previous = child;
    parent->child = child;
    return parent;
}

static HeapNode *pop(HeapNode **list)
{
    HeapNode *node = *list;
    if (node) {
        *list = node->next;
        node->next = node->previous = NULL;
    }
    return node;
}

/* In pairs from the left, and then the pairs from the right. */
static HeapNode *meld_siblings(Heap *heap, HeapNode *siblings)
{
    HeapNode *pairs = NULL, *root = NULL;
    while (siblings) {
        HeapNode *first = pop(&siblings), *pair = meld(heap, first, pop(&siblings));
        pair->next = pairs;
        pairs = pair;
    }
    while (pairs)
        root = meld(heap, root, pop(&pairs));
    return root;
}

void heap_insert(Heap *heap, HeapNode *node)
{
    *node = (HeapNode){.key = node->key, .serial = heap->insertions++};
    heap->least = meld(heap, heap->least, node);
}

void heap_remove(Heap *heap, HeapNode *node)
{
    HeapNode *rest = meld_siblings(heap, node->child);
    if (node == heap->least) {
        heap->least = rest;
        return;
    }
    *(node->previous->child == node ? &node->previous->child : &node->previous->next) = node->next;
    if (node->next)
        node->next->previous = node->previous;
    heap->least = meld(heap, heap->least, rest);
}
