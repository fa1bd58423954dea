/* A YAML file as a tree of settings, each of which knows its line. */
#pragma once

#include <stdbool.h>

#include "common/arena.h"

typedef enum { NODE_EMPTY, NODE_SCALAR, NODE_LIST, NODE_MAP } NodeKind;

/* Aliases are expanded, and merge keys are applied. No map has a key twice. */
typedef struct Node {
    NodeKind kind;
    const char *file;
    int line;
    const char *key;  /* in a map, its own; in a list, the list's */
    const char *text; /* a scalar's, without the blanks around it */
    LIST(struct Node) children;
} Node;

/* `path` must outlive the tree. */
MUST_USE Status document_read(Arena *arena, const char *path, Node *out_root);

/* INVALID_ARGUMENT, as "FILE:LINE: message". */
MUST_USE __attribute__((returns_nonnull)) Status node_error(const Node *node, const char *format, ...)
    PRINTF_LIKE(2, 3);
